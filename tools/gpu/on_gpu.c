#include "tools/gpu/on_gpu.h"

bool run_on_gpu(Session *session, Job *job, Diagnostic *error) {
    (void)session;
    (void)job;
    return reject(error, "unsupported", "the GPU path is not built yet");
}

char *kernel_as_cuda(const Session *session, Kernel *kernel, Diagnostic *error) {
    (void)session;
    (void)kernel;
    reject(error, "unsupported", "the GPU path is not built yet");
    return NULL;
}

bool find_gpu_name(char *name, size_t size) {
    snprintf(name, size, "the GPU path is not built yet");
    return false;
}
