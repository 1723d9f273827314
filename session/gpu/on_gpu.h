/* Launches on our GPU path. */
#pragma once

#include "gpu/gpu.h"
#include "session/session.h"

/* Copies the job's buffers to the GPU, runs the generated code, and copies them back. */
bool run_on_gpu(Session *session, Job *job, Diagnostic *error);
/* The kernel as CUDA C, which the caller frees; NULL if it fills in `error`. */
char *kernel_as_cuda(const Session *session, Kernel *kernel, Diagnostic *error);
/* Writes the name of the GPU, or else why there is none. */
bool find_gpu_name(char *name, size_t size);

/* The code for a launch, on a GPU with that capability. With no job, it assumes only that pointers are
 * aligned to 16 bytes and that tensors do not overlap. `arena` holds the result, and the caller frees it. */
bool generate_for_gpu(const Session *session, Kernel *kernel, const Job *job, unsigned capability,
                      Arena *arena, GpuProgram *program, Diagnostic *error);
