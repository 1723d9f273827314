/* The tracer: an observer that describes one launch as JSON for the page. */
#pragma once

#include "session/session.h"
#include "session/tensor.h"
#include "tools/diff/verdict.h"
#include "tools/observe/write_log.h"
#include "tools/trace/heap.h"

enum { MAX_KEY_PROGRAMS = 6, NO_TENSOR = -1 };

/* The programs that are recorded whatever else is left out. */
typedef struct {
    uint32_t count;
    uint64_t numbers[MAX_KEY_PROGRAMS];
} KeyPrograms;

/* A line of the source, and what all programs did there. */
typedef struct {
    uint32_t number; /* among the tracer's */
    const Location *location;
    LIST(const char *) op_names; /* to stand in for a source that is missing */
    uint64_t loaded_bytes, stored_bytes, flops, lanes, masked_lanes, active_bytes, runs;
} Line;

/* A line, as reached through one chain of calls. */
typedef struct CallPlace {
    uint32_t number;
    Line *line;
    const struct CallPlace *caller;
} CallPlace;

/* A value that the page shows: a variable of the source, or the block that an access moves. */
typedef struct {
    uint32_t number;
    const IrValue *value;
    const char *name;        /* or NULL */
    const CallPlace *caller; /* of the function that it belongs to */
    const AccessSite *site;  /* or NULL */
    int provenance;          /* of a pointer */
} TracedVariable;

typedef struct {
    const CallPlace *place; /* NULL if the op has no location */
    uint32_t loop_depth;
    uint64_t flops;
    const TracedVariable *stored;
} TracedOp;

typedef struct {
    Tensor tensor;
    int argument;  /* or PROVENANCE_UNKNOWN for memory that only a table of pointers leads to */
    int64_t reach; /* the furthest byte from its first element that a recorded lane points to */
} ShownTensor;

/* How a case's recorded results were judged. */
typedef struct {
    Reference *reference; /* NULL if they were not */
    Results recorded;
    Snapshot expected; /* the reference's buffers */
} Judged;

/* Bytes of the page. */
typedef struct {
    size_t steps, values;
} Cost;

typedef struct {
    Observer base;
    json_t *entry, *sources; /* where it is described */
    Heap *heap;
    Snapshot before, after;
    const Judged *judged;
    uint64_t first_program, end_program;
    KeyPrograms keys;
    size_t budget; /* bytes of the page */

    /* outline.c */
    Table info_by_op, lines_by_place, places_by_line;
    LIST(Line *) lines;
    LIST(CallPlace *) places;
    LIST(TracedVariable *) variables;
    const TracedVariable **variable_of; /* by a value's id */
    uint32_t most_loops;

    /* recorder.c */

    json_t *programs;
    Cost spent;        /* on those that are not key programs */
    size_t json_bytes; /* roughly, of all of them */

    WriteLog writes;
    const AccessSite **last_writes; /* by buffer */
    LIST(ShownTensor) tensors;
} Tracer;

/* outline.c: what is known before the launch */
void tracer_outline_kernel(Tracer *tracer);
const TracedOp *tracer_op_info(const Tracer *tracer, const IrOp *op);
/* Adds "lines", "places", "variables" and "sites" to `entry`, and the files that they name to `sources`. */
void tracer_describe_outline(const Tracer *tracer, json_t *entry, json_t *sources);

/* traffic.c: what every program does to memory */
void tracer_prepare_traffic(Tracer *tracer);
void tracer_count_access(Tracer *tracer, Line *line);
/* recorder.c: the steps of the programs that are sampled */
void *tracer_create_program(void *tracer);
void tracer_hear(void *tracer);

/* blocks.c: the current event's blocks, packed */
json_t *tracer_pack_value(Tracer *tracer, const TracedVariable *variable);
json_t *tracer_pack_access(Tracer *tracer);

/* tensors.c. Where results were judged, the buffers must hold the reference when they are described. */
void tracer_list_tensors(Tracer *tracer);
/* The tensor that a pointer from `provenance` belongs to, or NO_TENSOR. */
int tracer_find_tensor(Tracer *tracer, int provenance, uint64_t address, Element element);
void tracer_describe_tensors(Tracer *tracer, json_t *tensors);

/* replay.c: runs the launch, which is as it was `before`, and adds what it does to `entry`. */
bool trace_replay(Tracer *tracer, Launch *launch, const Plan *plan, Diagnostic *error);

/* page.c */
bool trace_write_page(const char *path, const json_t *document, const Heap *heap, Diagnostic *error);
