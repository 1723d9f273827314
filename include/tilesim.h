/* tilesim: runs Triton kernels, given as TTIR text, on the CPU. docs/c-api.md has an example.
 *
 * A function that can fail returns an error, or NULL if all went well. The caller frees the error.
 * Once its options are set, a session and its kernels may be used by several threads. A launch belongs to
 * one. */
#ifndef TILESIM_H
#define TILESIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct TilesimError TilesimError;
typedef struct TilesimSession TilesimSession;
typedef struct TilesimKernel TilesimKernel;
typedef struct TilesimLaunch TilesimLaunch;

const char *tilesim_version(void);
/* The best vector loops that this machine runs: "portable", "avx2" or "avx512". */
const char *tilesim_vector_tier(void);
/* Writes the name of the GPU that the option `gpu` would use. If there is none, writes why and returns false.
 */
bool tilesim_gpu_name(char *name, size_t size);

/* Errors */

/* These are also the command's exit statuses. */
typedef enum {
    TILESIM_OK = 0,
    TILESIM_KERNEL_FAILED = 1, /* a fault, a finding or a difference */
    TILESIM_BAD_INPUT = 2,
    TILESIM_INTERRUPTED = 130
} TilesimStatus;

TilesimStatus tilesim_error_status(const TilesimError *error);
/* A stable word, such as "out-of-bounds" or "invalid-ir". */
const char *tilesim_error_kind(const TilesimError *error);
/* The whole report, ending in a line break. */
const char *tilesim_error_text(const TilesimError *error);
void tilesim_error_free(TilesimError *error);

/* A session applies one verb, with its options, to any number of launches. */

/* NULL if memory ran out. */
TilesimSession *tilesim_session_create(void);
/* `name` is "verb" or an option of the command, without its dashes. A flag takes "true" or "false". */
TilesimError *tilesim_session_set(TilesimSession *session, const char *name, const char *value);

typedef void TilesimWriter(void *context, const char *text);
typedef bool TilesimPoll(void *context);
/* `report` takes the place of standard error and `print` of standard output. `should_stop` is asked about
 * twenty times a second while a kernel runs. Any may be NULL. They are called on the launching thread. */
void tilesim_session_set_host(TilesimSession *session, TilesimWriter *report, TilesimWriter *print,
                              TilesimPoll *should_stop, void *context);

/* Runs the launch that tilesim_launch_run is working on, from and into that launch's storages. Returns
 * whether it could. With `ir`, it must run that text instead, whose one further parameter points to `probes`.
 */
typedef bool TilesimExecutor(void *context, const char *ir, void *probes, size_t size);
/* Gives `record` and `diff` a GPU's results, under the GPU's `name`. */
void tilesim_session_set_executor(TilesimSession *session, const char *name, TilesimExecutor *execute,
                                  void *context);
/* Writes the files and the summary that the options ask for. Call it once, after the last launch. */
TilesimError *tilesim_session_finish(TilesimSession *session);
/* TILESIM_KERNEL_FAILED once the verb has reported a finding or a difference. */
TilesimStatus tilesim_session_status(TilesimSession *session);
/* How many launches the verb has been applied to. */
size_t tilesim_session_launch_count(TilesimSession *session);
void tilesim_session_free(TilesimSession *session);

/* Kernels */

/* `file` names the text in reports. */
TilesimError *tilesim_kernel_parse(const char *text, size_t size, const char *file, TilesimKernel **kernel);
/* Adds what the compiler knew, before the first launch. `key` is "num_warps", "target", "triton",
 * "optimized_ir", "constant:NAME", or "source:FILE" for the text of a file that the IR's locations name. */
TilesimError *tilesim_kernel_describe(TilesimKernel *kernel, const char *key, const char *value);
/* Reports a bug that only the host can see, at the kernel's writes to `argument`. `kind` is one of `check`'s.
 * The first line of `text` is the message. */
TilesimError *tilesim_kernel_add_finding(TilesimSession *session, TilesimKernel *kernel, const char *kind,
                                         const char *text, const char *argument);
void tilesim_kernel_free(TilesimKernel *kernel);

/* Launches. Arguments are numbered from 0, in the order of the IR function's parameters. */

TilesimError *tilesim_launch_create(TilesimSession *session, TilesimKernel *kernel, TilesimLaunch **launch);
/* From a case file, or from a .ttir file, whose grid and arguments are then still to be set. */
TilesimError *tilesim_launch_read(TilesimSession *session, const char *path, TilesimLaunch **launch);
TilesimError *tilesim_launch_set_grid(TilesimLaunch *launch, int64_t x, int64_t y, int64_t z);
TilesimError *tilesim_launch_set_integer(TilesimLaunch *launch, uint32_t index, int64_t value);
TilesimError *tilesim_launch_set_float(TilesimLaunch *launch, uint32_t index, double value);

enum {
    TILESIM_READ_ONLY = 1 << 0,
    TILESIM_UNSIGNED = 1 << 1,     /* for reports and files: the IR does not say */
    TILESIM_PAD_WITH_NAN = 1 << 2, /* for a descriptor */
    TILESIM_UNWRITTEN = 1 << 3     /* the storage went through tilesim_fill_unwritten */
};

/* Points a pointer or descriptor argument `offset` bytes into `storage`, which is used in place. The kernel
 * may reach those `size` bytes through it, and no others. */
TilesimError *tilesim_launch_set_tensor(TilesimLaunch *launch, uint32_t index, void *storage, size_t size,
                                        size_t offset, unsigned flags);
/* Optional, after the call above. Strides count elements. */
TilesimError *tilesim_launch_set_view(TilesimLaunch *launch, uint32_t index, uint32_t rank,
                                      const int64_t *shape, const int64_t *strides);
/* Memory that the kernel reaches through a table of pointers. */
TilesimError *tilesim_launch_add_memory(TilesimLaunch *launch, void *storage, size_t size);
/* Like the command's --arg NAME=VALUE. */
TilesimError *tilesim_launch_set_text(TilesimLaunch *launch, const char *name, const char *value);
/* Applies the session's verb. */
TilesimError *tilesim_launch_run(TilesimLaunch *launch);
void tilesim_launch_free(TilesimLaunch *launch);

/* Fills new memory with a pattern by which `check` knows what nothing has written since. */
void tilesim_fill_unwritten(void *storage, size_t size);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
