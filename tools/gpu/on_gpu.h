/* Launches on our GPU path. */
#pragma once

#include "tools/session.h"

/* Copies the job's buffers to the GPU, runs the generated code, and copies them back. */
bool run_on_gpu(Session *session, Job *job, Diagnostic *error);
/* The kernel as CUDA C, which the caller frees; NULL if it fills in `error`. */
char *kernel_as_cuda(const Session *session, Kernel *kernel, Diagnostic *error);
/* Writes the name of the GPU, or else why there is none. */
bool find_gpu_name(char *name, size_t size);
