/* A session applies one verb to any number of launches, and keeps what was found. */
#pragma once

#include "session/launch.h"
#include "session/options.h"
#include "session/report.h"

/* The program that hosts tilesim. Any of its functions may be NULL. */
typedef struct {
    void (*report)(void *context, const char *text);
    void (*print)(void *context, const char *text);
    bool (*should_stop)(void *context);
    void *context;
    /* Runs the present launch on a GPU, as `executor`. See tilesim_session_set_executor. */
    bool (*execute)(void *context, const char *ir, void *probes, size_t size);
    void *execute_context;
    char executor[128];
} Host;

typedef struct TilesimSession {
    Options options;
    Host host;
    pthread_mutex_t lock; /* over the rest, as launches may come from several threads */
    json_t *findings;     /* in order */
    json_t *findings_by_place;
    bool has_lost_findings; /* for lack of memory */
    atomic_bool has_failed; /* the exit status is 1 */
    atomic_size_t launch_count, case_count, next_case_number;
    json_t *verdicts; /* of `diff`, one for each launch */
    pid_t process;
    void *tool_state;
} Session;

/* What a verb does. Only `apply` is required. Each returns false if it fills in `error`. */
typedef struct {
    bool (*apply)(Session *session, Launch *launch, Diagnostic *error);
    /* After the last launch. It may add to the JSON `document`. */
    bool (*finish)(Session *session, json_t *document, Diagnostic *error);
    void (*free_state)(void *state);
} Tool;

extern const Tool RUN_TOOL, CHECK_TOOL, DEBUG_TOOL, TRACE_TOOL, RECORD_TOOL, DIFF_TOOL, EMIT_TOOL;
const Tool *session_tool(const Session *session);

/* Writes to the host's report, or to standard error. */
void session_report(const Session *session, const char *text);
/* Likewise for its output, or standard output. */
void session_print(const Session *session, const char *text);
bool session_uses_colour(const Session *session);
/* Keeps a kernel's bug, `count` times over. Returns whether it is the first of its kind at that place. */
bool session_keep(Session *session, const Kernel *kernel, const Diagnostic *finding, uint64_t count);
/* Reports a line, which may hold any text. */
void session_say(const Session *session, const char *line);
void session_show(const Session *session, const Kernel *kernel, const Diagnostic *diagnostic);
/* Keeps it, and reports it if it is the first. */
void session_announce(Session *session, const Kernel *kernel, const Diagnostic *finding, uint64_t count);

void session_keep_verdict(Session *session, json_t *verdict);
size_t session_finding_count(Session *session);
#define CPU_NAME "tilesim on a CPU"
/* Saves a launch that was remembered in the folder that -o names; or the first one as that file. */
bool session_save_case(Session *session, const Launch *launch, const char *observed_on, Diagnostic *error);

void session_case_path(char *path, size_t size, const char *folder, size_t number, const Kernel *kernel);

/* Whether --kernel leaves this one in. */
bool session_selects(const Session *session, const Kernel *kernel);
PlanSettings session_settings(const Session *session, const Kernel *kernel);
/* Refuses a --programs that misses the whole grid. */
bool session_has_programs(Session *session, const Launch *launch, Diagnostic *error);
/* The launch as the interpreter takes it, with the programs that the user chose. */
LaunchParams session_params(Session *session, const Launch *launch);
/* Launches, announces the warnings and passes a fault on. */
bool session_execute(Session *session, const Launch *launch, const Plan *plan, const LaunchParams *params,
                     Diagnostic *error);
/* A plain run on the CPU. */
bool session_run(Session *session, const Launch *launch, Diagnostic *error);
/* Has the host run it. A probed launch is of other IR than the host knows, and its last buffer is for the
 * probes. */
bool session_execute_on_host(Session *session, Launch *launch, bool is_probed, Diagnostic *error);
