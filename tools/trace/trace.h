/* The tracer: an observer that describes one launch as JSON for the page. */
#pragma once

#include "interp/events.h"
#include "session/session.h"
#include "session/tensor.h"
#include "support/range_map.h"
#include "tools/diff/verdict.h"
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

/* Who wrote each byte of a buffer. A writer is 1 + program * sites + site, counting from the first program.
 */
typedef struct {
    Element element; /* of the last write */
    bool is_written;
    RangeMap last, earlier; /* the second holds a writer above the number of writes */
} Writes;

typedef struct {
    uint64_t last, earlier;
    uint32_t count;
} Writers;

typedef struct {
    Tensor tensor;
    int argument;  /* or PROVENANCE_UNKNOWN for memory that only a table of pointers leads to */
    int64_t reach; /* the furthest byte from its first element that a recorded lane points to */
} ShownTensor;

/* How a case's recorded results were judged. */
typedef struct {
    Reference *reference; /* NULL if they were not */
    Results recorded;
    char **expected; /* copies of the reference's buffers */
} Judged;

/* Bytes of the page. */
typedef struct {
    size_t steps, values;
} Cost;

typedef struct {
    Arena arena;
    const Launch *launch;
    const Plan *plan;
    Heap *heap;
    char *const *before, *const *after; /* copies of the buffers */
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
    uint32_t most_lanes, most_loops;

    /* recorder.c */
    const Event *event;
    json_t *programs;
    Cost spent;        /* on those that are not key programs */
    size_t json_bytes; /* roughly, of all of them */
    bool has_failed;
    Diagnostic *error;

    /* Room for a block each */
    int64_t *numbers;
    void *lanes;
    int32_t *mask;

    Writes *writes;
    LIST(ShownTensor) tensors;
} Tracer;

/* copies.c. A buffer that no op may write stands for its own copy. NULL if memory ran out. */
char **copy_buffers(const Launch *launch, const Plan *plan);
void put_back(const Launch *launch, char *const *copies);
void free_copies(const Launch *launch, char **copies);

/* outline.c: what is known before the launch */
void tracer_outline_kernel(Tracer *tracer);
const TracedOp *tracer_op_info(const Tracer *tracer, const IrOp *op);
/* Adds "lines", "places", "variables" and "sites" to `entry`, and the files that they name to `sources`. */
void tracer_describe_outline(const Tracer *tracer, json_t *entry, json_t *sources);

/* traffic.c: what every program does to memory */
void tracer_prepare_traffic(Tracer *tracer);
void tracer_count_access(Tracer *tracer, Line *line);
/* The writers of a byte. Lowers `*end` so that all bytes up to it have the same. */
Writers tracer_writers_at(const Tracer *tracer, uint32_t buffer, uint64_t byte, uint64_t *end);
bool tracer_is_atomic_writer(const Tracer *tracer, uint64_t writer);
/* The buffer that holds `address`, or NO_BUFFER. */
uint32_t tracer_buffer_at(const Launch *launch, uint64_t address);

/* recorder.c: the steps of the programs that are sampled */
bool tracer_observe(void *tracer, const Event *event);

/* blocks.c: the current event's blocks, packed */
json_t *tracer_pack_value(Tracer *tracer, const TracedVariable *variable);
json_t *tracer_pack_access(Tracer *tracer);

/* tensors.c. Where results were judged, the buffers must hold the reference when they are described. */
void tracer_list_tensors(Tracer *tracer);
/* The tensor that a pointer from `provenance` belongs to, or NO_TENSOR. */
int tracer_find_tensor(Tracer *tracer, int provenance, uint64_t address, Element element);
void tracer_describe_tensors(Tracer *tracer, json_t *tensors);

/* replay.c: runs the launch, which is as it was `before`, and adds what it does to `entry`. */
bool trace_replay(Tracer *tracer, LaunchParams replay, json_t *entry, json_t *sources);

/* page.c */
bool trace_write_page(const char *path, const json_t *document, const Heap *heap, Diagnostic *error);
