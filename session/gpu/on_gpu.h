/* Launches on our GPU path. */
#pragma once

#include "gpu/gpu.h"
#include "session/session.h"

/* Copies the launch's buffers to the GPU, runs the generated code, and copies them back. */
bool device_run(Session *session, Launch *launch, Diagnostic *error);
/* The kernel as CUDA C, which the caller frees; NULL if it fills in `error`. */
char *kernel_as_cuda(const Session *session, Kernel *kernel, Diagnostic *error);
/* Writes the name of the GPU, or else why there is none. */
bool device_find_name(char *name, size_t size);

/* The code for a launch, on that GPU. With no launch, it assumes only that pointers are
 * aligned to 16 bytes and that tensors do not overlap. `arena` holds the result, and the caller frees it. */
bool device_generate(const Session *session, Kernel *kernel, const Launch *launch, const Target *target,
                     Arena *arena, GpuProgram *program, Diagnostic *error);
