/* Triton's compiler, which only the Python package can reach. */
#pragma once

/* Takes and gives JSON, as _triton/on_model.py describes. The caller frees the answer, which is NULL if there
 * is no Triton. */
typedef char *TritonCompiler(const char *request);

/* For the whole process, before any launch. */
void model_set_triton_compiler(TritonCompiler *compile);
/* NULL if there is none. */
TritonCompiler *model_triton_compiler(void);
