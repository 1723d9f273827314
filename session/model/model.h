/* Launches on the model of the GPU. */
#pragma once

#include "ptx/ptx.h"
#include "session/session.h"

/* A kernel's PTX, ready to run. It lives as long as the kernel. */
typedef struct ModelCode {
    const char *key; /* all that it was made from */
    const PtxProgram *program;
} ModelCode;

/* What `profile` wants to know of a launch. */
typedef struct {
    bool is_replay;      /* it has run before, so it prints nothing and announces no findings */
    PtxTraffic *traffic; /* for each instruction; the caller frees it */
    uint32_t count, threads;
    size_t shared_bytes;
    int64_t registers, spilled_bytes; /* negative if ptxas did not say */
} ModelProfile;

/* on_model.c */
/* NULL if there is none yet. */
const ModelCode *model_find_code(const Session *session, Kernel *kernel, const char *key);
/* `locate` may be NULL, or else amends the locations of the new program. NULL if it fills in `error`. */
typedef void ModelLocator(const void *context, PtxLocations locations);
const ModelCode *model_add_code(const Session *session, Kernel *kernel, const char *key, const char *ptx,
                                bool fuses, ModelLocator *locate, const void *context, Diagnostic *error);
/* The caller gives the threads, shared memory and parameters, and any `extra` buffers beyond the launch's. */
bool model_launch(Session *session, const Launch *launch, const ModelCode *code, PtxLaunch run,
                  const PtxBuffer *extra, uint32_t extra_count, ModelProfile *profile, Diagnostic *error);

/* triton_code.c and own_code.c. `profile` may be NULL. */
bool model_run_triton(Session *session, Launch *launch, ModelProfile *profile, Diagnostic *error);
bool model_run_own(Session *session, Launch *launch, Diagnostic *error);
/* A twin with other `warps`, unless 0, and with the compiler's options in the JSON `change`. Even one that
 * fails must be freed. */
bool model_vary_kernel(const Kernel *kernel, unsigned warps, const char *change, Kernel **varied,
                       Diagnostic *error);
/* Whether the block IR is not enough to run it: it is Gluon, or its inline PTX reaches memory or other
 * threads. */
bool model_is_needed(Kernel *kernel);
