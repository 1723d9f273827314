/* The lowering of each family of ops. Each works on the planner's current op and binds its results. */
#pragma once

#include "interp/plan/planner.h"

/* Returns the result of an elementwise op, without binding it. */
typedef Term DenseLowering(Planner *p);

/* arithmetic.c */
/* NULL if there is none. */
DenseLowering *plan_elementwise_lowering(IrOpcode code);
/* Brings a lane's result back into the range of a narrow type. */
Term term_normalize(Planner *p, Term term, Element element);
Term term_as_unsigned(Planner *p, Term term, Element element);
Term term_select_lanes(Planner *p, Term condition, Term yes, Term no);
Term term_multiply_add(Planner *p, Term a, Term b, Term c, Element element);
Term term_compare_integers(Planner *p, IrIntegerPredicate predicate, Term a, Term b);
Term term_compare_floats(Planner *p, unsigned outcomes, Term a, Term b);
/* The one loop that is all of a binary op on `element`, or LOOP_COUNT. */
LoopId plan_single_loop(IrOpcode code, Element element);

/* The loop of `a`'s width, given its 32-bit twin. */
static inline Term unary(Planner *p, LoopId loop32, Term a) {
    return term_apply1(p, loop_for_width(loop32, bytes_of(p, a)), a);
}
static inline Term binary(Planner *p, LoopId loop32, Term a, Term b) {
    return term_apply2(p, loop_for_width(loop32, bytes_of(p, a)), a, b);
}
static inline Term with_constant(Planner *p, LoopId loop32, Term a, int64_t lane) {
    return binary(p, loop32, a, term_constant(p, bytes_of(p, a), lane));
}

/* convert.c */
DenseLowering lower_integer_conversion, lower_float_conversion, lower_integer_to_float,
    lower_float_to_integer, lower_bitcast;
/* Inductor widens whatever it loads, even if it only stores it again. */
bool plan_undoes_widening(const Planner *p, const IrOp *op);
Term term_convert_integer(Planner *p, Term term, Element from, Element to, bool is_signed);
Term term_convert_float(Planner *p, Term term, Element from, Element to, bool toward_zero);
Term term_integer_to_float(Planner *p, Term term, Element from, Element to, bool is_signed);
Term term_float_to_integer(Planner *p, Term term, Element to, bool is_signed);
Term term_reinterpret(Planner *p, Term term, Element from, Element to);
/* To nearest, ties away from zero. */
Term term_round_to_tf32(Planner *p, Term term);

/* shapes.c */
void lower_shape(Planner *p);

/* Bit k of the result's index is bit `sources[k]` of `term`'s, or none if that is -1. The bits of `term` that
 * nothing names are taken from `fixed`. */
typedef struct {
    unsigned count;
    int8_t sources[MAX_INDEX_BITS];
    uint32_t fixed;
} BitOrder;
Term term_reorder_bits(Planner *p, Term term, const BitOrder *order);
/* The elements whose index has `value` in the bits `where`, which the result then does not depend on. */
Term term_slice_bits(Planner *p, Term term, VaryingBits where, uint32_t value);
/* `low` where index bit `bit` is clear and `high` where it is set. */
Term term_join_on_bit(Planner *p, Term low, Term high, VaryingBits bit);
/* Renumbers an index so that the bits `where`, on which `term` does not depend, come or go. */
Term term_without_bits(Term term, VaryingBits where);
Term term_with_bits(Term term, VaryingBits where);

/* gather.c */
void lower_gather(Planner *p);
void lower_histogram(Planner *p);

/* combine.c */
void lower_reduce(Planner *p);
void lower_scan(Planner *p);
void lower_map(Planner *p);
/* For ops that take `pack` neighbouring elements at a time: `pack` terms for each operand or result in turn.
 */
Term *plan_unpack_terms(Planner *p, uint32_t pack);
void plan_bind_packed_results(Planner *p, Term *parts, uint32_t pack);

/* dot.c */
void lower_dot(Planner *p);
void lower_dot_scaled(Planner *p);

/* load_store.c and atomic.c: through pointers, block pointers and descriptors */
void lower_load(Planner *p);
void lower_store(Planner *p);
void lower_atomic(Planner *p);

/* window.c */
void lower_make_window(Planner *p);
void lower_advance(Planner *p);
void window_bind_argument(Planner *p, uint32_t index);

/* control.c */
void lower_control(Planner *p);
void lower_kernel_body(Planner *p, const IrRegion *body);
/* Lowers a region of scalar code that may branch; `results` gets what it returns. */
void lower_scalar_region(Planner *p, const IrRegion *region, Term *results, uint32_t count);
/* Repeats what comes between the two with a counter from 0 to `count` - 1. */
typedef struct CountedLoop CountedLoop;
CountedLoop *plan_begin_counted_loop(Planner *p, uint32_t count, Term *counter);
void plan_end_counted_loop(Planner *p, CountedLoop *loop);

/* effects.c */
void lower_assert(Planner *p);
void lower_print(Planner *p);

/* print_array.c. The Python package starts the prefix of Python's own `print` so. */
#define PRINT_AS_ARRAY "tilesim: write:"
bool frame_print_as_array(Frame *frame, const Instruction *instruction);

/* extern.c */
void lower_extern(Planner *p);
/* `name` is a function of libdevice, without its prefix. */
Term term_call_libdevice(Planner *p, const char *name, const Term *operands);

/* ptx/ */
void lower_inline_asm(Planner *p);
