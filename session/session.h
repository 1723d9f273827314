/* A session applies one verb to any number of launches, and keeps what was found. */
#pragma once

#include "session/findings.h"
#include "session/launch.h"
#include "session/options.h"

/* The program that hosts tilesim. Any of its functions may be NULL. */
typedef struct {
    void (*report)(void *context, const char *text);
    void (*print)(void *context, const char *text);
    bool (*should_stop)(void *context);
    void *context;
    /* See adapter_set_launch_locator. */
    bool (*locate_launch)(char *file, size_t file_size, uint32_t *line, char *text, size_t text_size);
    void *debug_client; /* see include/adapter.h */
    /* Runs the present launch on a GPU, as `executor`. See tilesim_session_set_executor. */
    bool (*execute)(void *context, const char *ir, void *probes, size_t size);
    void *execute_context;
    char executor[128];
} Host;

/* What a verb does. Only `name` and `apply` are required. Each function returns false if it fills in `error`.
 */
typedef struct {
    const char *name;
    bool (*apply)(Session *session, Launch *launch, Diagnostic *error);
    /* After the last launch. It may add to the JSON `document`. */
    bool (*finish)(Session *session, json_t *document, Diagnostic *error);
    /* Takes in an entry that the same verb added to the journal in another process. */
    void (*collect)(Session *session, json_t *entry);
    void *(*create_state)(Session *session);
    void (*free_state)(void *state);
    const char *output_suffix; /* of its -o, if that is no case */
    bool is_plain;             /* it only runs kernels, so their number is of no interest */
    bool checks;               /* every finding counts, not only one that stops a launch */
    bool is_interactive;       /* a launch lasts as long as its user thinks */
    bool takes_bare_ir;        /* a file needs no grid and no arguments */
} Tool;

struct TilesimSession {
    const Tool *tool;
    Options options;
    Host host;
    pthread_mutex_t lock; /* over the rest, as launches may come from several threads */
    Findings findings;
    json_t *coverage;              /* the places that launches reached or missed; or NULL */
    atomic_bool has_lost_findings; /* for lack of memory */
    char gap[200];                 /* why there may be more to find than is known; or empty */
    bool has_host_failed;          /* its script did, so kernels may not have been reached */
    atomic_bool has_failed;        /* the exit status is 1 */
    atomic_size_t launch_count, case_count, next_case_number;
    pid_t process;
    int journal_file; /* or -1 */
    atomic_flag has_checked_outputs;
    bool renews_case; /* its -o is the case that it runs */
    void *tool_state;
    struct {
        char *start;
        size_t bytes;
    } spare; /* memory that the last trial of `check` has used, whose pages the next need not fault in */
};

/* Creates it if need be. NULL if memory ran out. */
void *session_tool_state(Session *session);

/* Writes to the host's report, or to standard error. */
void session_report(const Session *session, const char *text);
/* Likewise for its output, or standard output. */
void session_print(const Session *session, const char *text);
bool session_uses_colour(const Session *session);
/* Reports a line, which may hold any text. */
void session_say(const Session *session, const char *line);
void session_show(const Session *session, const Kernel *kernel, const Diagnostic *diagnostic);
/* Some launch went unjudged, or what was found of it is lost, so a verb that judges cannot pass. */
void session_note_gap(Session *session, const char *reason);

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
