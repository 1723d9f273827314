#include "session/model/triton_compiler.h"

static TritonCompiler *compiler;

void model_set_triton_compiler(TritonCompiler *compile) { compiler = compile; }
TritonCompiler *model_triton_compiler(void) { return compiler; }
