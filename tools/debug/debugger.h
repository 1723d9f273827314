/* The debugger is an engine that observes the literal kernel, and goes back by running it again. At each stop
 * a client makes requests of it until one moves the launch: the prompt (commands.c), or a host (host.h). */
#pragma once

#include "session/tensor.h"
#include "tools/check/check.h"
#include "tools/debug/places.h"
#include "tools/debug/prompt.h"
#include "tools/observe/shadows.h"

/* A time in a launch. One op can start a statement at each depth of calls, so an event has a moment for each
 * depth, and a last one for the op itself. */
typedef struct {
    uint64_t event;
    uint32_t depth;
} Moment;

enum { AT_OP = UINT32_MAX };
#define ANY_PROGRAM UINT64_MAX

typedef enum {
    GO_STEP,
    GO_NEXT,
    GO_STEP_OP,
    GO_OUT,
    GO_ON,
    GO_TO_END,
    GO_TO_PROGRAM, /* this and the rest pass every trap */
    GO_TO_MOMENT,
    GO_SEEKING_TRAP /* to a moment, and from there back to the last trap that was hit */
} StepMode;

/* Where to stop next. */
typedef struct {
    StepMode mode;
    uint64_t count, program;
    const Place *from;
    Moment moment; /* to go to, or else to heed traps from */
    Moment last_hit;
    bool is_to_fault; /* that ended the launch */
} Motion;

typedef enum {
    STOP_STEP,
    STOP_ENTRY, /* a step to the launch's first statement */
    STOP_PROGRAM_END,
    STOP_LAUNCH_END,
    STOP_BREAKPOINT,
    STOP_WATCHPOINT,
    STOP_FINDING,
    STOP_CALL, /* of breakpoint() */
    STOP_INTERRUPT
} StopReason;

typedef struct {
    bool is_watch, has_program;
    bool is_for_launch; /* it ends with the present one */
    const char
        *target;   /* elements of a tensor; a function; or the file of `line`, by default the present one */
    uint32_t line; /* or 0 */
    const char *condition; /* or NULL */
    uint32_t program[3];
} TrapRequest;

/* A breakpoint or a watchpoint. Each launch finds its target anew. */
typedef struct {
    uint32_t number;
    TrapRequest wanted;
    bool is_hit; /* at the present stop */

    LIST(const Place *) places; /* of a breakpoint */
    uint32_t argument;          /* the tensor that is watched */
    const bool *watched;        /* by element of its buffer; NULL if the launch has no such tensor */
    uint64_t written;           /* how many of them the present op writes */
    size_t byte;                /* the first of those, */
    int64_t old_lane;           /* and what it held */
    bool was_unwritten;
} Trap;

/* What is known of the program that one frame of the interpreter runs. */
typedef struct {
    void *checker_state;
    const Place *place; /* of its latest op */
    Shadows masked;     /* of a load: not 0 in the lanes that it left out */
} ProgramState;

typedef struct {
    Moment moment;
    uint64_t program;
} StopRecord;

enum { TRAIL_LENGTH = 1 << 12 };

/* One run through a launch, from its start. */
typedef struct {
    Observer base;
    struct Debugger *debugger;
    Checker *checker;
    Moment now;
    uint64_t last_op; /* the event before the latest op */
    uint64_t programs_started;
    uint64_t statements; /* that have started; the latest are in `trail` */
    StopRecord trail[TRAIL_LENGTH];
    Event event;           /* as the checker hears it */
    ProgramState *program; /* NULL once the launch is over */
    bool has_finding;
} Pass;

/* The launch that is being debugged. */
typedef struct {
    Arena arena;
    Launch *launch;
    const Plan *plan;
    LaunchParams params;
    Places places;

    uint64_t furthest; /* event that any pass has reached */
    bool wants_replay;
    bool is_rehearsal; /* it prints nothing and leaves memory as it was, as the host will run it again */
    StopReason reason;
    char *finding;      /* the latest report, without colour; or NULL. It is on the heap */
    const Place *place; /* where it is stopped; NULL at the end */
    const Place *frame; /* that, or the caller that `up` chose */
    uint64_t announced; /* the program of the last stop */
    const Call *announced_call;
    uint32_t next_listed;
} Subject;

typedef enum { HOST_EVALUATES, HOST_READS, HOST_DRIVES } HostRole;

typedef struct Debugger {
    Arena arena, scratch; /* the second lasts for one request, and takes its errors */
    pthread_mutex_t lock; /* launches from several threads take turns */
    Session *session;
    Prompt *prompt;
    LIST(Trap *) traps;
    uint32_t traps_made;
    Table first_launch_of_finding;
    Motion motion;
    bool is_stopped, is_detached, has_quit;
    atomic_bool is_interrupted;
    unsigned attempts; /* that are under way, one within another */
    FILE *transcript;  /* where debug_say writes during a host's request */

    HostRole role;
    atomic_uint listening; /* the events that the host has not yet answered */
    atomic_bool is_evaluating;
    json_t *hosts_value;

    char repeated[64]; /* the command that an empty line stands for */
    Subject subject;
    Pass pass;
} Debugger;

/* verb.c */
void debug_say(const Debugger *debugger, const char *format, ...) PRINTF_LIKE(2);
/* Ends the request that is running. */
#define COMPLAIN(debugger, ...) arena_throw(&(debugger)->scratch, "command", NULL, __VA_ARGS__)
/* Runs `work` as a request. Returns false, with `error`, if that complains. */
bool debug_try(Debugger *debugger, Diagnostic *error, void (*work)(void *context), void *context);
/* Likewise, and says the error. */
bool debug_attempt(Debugger *debugger, void (*work)(void *context), void *context);
bool debug_take_interrupt(Debugger *debugger);

/* The engine's requests. They run within debug_try, and what they return lasts as long. */

/* motion.c */
void debug_go(Debugger *debugger, StepMode mode, uint32_t count);
void debug_go_back(Debugger *debugger, uint32_t count);
/* To the last breakpoint or watchpoint that would have stopped the launch, or else to its start. */
void debug_go_back_to_trap(Debugger *debugger);
void debug_go_to_moment(Debugger *debugger, Moment moment);
void debug_go_to_program(Debugger *debugger, const uint32_t program[3]);
/* Never stops again. */
void debug_detach(Debugger *debugger);
void debug_quit(Debugger *debugger);
/* Whose variables are seen, counting from the innermost call. */
void debug_choose_frame(Debugger *debugger, uint32_t number);

/* traps.c */
const Trap *trap_add(Debugger *debugger, TrapRequest wanted);
void trap_delete(Debugger *debugger, uint32_t number);

/* array.c */
typedef LIST(const char *) VariableNames;
/* All that the chosen frame sees, the oldest first. */
VariableNames debug_variable_names(Debugger *debugger);

/* why.c */
typedef struct {
    uint32_t line; /* 0 for an argument */
    const char *text;
} PastValue;
typedef LIST(PastValue) PastValues;
/* Those of one element of a variable, the oldest first. */
PastValues debug_past_values(Debugger *debugger, const char *words);

/* These take an expression, and say their answer. The first two are in why.c, and the others in print.c. */
typedef void DebugCommand(Debugger *debugger, const char *words);
DebugCommand debug_explain_element, debug_go_to_write, debug_print_expression, debug_save_expression;

/* Within the engine */

/* motion.c */
extern const ObserverKind DEBUG_OBSERVER;
/* Hands the launch to a client until that moves it. `place` is NULL at the launch's end. */
void debug_stop_at(Debugger *debugger, const Place *place, StopReason reason);
/* Whether a trap or a finding would stop the launch now. */
bool debug_heeds_traps(const Debugger *debugger);

/* traps.c */
void trap_aim_all(Debugger *debugger);
void trap_end_launch(Debugger *debugger);
/* These mark the traps that are hit. The first is for the start of a statement. */
bool trap_hits_breakpoint(Debugger *debugger, const Place *place);
bool trap_hits_watchpoint(Debugger *debugger, const Place *place);
void trap_note_writes(Debugger *debugger);
/* Appends "out[3] was 0 and is now 1". */
void trap_append_write(char *text, size_t size, const Debugger *debugger, const Trap *trap);
static inline const char *trap_kind(const Trap *trap) {
    return trap->wanted.is_watch ? "Watchpoint" : "Breakpoint";
}

/* The host as a client: host.c */

/* Takes `event` over. The answer is NULL if there is none. */
json_t *debug_ask_host(Debugger *debugger, json_t *event);
/* Tells it of a new launch, and learns its role. */
void debug_meet_host(Debugger *debugger);
void debug_hand_stop_to_host(Debugger *debugger);
/* See "evaluate" in host.h. If the host fails too, it complains with `own_error`. */
const char *debug_evaluate_in_host(Debugger *debugger, const char *expression, const char *wants,
                                   const char *path, const Diagnostic *own_error);

/* The prompt as a client */

/* commands.c. Where the host drives, it takes only the commands of the options. */
void debug_take_commands(Debugger *debugger);
/* Runs the line if it starts with a command's full name, which no variable has. */
bool debug_run_named_command(Debugger *debugger, const char *line);
Completer debug_complete_word;

/* words.c */
DebugCommand prompt_step, prompt_next, prompt_step_op, prompt_finish, prompt_continue, prompt_back,
    prompt_reverse_continue, prompt_program, prompt_goto, prompt_break, prompt_watch, prompt_delete;
/* Reads all of `words` as a positive number. */
uint32_t debug_read_count(Debugger *debugger, const char *words);

/* inspect.c */
DebugCommand prompt_locals, prompt_history, prompt_list, prompt_backtrace, prompt_up, prompt_down;
void prompt_say_stop(Debugger *debugger);
void prompt_say_place(Debugger *debugger);
/* A file without its folders. */
const char *debug_short_name(const char *file);
