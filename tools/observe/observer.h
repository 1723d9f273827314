/* What every tool that listens to a launch's events needs: memory, a way to fail, and a way to be run.
 * A tool's own state starts with an Observer, and each thread that shares a launch has one. */
#pragma once

#include "interp/events.h"
#include "session/session.h"

/* Each function takes the tool's state, and may give up through its arena. Only `hear` is required. */
typedef struct {
    void (*prepare)(void *self);
    /* The state for the programs that one frame runs. It is in `program` during their events. */
    void *(*create_program)(void *self);
    void (*hear)(void *self);
    /* Adds what it knows to a fault that ended the launch. It must not allocate. */
    void (*explain)(void *self, Diagnostic *fault);
    /* For observer_run_in_parts */
    void (*start_part)(void *self, uint32_t part);
    bool hears_before_each_op; /* not only before control flow and assertions */
} ObserverKind;

typedef struct {
    const ObserverKind *kind;
    Launch *launch;
    const Plan *plan; /* with events */
    const Cpu *cpu;
    Arena arena;
    Diagnostic error;
    bool has_failed; /* then `error` says why */
    bool is_done;    /* it has heard enough, which ends the launch */
    bool is_in_parts;

    const Event *event; /* the present one */
    void *program;
    struct {
        char *start;
        size_t used, size;
    } scratch;
} Observer;

/* The kernel's plan with events. NULL if it fills in `error`. */
const Plan *observer_plan(const Launch *launch, bool is_literal, PlanSettings settings, Diagnostic *error);
/* The same order of programs for every observer, so that what one finds, another can show. */
LaunchParams observer_params(Launch *launch);

/* Sets it up, and prepares the tool. Even one that fails must be released. */
bool observer_start(Observer *observer, const ObserverKind *kind, Launch *launch, const Plan *plan,
                    Diagnostic *error);
void observer_release(Observer *observer);
/* Runs `work` on the tool's state. If that gives up, the observer has failed. */
bool observer_try(Observer *observer, void (*work)(void *self));
/* Passes one event on. Returns whether the launch should go on. */
bool observer_hear(void *observer, const Event *event);
/* Runs the launch on this thread. Returns false, with `error`, if the launch or the observer failed. */
bool observer_run(Observer *observer, LaunchParams *params, Diagnostic *error);

/* parts.c */
enum { OBSERVER_MOST_THREADS = 64 };
/* How many threads the launch is worth. 1 if its programs may print, wait or use atomics. */
unsigned observer_threads(const Plan *plan, const LaunchParams *params);
bool observer_can_run_in_parts(const Plan *plan);
/* Cuts the programs into `parts` runs, which `count` observers take in turn, each on its own thread. `error`
 * is that of the earliest part that failed. The launch ends early if any observer is done. */
bool observer_run_in_parts(Observer *const *workers, unsigned count, uint32_t parts,
                           const LaunchParams *params, Diagnostic *error);

/* Memory for `count` lanes of up to 8 bytes, padded, which lasts until the next event. It holds anything. */
void *observer_scratch(Observer *observer, size_t count);
/* A value's elements as float64, in scratch. */
double *observer_numbers(Observer *observer, const IrValue *value);
/* Gives a result of the op that has just run these numbers, rounded to its type. An integer must fit. */
void observer_overwrite(Observer *observer, const IrValue *result, const double *numbers);
/* These are the event's own functions, with scratch where they need it. */
static inline const void *observer_lanes(Observer *observer, const IrValue *value) {
    return event_lanes(observer->event, value, observer_scratch(observer, value->type->count));
}
static inline const int32_t *observer_mask(Observer *observer) {
    return event_mask(observer->event, observer_scratch(observer, observer->event->site->block->count));
}
static inline const uint64_t *observer_addresses(Observer *observer) {
    return event_addresses(observer->event, observer_scratch(observer, observer->event->site->block->count));
}
