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
    bool is_sole_view; /* nothing else shows the rest of its buffer */
    TensorView view;
} ArgumentInfo;

/* Likewise for a buffer. */
typedef struct {
    char name[64];
    Element element;
    bool is_unsigned;
    bool is_fresh;  /* allocated without values, so it may still hold the filler */
    bool is_owned;  /* by the launch, as are the next two */
    char *before;   /* a copy from before the launch, or NULL */
    char *recorded; /* what another executor left in it, or NULL */
} BufferInfo;

/* Where one buffer's elements, after the launch, are not those of the user's reference. */
typedef struct {
    const uint8_t *wrong;   /* a flag for each element; NULL if the launch was not compared */
    const double *expected; /* where that is set */
    uint32_t buffer;
    Element element;
} Mismatch;

typedef struct TilesimLaunch {
    struct TilesimSession *session;
    Kernel *kernel;
    bool is_from_file; /* so it owns its kernel, and no program waits for its results */
    bool has_grid;
    bool is_probed; /* it is of other IR than the host knows, and its last buffer is for the probes */
    size_t number;  /* among the launches that its session's verb is applied to */
    uint32_t grid[3];
    uint32_t argument_count, buffer_count, buffer_capacity;
    Argument *arguments;
    ArgumentInfo *argument_info;
    Buffer *buffers;
    BufferInfo *buffer_info;
    char file[128];       /* its file's name without its folder, or empty */
    char observed_on[64]; /* the executor whose results are recorded; empty if there are none */
    Mismatch mismatch;
} Launch;

/* NULL if memory ran out. */
Launch *launch_create(Kernel *kernel);
void launch_free(Launch *launch);

/* The buffer that starts at `start`, which is added if need be. NO_BUFFER if memory ran out. */
uint32_t launch_add_buffer(Launch *launch, void *start, size_t bytes);
/* A zeroed buffer that the launch owns. NO_BUFFER if it fills in `error`. */
uint32_t launch_allocate_buffer(Launch *launch, size_t bytes, Diagnostic *error);
bool launch_set_grid(Launch *launch, const int64_t grid[3], Diagnostic *error);
bool launch_set_pointer(Launch *launch, uint32_t index, uint32_t buffer, size_t offset, Diagnostic *error);
bool launch_set_integer(Launch *launch, uint32_t index, int64_t value, Diagnostic *error);
bool launch_set_float(Launch *launch, uint32_t index, double value, Diagnostic *error);
/* Reads a number of the argument's type. */
bool launch_set_number(Launch *launch, uint32_t index, const char *text, Diagnostic *error);
bool launch_is_complete(const Launch *launch, Diagnostic *error);

/* The buffer that a checked access went to. `provenance` is the argument that its pointer came from, or
 * negative; then an address in no buffer gives their count. */
uint32_t launch_buffer_of_address(const Launch *launch, int provenance, uint64_t address);

/* Fills in `before` for every buffer that lacks it. */
bool launch_remember(Launch *launch, Diagnostic *error);
/* Puts every buffer back as it was then. */
void launch_restore(Launch *launch);

static inline const IrType *launch_type(const Launch *launch, uint32_t index) {
    return kernel_parameters(launch->kernel).items[index]->type;
}
static inline const char *launch_name(const Launch *launch, uint32_t index) {
    return ir_argument_name(launch->kernel->original, index);
}
static inline bool is_tensor_type(const IrType *type) { return type->pointee || type->kind == IR_DESCRIPTOR; }
/* What a pointer or a descriptor points to. */
static inline Element tensor_element(const IrType *type) {
    return type->pointee ? type->pointee->element : type->element;
}
static inline size_t launch_offset(const Launch *launch, uint32_t index) {
    return (size_t)((uint64_t)launch->arguments[index].lane -
                    (uintptr_t)launch->buffers[launch->arguments[index].buffer].start);
}
static inline uint64_t launch_programs(const Launch *launch) { return grid_size(launch->grid); }
