/* What a kernel's assertions and prints left on the GPU. */
#pragma once

#include "gpu/cuda.h"
#include "session/session.h"

/* Sets the capacity of the log, and returns its bytes: 0 if the program needs none. */
size_t device_size_log(const GpuProgram *program, GpuRun *run);
/* Gives `run` a log, if the program needs one. */
bool device_open_log(Gpu *gpu, const GpuProgram *program, GpuRun *run, Diagnostic *error);
/* Prints the lines in the order of the programs. Fails if an assertion did. Without `gpu`, the log is in the
 * host's memory. */
bool device_read_log(const Session *session, Gpu *gpu, const GpuProgram *program, const GpuRun *run,
                     Diagnostic *error);
