/* What the parts of the debugger share. It observes the literal kernel, and goes back by running it again. */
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
    GO_TO_PROGRAM, /* this and the next pass every trap */
    GO_TO_MOMENT
} StepMode;

/* Where to stop next. */
typedef struct {
    StepMode mode;
    uint64_t count, program;
    const Place *from;
    Moment moment; /* to go to, or else to go on from */
} Motion;

/* A breakpoint or a watchpoint. Each launch finds its target anew. */
typedef struct {
    uint32_t number;
    bool is_watch, has_program;
    uint32_t program[3];
    const char *target, *condition;
    const char *clauses; /* all that followed the target */

    LIST(const Place *) places; /* of a breakpoint */
    uint32_t argument;          /* the tensor that is watched */
    const bool *watched;        /* by element of its buffer; NULL if the launch has no such tensor */
    uint64_t written;           /* how many of them the present op writes */
    size_t byte;                /* the first of those, */
    int64_t old_lane;           /* and what it held */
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
    const Place *place; /* where it is stopped; NULL at the end */
    const Place *frame; /* that, or the caller that `up` chose */
    uint64_t announced; /* the program of the last stop */
    const Call *announced_call;
    uint32_t next_listed;
} Subject;

typedef struct Debugger {
    Arena arena, scratch; /* the second lasts for one command, and takes its errors */
    pthread_mutex_t lock; /* launches from several threads take turns */
    Session *session;
    Prompt *prompt;
    LIST(Trap *) traps;
    uint32_t traps_made;
    Table first_launch_of_finding;
    Motion motion;
    bool is_stopped, is_detached, has_quit, is_condition_true;
    char repeated[64]; /* the command that an empty line stands for */
    Subject subject;
    Pass pass;
} Debugger;

/* verb.c */
void debug_say(const Debugger *debugger, const char *format, ...) PRINTF_LIKE(2);
/* Ends the command that is running. */
#define COMPLAIN(debugger, ...) arena_throw(&(debugger)->scratch, "command", NULL, __VA_ARGS__)
/* Runs `work` as a command. If that complains, it says so and returns false. */
typedef void DebugCommand(Debugger *debugger, const char *words);
bool debug_attempt_command(Debugger *debugger, DebugCommand *work, const char *words);

/* motion.c */
extern const ObserverKind DEBUG_OBSERVER;
/* Says where the launch is, and takes commands until one of them moves it. */
void debug_stop_at(Debugger *debugger, const Place *place);
DebugCommand debug_go_step, debug_go_next, debug_go_step_op, debug_go_out, debug_go_on, debug_go_back,
    debug_go_to_program;
/* Reads "X[,Y[,Z]]", and returns what follows. */
const char *debug_read_program(Debugger *debugger, const char *words, uint32_t program[3]);
/* Reads all of `words` as a positive number. */
uint32_t debug_read_count(Debugger *debugger, const char *words);

/* commands.c */
void debug_take_commands(Debugger *debugger);
Completer debug_complete_word;

/* traps.c */
DebugCommand trap_add_breakpoint, trap_add_watchpoint, trap_delete;
void trap_aim_all(Debugger *debugger);
/* These say which trap it is, if they return true. The first is for the start of a statement. */
bool trap_hits_breakpoint(Debugger *debugger, const Place *place);
void trap_note_writes(Debugger *debugger);
bool trap_hits_watchpoint(Debugger *debugger, const Place *place);

/* print.c */
DebugCommand debug_print_expression, debug_save_expression;

/* inspect.c */
DebugCommand debug_print_locals, debug_list_source, debug_print_backtrace, debug_frame_up, debug_frame_down;
void debug_announce_stop(Debugger *debugger);
/* A file without its folders. */
const char *debug_short_name(const char *file);

/* why.c */
DebugCommand debug_explain_element, debug_list_history, debug_go_to_write;
