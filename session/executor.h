/* Whatever runs a launch, from and into its buffers. */
#pragma once

#include "session/session.h"

enum { EXECUTOR_NAME_BYTES = 128 };
#define CPU_NAME "tilesim on a CPU"
#define MODEL_NAME " PTX on the model of the GPU"

typedef struct {
    bool (*run)(Session *session, Launch *launch, Diagnostic *error);
    /* Writes what cases and verdicts call it. */
    void (*name)(const Session *session, char name[EXECUTOR_NAME_BYTES]);
} Executor;

/* The interpreter; the host's own way, which is Triton on a GPU; and our generated code on a GPU. */
extern const Executor EXECUTOR_CPU, EXECUTOR_HOST, EXECUTOR_DEVICE;
/* Triton's PTX and ours, on the model of the GPU. */
extern const Executor EXECUTOR_TRITON_PTX, EXECUTOR_TILESIM_PTX;

/* The one that --ptx names, or NULL. */
static inline const Executor *executor_of_ptx(const Session *session) {
    if (!session->options.has_ptx)
        return NULL;
    return session->options.ptx == PTX_OF_TRITON ? &EXECUTOR_TRITON_PTX : &EXECUTOR_TILESIM_PTX;
}

/* The one whose results the host would get without any verb. */
static inline const Executor *executor_of_host(const Session *session) {
    return session->host.execute ? &EXECUTOR_HOST : &EXECUTOR_CPU;
}
