/* The type rules that the op table names. */
#include "ir/verify_needs.h"

/* Values from nothing */

static void check_nothing(V v) { (void)v; }

static void check_constant(V v) {
    need(v, result(v)->kind == IR_BLOCK && !result(v)->pointee, "a type of numbers", result(v));
    if (v->op->literals.count != 1 && v->op->literals.count != result(v)->count)
        verify_throw(v, "has %u values for `%s`", v->op->literals.count, result(v)->name);
    EACH (literal, v->op->literals)
        if (literal->is_decimal)
            need_floats(v, result(v));
}

static void check_make_range(V v) {
    int64_t start = ir_integer(v->op, "start", INT64_MAX), end = ir_integer(v->op, "end", INT64_MIN);
    need(v, result(v)->kind == IR_BLOCK && result(v)->rank == 1 && result(v)->element == ELEMENT_I32,
         "a vector of i32", result(v));
    if (start < INT32_MIN || start > INT32_MAX || end > INT32_MAX || end != start + result(v)->count)
        verify_throw(v, "needs a `start` and an `end` that are %u apart", result(v)->count);
}

static void check_grid_query(V v) {
    need_choice(v, "axis", IR_GRID_AXES);
    need_type(v, result(v), scalar(v, ELEMENT_I32));
}

/* Work on each element */

static void check_integer(V v) {
    need_integers(v, result(v));
    need_uniform_operands(v, result(v));
}

static void check_floating(V v) {
    need_floats(v, result(v));
    need_uniform_operands(v, result(v));
}

static void check_cmpi(V v) {
    need_choice(v, "predicate", IR_INTEGER_PREDICATES);
    need_integers(v, operand(v, 0));
    need_uniform_operands(v, operand(v, 0));
}

static void check_cmpf(V v) {
    need_choice(v, "predicate", IR_FLOAT_PREDICATES);
    need_floats(v, operand(v, 0));
    need_uniform_operands(v, operand(v, 0));
}

static bool converts(IrOpcode code, Element from, Element to) {
    bool integers = element_is_integer(from) && element_is_integer(to);
    bool floats = element_is_float(from) && element_is_float(to);
    int growth = ELEMENTS[to].bits - ELEMENTS[from].bits;
    switch (code) {
    case IR_EXTSI:
    case IR_EXTUI: return integers && growth > 0;
    case IR_TRUNCI: return integers && growth < 0;
    case IR_EXTF: return floats && growth > 0;
    case IR_TRUNCF: return floats && growth < 0;
    case IR_FP_TO_FP: return floats;
    case IR_SITOFP:
    case IR_UITOFP: return element_is_integer(from) && element_is_float(to);
    case IR_FPTOSI:
    case IR_FPTOUI: return element_is_float(from) && element_is_integer(to);
    case IR_INT_TO_PTR: return from == ELEMENT_I64 && to == ELEMENT_POINTER;
    case IR_PTR_TO_INT: return from == ELEMENT_POINTER && to == ELEMENT_I64;
    default: return growth == 0;
    }
}

static void check_conversion(V v) {
    need_block(v, operand(v, 0));
    need_shape(v, result(v), operand(v, 0));
    if (!converts(v->op->code, operand(v, 0)->element, result(v)->element))
        verify_throw(v, "cannot convert `%s` to `%s`", operand(v, 0)->name, result(v)->name);
}

static void check_select(V v) {
    bool each = operand(v, 0)->rank && result(v)->kind == IR_BLOCK;
    need_type(v, operand(v, 0), each ? mask_for(v, result(v)) : scalar(v, ELEMENT_I1));
    need_type(v, operand(v, 1), result(v));
    need_type(v, operand(v, 2), result(v));
}

static void check_addptr(V v) {
    need_pointers(v, result(v));
    need_type(v, operand(v, 0), result(v));
    need_integers(v, operand(v, 1));
    need_shape(v, operand(v, 1), result(v));
}

static void check_external(V v) {
    if (!v->op->results.count)
        verify_throw(v, "needs a result");
    EACH (value, v->op->results)
        need_shape(v, (*value)->type, result(v));
    EACH (value, v->op->operands)
        need_shape(v, (*value)->type, result(v));
}

static uint32_t need_pack(V v, const char *name) {
    int64_t pack = ir_integer(v->op, name, 0);
    if (!is_power_of_two((uint64_t)pack) || pack > 64)
        verify_throw(v, "needs a `%s` that is a power of two up to 64", name);
    return (uint32_t)pack;
}

static void check_inline_asm(V v) {
    check_external(v);
    need_pack(v, "packed_element");
}

/* `values` are `repeats` scalars for each of `blocks`: side by side if `grouped`, else in rounds. */
static void need_elements_of(V v, IrValueList values, IrValueList blocks, uint32_t repeats, bool grouped) {
    if (values.count != blocks.count * repeats)
        verify_throw(v, "has %u values in its region where %u are expected", values.count,
                     blocks.count * repeats);
    for (uint32_t i = 0; i < values.count; i++)
        need_type(v, values.items[i]->type,
                  element_of(v, blocks.items[grouped ? i / repeats : i % blocks.count]->type));
}

static void check_map(V v) {
    check_external(v);
    uint32_t pack = need_pack(v, "pack");
    need(v, result(v)->count >= pack, "at least `pack` elements", result(v));
    need_elements_of(v, ir_body(v->op, 0)->arguments, v->op->operands, pack, true);
}

/* Shapes */

static void check_splat(V v) {
    need_same_elements(v);
    need(v, operand(v, 0)->rank == 0, "a scalar", operand(v, 0));
}

static void check_reshape(V v) {
    need_same_elements(v);
    if (operand(v, 0)->count != result(v)->count)
        verify_throw(v, "cannot turn %s into %s", shape(v, operand(v, 0)), shape(v, result(v)));
}

static void check_expand_dims(V v) {
    check_reshape(v);
    need_type(v, operand(v, 0), without_axis(v, result(v), need_axis(v, result(v)->rank)));
}

static void check_broadcast(V v) {
    need_same_elements(v);
    const IrType *from = operand(v, 0), *to = result(v);
    bool fits = from->rank == to->rank;
    for (uint32_t axis = 0; fits && axis < to->rank; axis++)
        fits = from->shape[axis] == 1 || from->shape[axis] == to->shape[axis];
    if (!fits)
        verify_throw(v, "cannot stretch %s to %s: only sides of 1 can grow", shape(v, from), shape(v, to));
}

static void check_trans(V v) {
    need_same_elements(v);
    const IrAttribute *order = ir_attribute(v->op, "order");
    const IrType *from = operand(v, 0), *to = result(v);
    bool fits = order && order->integers.count == from->rank && to->rank == from->rank;
    for (uint32_t axis = 0, seen = 0; fits && axis < to->rank; axis++) {
        int64_t source = order->integers.items[axis];
        fits = source >= 0 && source < from->rank && !(seen >> source & 1) &&
               from->shape[source] == to->shape[axis];
        seen |= fits ? 1U << source : 0;
    }
    if (!fits)
        verify_throw(v, "needs an `order` that turns %s into %s", shape(v, from), shape(v, to));
}

static void check_cat(V v) {
    need_same_elements(v);
    need_type(v, operand(v, 1), operand(v, 0));
    need(v, result(v)->count == 2 * operand(v, 0)->count, "a result twice as long", result(v));
}

static void need_pairs(V v, const IrType *pairs, const IrType *half) {
    need(v, pairs->rank && pairs->shape[pairs->rank - 1] == 2, "a last side of 2", pairs);
    need_type(v, half, without_axis(v, pairs, pairs->rank - 1));
}

static void check_join(V v) {
    check_cat(v);
    need_pairs(v, result(v), operand(v, 0));
}

static void check_split(V v) {
    need_same_elements(v);
    need_pairs(v, operand(v, 0), result(v));
}

static void check_gather(V v) {
    need_same_elements(v);
    need_integers(v, operand(v, 1));
    need_shape(v, result(v), operand(v, 1));
    uint32_t axis = need_axis(v, MIN(operand(v, 0)->rank, result(v)->rank));
    need_shape(v, without_axis(v, result(v), axis), without_axis(v, operand(v, 0), axis));
}

/* Work across elements */

static void need_matrices(V v, const IrType *left, const IrType *right) {
    const IrType *sum = result(v);
    need_block(v, left);
    need_block(v, right);
    need_block(v, sum);
    need_type(v, LAST(v->op->operands)->type, sum);
    if (sum->rank < 2 || left->rank != sum->rank || right->rank != sum->rank)
        verify_throw(v, "needs blocks of one rank, 2 or more, not %s, %s and %s", shape(v, left),
                     shape(v, right), shape(v, sum));
    for (uint32_t axis = 0; axis < sum->rank - 2; axis++)
        if (left->shape[axis] != sum->shape[axis] || right->shape[axis] != sum->shape[axis])
            verify_throw(
                v,
                "cannot multiply %s by %s into %s: the batch sizes differ, and a dot does not broadcast; "
                "stretch the smaller one with `tl.broadcast_to`",
                shape(v, left), shape(v, right), shape(v, sum));
}

static void need_product(V v, const IrType *left, const IrType *right, uint32_t rows, uint32_t columns,
                         bool depths_agree) {
    const IrType *sum = result(v);
    if (!depths_agree || sum->shape[sum->rank - 2] != rows || sum->shape[sum->rank - 1] != columns)
        verify_throw(v, "cannot multiply %s by %s into %s", shape(v, left), shape(v, right), shape(v, sum));
}

static void check_dot(V v) {
    const IrType *left = operand(v, 0), *right = operand(v, 1);
    need_matrices(v, left, right);
    uint32_t last = left->rank - 1;
    need_product(v, left, right, left->shape[last - 1], right->shape[last],
                 left->shape[last] == right->shape[last - 1]);
    if (ir_attribute(v->op, "inputPrecision"))
        need_choice(v, "inputPrecision", IR_DOT_PRECISIONS);
    void (*need_numbers)(V, const IrType *) =
        element_is_float(result(v)->element) ? need_floats : need_integers;
    need_numbers(v, result(v));
    need_numbers(v, left);
    need_numbers(v, right);
}

static void check_scaled_factor(V v, IrScaledFactor factor) {
    const IrType *values = factor.values->type;
    bool is_wide = factor.format == IR_MX_BF16 || factor.format == IR_MX_F16;
    need(v, ELEMENTS[values->element].bits == (is_wide ? 16 : 8), "elements as wide as their format", values);
    if (!factor.scales)
        return;
    const IrType *scales = factor.scales->type;
    need(v, scales->kind == IR_BLOCK && ELEMENTS[scales->element].bits == 8, "8-bit scales", scales);
    uint32_t batches =
        result(v)->count / result(v)->shape[values->rank - 1] / result(v)->shape[values->rank - 2];
    need(v,
         scales->rank == values->rank && scales->shape[scales->rank - 2] == factor.side &&
             scales->shape[scales->rank - 1] <= factor.depth &&
             scales->count / scales->shape[scales->rank - 1] / factor.side == batches,
         "a row of scales for each row or column", scales);
}

static void check_dot_scaled(V v) {
    const IrType *left = operand(v, 0), *right = operand(v, 1U + v->op->scaled[0]);
    need_matrices(v, left, right);
    need_floats(v, result(v));
    need_choice(v, "lhs", IR_SCALED_FORMATS);
    need_choice(v, "rhs", IR_SCALED_FORMATS);
    IrScaledFactor a = ir_scaled_factor(v->op, 0), b = ir_scaled_factor(v->op, 1);
    need_product(v, left, right, a.side, b.side, a.depth == b.depth);
    check_scaled_factor(v, a);
    check_scaled_factor(v, b);
}

static void check_histogram(V v) {
    need_integers(v, operand(v, 0));
    need_integers(v, result(v));
    if (v->op->operands.count > 1)
        need_type(v, operand(v, 1), mask_for(v, operand(v, 0)));
}

static void check_reduce(V v) {
    uint32_t axis = need_axis(v, operand(v, 0)->rank);
    need_operands(v, v->op->results.count);
    for (uint32_t i = 0; i < v->op->operands.count; i++) {
        need_shape(v, operand(v, i), operand(v, 0));
        need_type(v, v->op->results.items[i]->type,
                  v->op->code == IR_SCAN ? operand(v, i) : without_axis(v, operand(v, i), axis));
    }
    need_elements_of(v, ir_body(v->op, 0)->arguments, v->op->operands, 2, false);
}

/* Memory */

/* The block that the first operand loads or stores. */
static const IrType *accessed(V v) {
    const IrType *pointer = operand(v, 0);
    if (pointer->kind == IR_BLOCK_POINTER)
        return shaped_like(v, pointer, pointer);
    need_pointers(v, pointer);
    return shaped_like(v, pointer, pointer->pointee);
}

static void need_optional_mask(V v, uint32_t index) {
    if (index >= v->op->operands.count)
        return;
    need_pointers(v, operand(v, 0));
    need_type(v, operand(v, index), mask_for(v, operand(v, 0)));
}

static void check_boundary_axes(V v) {
    const IrAttribute *axes = ir_attribute(v->op, "boundaryCheck");
    if (axes)
        EACH (axis, axes->integers)
            if (*axis < 0 || *axis >= operand(v, 0)->rank)
                verify_throw(v, "checks the boundary of axis %lld, which it does not have", (long long)*axis);
}

static void check_load(V v) {
    need_type(v, result(v), accessed(v));
    need_optional_mask(v, 1);
    if (v->op->operands.count > 2)
        need_type(v, operand(v, 2), result(v));
    check_boundary_axes(v);
}

static void check_store(V v) {
    need_type(v, operand(v, 1), accessed(v));
    need_optional_mask(v, 2);
    check_boundary_axes(v);
}

static void need_atomic_operands(V v, uint32_t count) {
    need_pointers(v, operand(v, 0));
    need_type(v, result(v), accessed(v));
    for (uint32_t i = 1; i <= count; i++)
        need_type(v, operand(v, i), result(v));
}

static void check_atomic_rmw(V v) {
    int kind = need_choice(v, "kind", IR_ATOMIC_KINDS);
    need_atomic_operands(v, 1);
    need_optional_mask(v, 2);
    const Element element = result(v)->element;
    const bool joins_bits = kind <= IR_ATOMIC_XOR && (element == ELEMENT_F32 || element == ELEMENT_F64);
    if (kind == IR_ATOMIC_FADD)
        need_floats(v, result(v));
    else if (kind != IR_ATOMIC_EXCHANGE && !joins_bits)
        need_integers(v, result(v));
}

static void check_atomic_cas(V v) { need_atomic_operands(v, 2); }

static void check_make_window(V v) {
    bool is_descriptor = v->op->code == IR_MAKE_DESCRIPTOR;
    need(v, result(v)->kind == (is_descriptor ? IR_DESCRIPTOR : IR_BLOCK_POINTER), "a block", result(v));
    need_pointers(v, operand(v, 0));
    need(v, operand(v, 0)->rank == 0, "a single pointer", operand(v, 0));
    need_operands(v, 1 + result(v)->rank * (is_descriptor ? 2 : 3));
    need_scalar_integers(v, 1, v->op->operands.count - 1);
}

static void check_advance(V v) {
    need(v, result(v)->kind == IR_BLOCK_POINTER, "a block pointer", result(v));
    need_type(v, operand(v, 0), result(v));
    need_operands(v, 1 + result(v)->rank);
    need_scalar_integers(v, 1, result(v)->rank);
}

/* The block that a descriptor op loads or stores. */
static const IrType *descriptor_block(V v) {
    need(v, operand(v, 0)->kind == IR_DESCRIPTOR, "a descriptor", operand(v, 0));
    const IrType *block = v->op->results.count ? result(v) : LAST(v->op->operands)->type;
    need_type(v, block, shaped_like(v, block, operand(v, 0)));
    return block;
}

static void check_descriptor_access(V v) {
    const IrType *block = descriptor_block(v);
    need_operands(v, operand(v, 0)->rank + (v->op->results.count ? 1 : 2));
    need_scalar_integers(v, 1, operand(v, 0)->rank);
    need(v, block->count == operand(v, 0)->count, "a block of the descriptor's size", block);
    if (v->op->code != IR_DESCRIPTOR_REDUCE)
        return;
    if (need_choice(v, "kind", IR_ATOMIC_KINDS) <= IR_ATOMIC_XOR)
        need_integers(v, block);
}

static void check_descriptor_rows(V v) {
    const IrType *block = descriptor_block(v), *descriptor = operand(v, 0), *rows = operand(v, 1);
    need(v, descriptor->rank == 2 && descriptor->shape[0] == 1, "a descriptor of one row", descriptor);
    need_integers(v, rows);
    need_scalar_integers(v, 2, 1);
    need(v, block->rank == 2 && block->shape[0] == rows->count && block->shape[1] == descriptor->shape[1],
         "a block with one row for each offset", block);
}

/* Other effects */

static void check_condition(V v) { need_type(v, operand(v, 0), mask_for(v, operand(v, 0))); }

static void check_print(V v) {
    EACH (value, v->op->operands)
        need_block(v, (*value)->type);
}

/* Control flow */

static void check_call(V v) {
    const char *name = ir_text(v->op, "callee");
    const IrFunction *callee = table_find(&v->module->functions_by_name, name, strlen(name));
    if (!callee)
        verify_throw(v, "names `%s`, which is not defined", name);
    need_like(v, v->op->operands, 0, ir_entry(&callee->body)->arguments, 0);
    need_types(v, v->op->results, callee->results);
}

static void check_for_loop(V v) {
    need_scalar_integers(v, 0, 3);
    IrValueList arguments = ir_body(v->op, 0)->arguments;
    for (uint32_t i = 0; i < 3; i++)
        need_type(v, operand(v, i), arguments.items[0]->type);
    need_like(v, v->op->operands, 3, v->op->results, 0);
}

static void check_while_loop(V v) {
    need_like(v, v->op->operands, 0, ir_body(v->op, 0)->arguments, 0);
    need_like(v, ir_body(v->op, 1)->arguments, 0, v->op->results, 0);
}

static void check_execute_region(V v) {
    EACH (region, v->op->regions)
        need_like(v, ir_entry(*region)->arguments, 0, (IrValueList){0}, 0);
}

static void check_if_else(V v) {
    need_type(v, operand(v, 0), scalar(v, ELEMENT_I1));
    check_execute_region(v);
}

static IrOpcode terminator_of(const IrRegion *region) {
    switch (region->owner ? region->owner->code : IR_CALL) {
    case IR_CALL: return IR_RETURN;
    case IR_REDUCE: return IR_REDUCE_RETURN;
    case IR_SCAN: return IR_SCAN_RETURN;
    case IR_MAP: return IR_MAP_RETURN;
    case IR_WHILE: return region == region->owner->regions.items[0] ? IR_CONDITION : IR_YIELD;
    default: return IR_YIELD;
    }
}

static void check_region_end(V v) {
    const IrOp *op = v->op, *owner = v->block->region->owner;
    if (op->code != terminator_of(v->block->region))
        verify_throw(v, "cannot end this region: it needs `%s`",
                     IR_OPS[terminator_of(v->block->region)].name);
    if (!owner) {
        need_types(v, op->operands, v->function->results);
    } else if (ir_has_trait(owner, IR_COMBINES)) {
        uint32_t pack = owner->code == IR_MAP ? (uint32_t)ir_integer(owner, "pack", 1) : 1;
        need_elements_of(v, op->operands, owner->results, pack, true);
    } else if (op->code == IR_CONDITION) {
        need_type(v, operand(v, 0), scalar(v, ELEMENT_I1));
        need_like(v, op->operands, 1, owner->results, 0);
    } else {
        need_like(v, op->operands, 0, owner->code == IR_WHILE ? owner->operands : owner->results, 0);
    }
}

static void check_branch(V v) {
    if (v->op->code == IR_COND_BR)
        need_type(v, operand(v, 0), scalar(v, ELEMENT_I1));
    EACH (successor, v->op->successors) {
        IrValueList passed = v->op->operands;
        passed.count = successor->first_operand + successor->operand_count;
        need_like(v, passed, successor->first_operand, successor->block->arguments, 0);
    }
}

void verify_types(const Verifier *verifier) {
    static void (*const rules[IR_OPCODE_COUNT])(V) = {
#define OP(code, name, syntax, operands, results, family, traits, rule) check_##rule,
#include "ir/ops.def"
    };
    rules[verifier->op->code](verifier);
}
