/* Loads, stores and atomics, through pointers and through windows. */
#include "gpu/generator.h"

Accesses gen_accesses_of(const Generator *g, const IrOp *op) {
    Accesses all = {0};
    if (ir_has_trait(op, IR_READS | IR_WRITES)) {
        const bool is_atomic = op->code == IR_ATOMIC_RMW || op->code == IR_ATOMIC_CAS;
        const bool orders_all = is_atomic && !same_text(ir_text(op, "sem"), "relaxed");
        const uint64_t buffers = orders_all ? UINT64_MAX : g->analysis.of[ir_operand(op, 0)->id].buffers;
        *(ir_has_trait(op, IR_WRITES) ? &all.writes : &all.reads) = buffers;
    }
    EACH (region, op->regions) {
        EACH (block, (*region)->blocks) {
            EACH (inner, (*block)->ops)
                all = either(all, gen_accesses_of(g, *inner));
        }
    }
    return all;
}

/* Emits a barrier if other threads may have touched the same memory since the last one. */
static void order_after_others(Generator *g, Accesses accesses) {
    const uint64_t conflicts =
        (accesses.writes & g->pending.reads) | ((accesses.reads | accesses.writes) & g->pending.writes);
    if (conflicts && !g->is_per_thread)
        gen_barrier(g);
    g->pending = either(g->pending, accesses);
}

/* Windows */

void gen_define_window(Generator *g, const IrValue *window, IrValue *const *parts, uint32_t count,
                       bool has_nan) {
    const uint32_t rank = window->type->rank;
    const char *name = gen_new_name(g, window->variable), *fields = "";
    for (uint32_t first = 1; first < count; first += rank) {
        const char *numbers = "";
        for (uint32_t axis = 0; axis < rank; axis++)
            numbers = gen_join(g, numbers, ", ", FORMAT(g, "sx(%s)", value_of(g, parts[first + axis]).name));
        fields = FORMAT(g, "%s, {%s}", fields, numbers);
    }
    gen_line(g, "const Window<%u> %s = {%s, %s%s};", rank, name, value_of(g, parts[0]).name,
             has_nan ? "true" : "false", fields);
    define(g, window, scalar(window->type->element, name));
}

Value gen_advanced_window(Generator *g, Value window, const IrOp *op, const char *times) {
    const char *name = gen_new_name(g, ir_result(op)->variable);
    gen_line(g, "auto %s = %s;", name, window.name);
    for (uint32_t axis = 0; axis + 1 < op->operands.count; axis++)
        gen_line(g, "%s.offsets[%u] += i64(sx(%s)) * %s;", name, axis,
                 value_of(g, ir_operand(op, axis + 1)).name, times);
    return scalar(window.element, name);
}

void generate_window(Generator *g) {
    const IrOp *op = g->op;
    if (op->code == IR_ADVANCE)
        define(g, ir_result(op), gen_advanced_window(g, operand(g, 0), op, "1"));
    else
        gen_define_window(g, ir_result(op), op->operands.items, op->operands.count, gpu_pads_with_nan(op));
}

static bool is_checked(const IrOp *op, uint32_t axis) {
    const IrAttribute *axes = ir_attribute(op, "boundaryCheck");
    for (uint32_t i = 0; axes && i < axes->integers.count; i++)
        if (axes->integers.items[i] == axis)
            return true;
    return ir_operand(op, 0)->type->kind == IR_DESCRIPTOR;
}

static Value coordinate(Generator *g, const IrType *shape, uint32_t axis, bool has_rows) {
    const unsigned first = layout_first_bit_of_axis(shape, axis);
    if (has_rows && axis == 0)
        return COMPUTE(g, "row", ELEMENT_I64, "sx($0)",
                       gen_view(operand(g, 1), layout_bits_inserted(0, first)));
    const char *offset = ir_operand(g->op, 0)->type->kind == IR_DESCRIPTOR
                             ? FORMAT(g, "u64(sx(%s))", operand(g, 1 + axis).name)
                             : FORMAT(g, "u64(%s.offsets[%u])", operand(g, 0).name, axis);
    return COMPUTE(g, "coordinate", ELEMENT_I64, FORMAT(g, "%s + $0", offset),
                   gen_view(gen_index_formula(shape->shape[axis] - 1), layout_bits_inserted(0, first)));
}

static AccessLanes reach_of_window(Generator *g) {
    const bool has_rows = g->op->code == IR_DESCRIPTOR_GATHER || g->op->code == IR_DESCRIPTOR_SCATTER;
    const IrType *shape = has_rows ? gpu_accessed_type(g->op) : ir_operand(g->op, 0)->type;
    const char *window = operand(g, 0).name;
    AccessLanes reach = {scalar(ELEMENT_POINTER, FORMAT(g, "%s.base", window)), scalar(ELEMENT_I1, "true")};
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        const Value along = coordinate(g, shape, axis, has_rows);
        reach.addresses =
            COMPUTE(g, "addresses", ELEMENT_POINTER,
                    FORMAT(g, "$0 + $1 * %s.strides[%u] * %u", window, axis, ELEMENTS[shape->element].bytes),
                    reach.addresses, along);
        if (is_checked(g->op, axis))
            reach.mask =
                COMPUTE(g, "inside", ELEMENT_I1, FORMAT(g, "$0 & is_below($1, %s.shape[%u])", window, axis),
                        reach.mask, along);
    }
    return reach;
}

AccessLanes gen_access_lanes(Generator *g) {
    if (ir_operand(g->op, 0)->type->kind != IR_BLOCK)
        return reach_of_window(g);
    const IrValue *mask = gpu_access_mask(g->op);
    return (AccessLanes){operand(g, 0), mask ? value_of(g, mask) : scalar(ELEMENT_I1, "true")};
}

/* Vectors */

/* The layout that makes the op's accesses coalesce. */
static GpuLayout access_spread(const Generator *g, const IrOp *op, unsigned vector_bits) {
    return layout_coalesced(all_bits(gpu_accessed_type(op)), axis_info_of_access(&g->analysis, op).run_first,
                            vector_bits, g->thread_bits);
}

/* The index bits of the widest vector that each thread can move. */
static uint32_t vector_in(const Generator *g, GpuLayout layout) {
    const AxisInfo info = axis_info_of_access(&g->analysis, g->op);
    unsigned bits = 0;
    while (!g->target.is_plain && bits < info.zeros && is_register(layout.place[info.run_first + bits]))
        bits++;
    return bit_range(info.run_first, bits);
}

/* Whether each warp would move whole sectors of memory, or half ones for 16-bit elements. */
static bool coalesces(const Generator *g, GpuLayout layout) {
    enum { SECTOR_BITS = 3 };
    const AxisInfo info = axis_info_of_access(&g->analysis, g->op);
    const uint32_t sector = bit_range(info.run_first, MIN(info.run_bits, SECTOR_BITS));
    const uint32_t nearby = layout_bits_placed_in(layout, THREAD, WARP) |
                            layout_bits_placed_in(layout, REGISTER, REGISTER + SECTOR_BITS);
    return !(sector & ~nearby);
}

/* The layout of a held operand, if it is a good one. */
static GpuLayout spread_for(Generator *g, Value preferred) {
    const GpuLayout own = access_spread(g, g->op, g->vector_bits);
    const bool can_stay = is_held(preferred) &&
                          layout_placed_bits(preferred.layout) == layout_placed_bits(own) &&
                          coalesces(g, preferred.layout);
    return can_stay ? layout_of(preferred.layout, ~0U) : own;
}

static AccessLanes serve_reach(Generator *g, AccessLanes reach, GpuLayout layout) {
    reach.addresses = gen_convert_layout(g, reach.addresses, layout);
    reach.mask = gen_convert_layout(g, reach.mask, layout);
    return reach;
}

static Value fallback_of_load(Generator *g, Element element) {
    const IrOp *op = g->op;
    if (op->code == IR_LOAD && op->operands.count > 2)
        return operand(g, 2);
    if (!element_is_float(element) || (op->code == IR_LOAD && !gpu_pads_with_nan(op)))
        return gen_zero(g, element);
    const char *nan = gen_float_conversion(g, ELEMENT_F32, element, "not_a_number()");
    return scalar(element, op->code == IR_LOAD ? nan
                                               : FORMAT(g, "choose(%s.pads_with_nan, %s, %s)",
                                                        operand(g, 0).name, nan, gen_zero(g, element).name));
}

void generate_load(Generator *g) {
    const IrValue *result = ir_result(g->op);
    if (value_of(g, result).form == TILE)
        return;
    const Element element = result->type->element;
    const bool is_volatile = ir_integer(g->op, "isVolatile", false);
    AccessLanes reach = gen_access_lanes(g);
    GpuLayout layout = gen_preferred(g, result, spread_for(g, reach.addresses));
    const uint32_t vector = is_volatile ? 0 : vector_in(g, layout), width = 1U << count_bits(vector);
    layout = layout_with_low_registers(layout, vector);
    reach = serve_reach(g, reach, layout);
    Value loaded = gen_copy_of(g, result->variable, fallback_of_load(g, element), layout);
    order_after_others(g, gen_accesses_of(g, g->op));
    gen_line(g, "%s%s(%s, %s%s, %s);", gen_each(g, layout, width),
             width > 1     ? FORMAT(g, "load<%u>", width)
             : is_volatile ? "load_volatile"
                           : "load",
             width > 1 ? loaded.name : gen_at(g, loaded, layout), width > 1 ? "i, " : "",
             gen_at(g, reach.addresses, layout), gen_at(g, reach.mask, layout));
    /* Memory that is changing could give the threads different copies, and send them different ways. */
    if ((is_volatile || (g->is_waiting && !layout_placed_bits(layout))) && *gen_is_owner(g, layout))
        loaded = gen_convert_through_shared(g, loaded, layout, gen_is_owner(g, layout));
    define(g, result, gen_as_anchor(loaded, result));
}

void generate_store(Generator *g) {
    Value data = value_of(g, g->op->code == IR_STORE ? ir_operand(g->op, 1) : LAST(g->op->operands));
    AccessLanes reach = gen_access_lanes(g);
    GpuLayout layout = spread_for(g, is_held(data) ? data : reach.addresses);
    const uint32_t vector = vector_in(g, layout), width = 1U << count_bits(vector);
    layout = layout_with_low_registers(layout, vector);
    reach = serve_reach(g, reach, layout);
    data = width > 1 ? gen_copy_of(g, "stored", data, layout) : gen_convert_layout(g, data, layout);
    order_after_others(g, gen_accesses_of(g, g->op));
    gen_line(g, "%s%s(%s, %s%s, %s);", gen_each(g, layout, width),
             width > 1 ? FORMAT(g, "store<%u>", width) : "store",
             width > 1 ? data.name : gen_at(g, data, layout), width > 1 ? "i, " : "",
             gen_at(g, reach.addresses, layout),
             gen_join(g, gen_is_owner(g, layout), " && ", gen_at(g, reach.mask, layout)));
}

/* Atomics */

static const char *atomic_function(const IrOp *op, Element element) {
    static const char *const names[] = {"and", "or",  "xor",  "add",  "add",
                                        "max", "min", "umax", "umin", "exchange"};
    if (op->code == IR_ATOMIC_CAS)
        return "compare_exchange";
    const int kind = ir_choice(op, "kind", IR_ATOMIC_KINDS);
    const bool is_maximum = kind == IR_ATOMIC_MAX || kind == IR_ATOMIC_UMAX;
    if (kind < IR_ATOMIC_MAX || kind == IR_ATOMIC_EXCHANGE)
        return names[kind];
    /* A descriptor's reduction takes its meaning from the type. */
    if (element_is_float(element))
        return is_maximum ? "fmax" : "fmin";
    return ir_operand(op, 0)->type->is_unsigned ? (is_maximum ? "umax" : "umin") : names[kind];
}

void generate_atomic(Generator *g) {
    const IrOp *op = g->op;
    const char *order = ir_text(op, "sem");
    const bool acquires = starts_with(order, "acq"),
               releases = strstr(order, "rel") && !same_text(order, "relaxed");
    const bool is_used = op->results.count && g->analysis.uses[ir_result(op)->id];
    Value data = value_of(g, op->code == IR_ATOMIC_RMW ? ir_operand(op, 1) : LAST(op->operands));
    AccessLanes reach = gen_access_lanes(g);
    const GpuLayout layout = access_spread(g, op, 0);
    reach = serve_reach(g, reach, layout);
    data = gen_convert_layout(g, data, layout);
    const char *arguments = gen_at(g, reach.addresses, layout), *owner = gen_is_owner(g, layout);
    if (op->code == IR_ATOMIC_CAS)
        arguments =
            gen_join(g, arguments, ", ", gen_at(g, gen_convert_layout(g, operand(g, 1), layout), layout));
    const Value old =
        gen_copy_of(g, is_used ? ir_result(op)->variable : "unused", gen_zero(g, data.element), layout);
    order_after_others(g, gen_accesses_of(g, op));
    gen_line(g, "if (%s) {", *owner ? owner : "true");
    if (releases)
        gen_line(g, "__threadfence();");
    gen_line(g, "%sif (%s) %s = atomic_%s(%s, %s);", gen_each(g, layout, 1), gen_at(g, reach.mask, layout),
             gen_at(g, old, layout), atomic_function(op, data.element), arguments, gen_at(g, data, layout));
    if (acquires)
        gen_line(g, "__threadfence();");
    gen_line(g, "}");
    if (is_used)
        define(g, ir_result(op), *owner ? gen_convert_through_shared(g, old, layout, owner) : old);
}
