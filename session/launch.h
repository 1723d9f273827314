/* One launch of a kernel: its grid, its arguments and the memory that they point to. A case file stores one.
 */
#pragma once

#include "session/kernel.h"

enum { MAX_VIEW_RANK = 8, NO_BUFFER = UINT32_MAX };

/* How the elements of a tensor lie, from its first. Strides count elements. */
typedef struct {
    bool is_known;
    uint32_t rank;
    int64_t shape[MAX_VIEW_RANK], strides[MAX_VIEW_RANK];
} TensorView;

/* What the tools know of an argument beyond what the interpreter needs. */
typedef struct {
    bool is_set, is_unsigned;
    TensorView view;
} ArgumentFacts;

/* Likewise for a buffer. */
typedef struct {
    char name[64];
    Element element;
    bool is_unsigned;
    bool is_fresh;  /* allocated without values, so it may still hold the filler */
    bool is_owned;  /* by the job, as are the next two */
    char *before;   /* a copy from before the launch, or NULL */
    char *recorded; /* what another executor left in it, or NULL */
} BufferFacts;

typedef struct TilesimLaunch {
    struct TilesimSession *session;
    Kernel *kernel;
    bool is_from_file; /* so it owns its kernel, and no program waits for its results */
    bool has_grid;
    size_t number; /* among the launches that its session's verb is applied to */
    uint32_t grid[3];
    uint32_t argument_count, buffer_count, buffer_capacity;
    Argument *arguments;
    ArgumentFacts *argument_facts;
    Buffer *buffers;
    BufferFacts *buffer_facts;
    char file[128];       /* its file's name without its folder, or empty */
    char observed_on[64]; /* the executor whose results are recorded; empty if there are none */
} Job;

/* NULL if memory ran out. */
Job *job_create(Kernel *kernel);
void job_free(Job *job);

/* The buffer that starts at `start`, which is added if need be. NO_BUFFER if memory ran out. */
uint32_t job_add_buffer(Job *job, void *start, size_t bytes);
/* A zeroed buffer that the job owns. NO_BUFFER if it fills in `error`. */
uint32_t job_allocate_buffer(Job *job, size_t bytes, Diagnostic *error);
bool job_set_grid(Job *job, const int64_t grid[3], Diagnostic *error);
bool job_set_pointer(Job *job, uint32_t index, uint32_t buffer, size_t offset, Diagnostic *error);
bool job_set_integer(Job *job, uint32_t index, int64_t value, Diagnostic *error);
bool job_set_float(Job *job, uint32_t index, double value, Diagnostic *error);
/* Reads a number of the argument's type. */
bool job_set_number(Job *job, uint32_t index, const char *text, Diagnostic *error);
bool job_is_complete(const Job *job, Diagnostic *error);

/* The buffer that a checked access went to. `origin` is the argument that its pointer came from, or negative;
 * then an address in no buffer gives their count. */
uint32_t buffer_of_address(const Job *job, int origin, uint64_t address);

/* Fills in `before` for every buffer that lacks it. */
bool job_remember(Job *job, Diagnostic *error);
/* Puts every buffer back as it was then. */
void job_restore(Job *job);

static inline const IrType *job_type(const Job *job, uint32_t index) {
    return kernel_parameters(job->kernel).items[index]->type;
}
static inline const char *job_name(const Job *job, uint32_t index) {
    return argument_name(job->kernel->original, index);
}
static inline bool is_tensor_type(const IrType *type) { return type->pointee || type->kind == IR_DESCRIPTOR; }
/* What a pointer or a descriptor points to. */
static inline Element tensor_element(const IrType *type) {
    return type->pointee ? type->pointee->element : type->element;
}
static inline size_t job_offset(const Job *job, uint32_t index) {
    return (size_t)((uint64_t)job->arguments[index].lane -
                    (uintptr_t)job->buffers[job->arguments[index].buffer].start);
}
static inline uint64_t job_programs(const Job *job) {
    return (uint64_t)job->grid[0] * job->grid[1] * job->grid[2];
}
