/* What the Python package needs beyond tilesim.h. It is not installed, and may change in any release. */
#pragma once

#include "include/tilesim.h"

/* A row of the table of GPUs, as a JSON object that the caller frees. NULL if there is no such row or no
 * memory. */
char *adapter_describe_target(const char *name);

/* Lets every session ask for Triton's PTX. `compile` is a TritonCompiler of session/model/triton_compiler.h.
 */
void adapter_set_triton_compiler(char *(*compile)(const char *request));
/* The descriptor of a new empty file that lives in memory, or -1. */
int adapter_open_memory_file(const char *name);

/* One more flag for tilesim_launch_set_tensor: no other tensor shows the rest of the storage. */
enum { ADAPTER_SOLE_VIEW = 1 << 16 };

/* A line of Python, in a kernel or in the host. */
typedef struct {
    const char *file, *text, *note;
    unsigned line, column; /* the column counts from 0 */
} AdapterPlace;

/* A finding that only the host can make, at the first place; the others are notes. The first line of `text`
 * is the message. `kernel` may be empty. An error is a warning under a verb that does not check. */
void adapter_report(TilesimSession *session, const char *kind, const char *text, bool is_error,
                    const char *kernel, const AdapterPlace *places, size_t count);
bool adapter_kind_is_on(const TilesimSession *session, const char *kind);
/* `locate` fills in the host's line that made the present launch, if it can. It is asked on that thread. */
typedef bool AdapterLaunchLocator(char *file, size_t file_size, uint32_t *line, char *text, size_t text_size);
void adapter_set_launch_locator(TilesimSession *session, AdapterLaunchLocator *locate);
/* Those that were shown are news again. */
void adapter_show_findings_again(TilesimSession *session);
/* The debugger's events and requests are JSON, which tools/debug/host.h describes. `hear` serves every
 * session, and gets the client that the session was given, or NULL. */
typedef char *AdapterDebugHost(TilesimSession *session, void *client, const char *event);
void adapter_set_debug_host(AdapterDebugHost *hear);
void adapter_set_debug_client(TilesimSession *session, void *client);
/* The session's verb must be `debug`. The caller frees the answer, which is NULL if memory ran out. */
char *adapter_ask_debugger(TilesimSession *session, const char *request);
/* See session/coverage.h. The caller frees the JSON text, which is NULL if there is none or no memory. */
uint32_t adapter_coverage_progress(const TilesimKernel *kernel);
char *adapter_coverage_of_lines(TilesimKernel *kernel);
/* The script has failed, so it may not have reached all its kernels. */
void adapter_note_failure(TilesimSession *session);
/* Refuses outputs that would replace the script. */
TilesimError *adapter_spare_script(TilesimSession *session, const char *path);

/* Answers 1, 0, or -1 for unknown, of the code that Triton compiles for the kernel. "barrier read write" and
 * the like: whether one lies on every path from the first line's accesses to the other's. "replicated":
 * whether several warps load one element on the first line. It is asked on the launching thread. */
typedef int AdapterOracle(void *context, const char *question, const char *file, unsigned line,
                          const char *other_file, unsigned other_line);
void adapter_set_oracle(TilesimKernel *kernel, AdapterOracle *ask, void *context);

/* Runs a launch again to explain its result. `request` and `*answer`, which the caller frees, are the JSON of
 * tools/explain/replay.h. */
TilesimError *adapter_replay(TilesimLaunch *launch, const char *request, char **answer);
/* A JSON list, which the caller frees, of whether the kernel may read and write through each parameter. */
TilesimError *adapter_argument_uses(TilesimSession *session, TilesimKernel *kernel, char **answer);
