/* What the parts of the code generator share. */
#pragma once

#include "gpu/axis_info.h"

/* A block in the generated code. A view of it, such as a transpose, has the same name and another layout.
 * A formula is a function of the bits that its layout calls registers, so any thread can have any element.
 * A tile is a matrix in shared memory for the tensor cores; those bits number its elements. */
typedef struct {
    enum { VARIABLE, ARRAY, FORMULA, TILE } form;
    Element element;
    const char *name;
    GpuLayout layout;
    uint32_t offset; /* register bits that a view has fixed at 1 */
    unsigned cost;   /* of a formula, in ops */
    unsigned depth;  /* of the loops around its definition */
    /* The value that it follows in its layout, which could as well have had another; and for each bit, that
     * value's bit plus 1. */
    const IrValue *anchor;
    GpuLayout anchor_bits;
    const IrValue *passed; /* if control flow assigns to it: what to leave a preference for */
} Value;

/* Sets of buffers. */
typedef struct {
    uint64_t reads, writes;
} Accesses;

static inline Accesses either(Accesses a, Accesses b) {
    return (Accesses){a.reads | b.reads, a.writes | b.writes};
}

/* The layout that a value's users wanted in the last pass. */
typedef struct {
    GpuLayout layout;
    unsigned pass; /* 0 if there is none */
} PreferredLayout;

typedef LIST(char) CodeText;

typedef struct {
    Arena *arena;
    GpuTarget target;
    Analysis analysis;
    unsigned thread_bits, vector_bits, largest_bits, dot_count;
    unsigned pass, body_lines;
    const IrModule *module;
    bool prefetches;              /* until a pass finds that this leaves too little shared memory */
    PreferredLayout *preferences; /* by value id, as is the next */
    Value *values;

    /* The rest starts afresh in each pass. */
    GpuProgram program;
    const IrOp *op;
    CodeText body, declarations;
    unsigned indent, name_count, line, depth;
    size_t own_bytes, common_bytes; /* the two parts of shared memory */
    Accesses pending;               /* since the last barrier */
    bool is_per_thread;             /* in a combiner, where each thread has its own scalars */
    bool is_waiting;                /* in a loop that may wait for another program */
    bool has_new_preferences, lacks_shared, uses_tensor_cores;
} Generator;

/* text.c */

#define FORMAT(g, ...) arena_format((g)->arena, __VA_ARGS__)
void gen_add_text(Generator *g, CodeText *text, const char *more);
/* A line that ends in `{` or starts with `}` changes the indentation. */
void gen_line(Generator *g, const char *format, ...) PRINTF_LIKE(2);
/* A fresh identifier, after `hint` if that is a plain name. */
const char *gen_new_name(Generator *g, const char *hint);
const char *gen_type_name(Element element);
const char *gen_join(Generator *g, const char *list, const char *separator, const char *item);
_Noreturn void gen_throw_unsupported(Generator *g, const char *what);

/* values.c */

static inline Value value_of(const Generator *g, const IrValue *value) { return g->values[value->id]; }
static inline Value operand(const Generator *g, uint32_t index) {
    return value_of(g, ir_operand(g->op, index));
}
static inline void define(Generator *g, const IrValue *result, Value value) { g->values[result->id] = value; }
static inline Value scalar(Element element, const char *name) {
    return (Value){.element = element, .name = name};
}
static inline bool is_held(Value value) { return value.form != FORMULA && layout_placed_bits(value.layout); }

/* A longer array lives in global scratch. */
static inline uint32_t most_registers(const Generator *g) { return MIN(256U, 65536U >> g->thread_bits); }

Value gen_zero(Generator *g, Element element);
/* The index of each element. */
Value gen_index_formula(uint32_t bits);
Value gen_view(Value value, BitMap map);
/* The elements whose `bit` is `is_set`. That bit must not be in the threads. */
Value gen_half(Value value, unsigned bit, bool is_set);
Value gen_declare(Generator *g, const char *hint, Element element, GpuLayout layout);
/* The head of a loop over a thread's elements, `step` at a time. Its counter is `i`. */
const char *gen_each(Generator *g, GpuLayout layout, uint32_t step);
/* The element of `value` that such a loop has reached. */
const char *gen_at(Generator *g, Value value, GpuLayout layout);
const char *gen_index_at(Generator *g, uint32_t bits, GpuLayout layout);
/* Whether this thread is the first of those that hold the same elements. */
const char *gen_is_owner(Generator *g, GpuLayout layout);
void gen_copy_into(Generator *g, Value target, Value source);
Value gen_copy_of(Generator *g, const char *hint, Value value, GpuLayout layout);
GpuLayout gen_default_layout(const Generator *g, uint32_t bits);
/* Chooses one layout for the values, and makes each serve it. */
GpuLayout gen_unify(Generator *g, Value *values, uint32_t count);
/* `pattern` with each $N replaced by that element of the operands. */
const char *gen_fill_in(Generator *g, const char *pattern, const Value *operands, GpuLayout layout);
/* The result is a formula where that is cheap. */
Value gen_compute(Generator *g, const char *hint, Element element, const char *pattern, Value *operands,
                  uint32_t count);
#define COMPUTE(g, hint, element, pattern, ...)                                                              \
    gen_compute(g, hint, element, pattern, (Value[]){__VA_ARGS__}, COUNT_OF(((Value[]){__VA_ARGS__})))

/* exchange.c */

void gen_barrier(Generator *g);
/* Memory that all threads can reach, until the next call: shared if it fits. The threads may write it at
 * once. */
const char *gen_exchange_area(Generator *g, size_t bytes);
/* Whether there is room for so many more reserved bytes, and for an exchange of `common` bytes. */
bool gen_fits_in_shared(const Generator *g, size_t own, size_t common);
const char *gen_reserve_scratch(Generator *g, size_t bytes);
/* Shared memory that nothing else uses. */
const char *gen_reserve_shared(Generator *g, size_t bytes);
/* Writes the elements in row-major order, at `memory`. A barrier must follow. */
const char *gen_write_out(Generator *g, Value value, uint32_t bits, const char *memory);
/* Passes the elements from the threads where `condition` holds, to those that hold them under `layout`. */
Value gen_convert_through_shared(Generator *g, Value value, GpuLayout layout, const char *condition);
/* The same elements, in a form that serves `layout`. */
Value gen_convert_layout(Generator *g, Value value, GpuLayout layout);
void gen_prefer(Generator *g, const IrValue *value, GpuLayout layout);
void gen_prefer_for_anchor(Generator *g, Value value, GpuLayout layout);
/* The layout preferred for `value`, if that places all of `otherwise`'s bits. */
GpuLayout gen_preferred(const Generator *g, const IrValue *value, GpuLayout otherwise);
Value gen_as_anchor(Value value, const IrValue *anchor);

/* The ops, each of which is `g->op` */

void generate_op(Generator *g, const IrOp *op);
void generate_region(Generator *g, const IrRegion *region, const Value *results);
void generate_control(Generator *g);
void generate_constant(Generator *g);
bool gen_has_pattern(IrOpcode code);
void generate_elementwise(Generator *g);
void generate_inline_asm(Generator *g);
void generate_move(Generator *g);
void generate_gather(Generator *g);
void generate_histogram(Generator *g);
void generate_map(Generator *g);
void generate_reduce(Generator *g);
void generate_scan(Generator *g);
void generate_dot(Generator *g);
void generate_scaled_dot(Generator *g);
void generate_window(Generator *g);
void generate_load(Generator *g);
void generate_store(Generator *g);
void generate_atomic(Generator *g);
void generate_assert(Generator *g);
void generate_print(Generator *g);

/* The pattern that converts a float. */
const char *gen_float_conversion(Generator *g, Element from, Element to, const char *operand);
/* `parts` are the base, the shape, the strides and any offsets. */
void gen_define_window(Generator *g, const IrValue *window, IrValue *const *parts, uint32_t count,
                       bool has_nan);
/* The window moved by `times` the operands of `op`, which is an advance. */
Value gen_advanced_window(Generator *g, Value window, const IrOp *op, const char *times);
/* Ends the program unless `condition` holds everywhere. */
void gen_require(Generator *g, Value condition, uint32_t bits);

typedef struct {
    Value addresses, mask;
} AccessLanes;

AccessLanes gen_access_lanes(Generator *g);
bool gen_reads_tiles(const Generator *g, const IrOp *dot);

/* A `for` loop, whose iterations are numbered from 0. */
typedef struct {
    const IrOp *op;
    const char *iteration, *iterations;
    IrOpList prefetched;
    const char *fetch, **tiles;
    unsigned stages;
} ForLoop;

/* The op that moves a carried value by the same amount on each iteration, or NULL. */
const IrOp *gen_induction_step(const Generator *g, const IrOp *loop, uint32_t index);
/* Defines the counter and the values that slide, as they are on that iteration. */
void gen_define_iteration(Generator *g, const IrOp *loop, const char *iteration);
/* These go before the loop, at the start of its body and after it. */
void gen_start_prefetching(Generator *g, ForLoop *loop);
void gen_take_prefetched(Generator *g, const ForLoop *loop);
void gen_stop_prefetching(Generator *g, const ForLoop *loop);
Accesses gen_accesses_of(const Generator *g, const IrOp *op);
/* Ops that take `pack` neighbouring elements at once: makes their operands arrays that start with those. */
GpuLayout gen_pack_operands(Generator *g, uint32_t pack, Value *operands);
