/* Loads, stores and atomics, through pointers and through windows. */
#include "gpu/generator.h"

Accesses accesses_of(const Generator *g, const IrOp *op) {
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
                all = either(all, accesses_of(g, *inner));
        }
    }
    return all;
}

/* Emits a barrier if other threads may have touched the same memory since the last one. */
static void order_after_others(Generator *g, Accesses accesses) {
    const uint64_t conflicts =
        (accesses.writes & g->pending.reads) | ((accesses.reads | accesses.writes) & g->pending.writes);
    if (conflicts && !g->is_per_thread)
        barrier(g);
    g->pending = either(g->pending, accesses);
}

/* Windows */

void define_window(Generator *g, const IrValue *window, IrValue *const *parts, uint32_t count, bool has_nan) {
    const uint32_t rank = window->type->rank;
    const char *name = new_name(g, window->variable), *fields = "";
    for (uint32_t first = 1; first < count; first += rank) {
        const char *numbers = "";
        for (uint32_t axis = 0; axis < rank; axis++)
            numbers = join(g, numbers, ", ", FORMAT(g, "sx(%s)", value_of(g, parts[first + axis]).name));
        fields = FORMAT(g, "%s, {%s}", fields, numbers);
    }
    put_line(g, "const Window<%u> %s = {%s, %s%s};", rank, name, value_of(g, parts[0]).name,
             has_nan ? "true" : "false", fields);
    define(g, window, scalar(window->type->element, name));
}

Value advanced_window(Generator *g, Value window, const IrOp *op, const char *times) {
    const char *name = new_name(g, ir_result(op)->variable);
    put_line(g, "auto %s = %s;", name, window.name);
    for (uint32_t axis = 0; axis + 1 < op->operands.count; axis++)
        put_line(g, "%s.offsets[%u] += i64(sx(%s)) * %s;", name, axis,
                 value_of(g, ir_operand(op, axis + 1)).name, times);
    return scalar(window.element, name);
}

void generate_window(Generator *g) {
    const IrOp *op = g->op;
    if (op->code == IR_ADVANCE)
        define(g, ir_result(op), advanced_window(g, operand(g, 0), op, "1"));
    else
        define_window(g, ir_result(op), op->operands.items, op->operands.count, pads_with_nan(op));
}

static bool is_checked(const IrOp *op, uint32_t axis) {
    const IrAttribute *axes = ir_attribute(op, "boundaryCheck");
    for (uint32_t i = 0; axes && i < axes->integers.count; i++)
        if (axes->integers.items[i] == axis)
            return true;
    return ir_operand(op, 0)->type->kind == IR_DESCRIPTOR;
}

static Value coordinate(Generator *g, const IrType *shape, uint32_t axis, bool has_rows) {
    const unsigned first = first_bit_of_axis(shape, axis);
    if (has_rows && axis == 0)
        return COMPUTE(g, "row", ELEMENT_I64, "sx($0)", view(operand(g, 1), bits_inserted(0, first)));
    const char *offset = ir_operand(g->op, 0)->type->kind == IR_DESCRIPTOR
                             ? FORMAT(g, "u64(sx(%s))", operand(g, 1 + axis).name)
                             : FORMAT(g, "u64(%s.offsets[%u])", operand(g, 0).name, axis);
    return COMPUTE(g, "coordinate", ELEMENT_I64, FORMAT(g, "%s + $0", offset),
                   view(index_formula(shape->shape[axis] - 1), bits_inserted(0, first)));
}

static Reach reach_of_window(Generator *g) {
    const bool has_rows = g->op->code == IR_DESCRIPTOR_GATHER || g->op->code == IR_DESCRIPTOR_SCATTER;
    const IrType *shape = has_rows ? accessed_type(g->op) : ir_operand(g->op, 0)->type;
    const char *window = operand(g, 0).name;
    Reach reach = {scalar(ELEMENT_POINTER, FORMAT(g, "%s.base", window)), scalar(ELEMENT_I1, "true")};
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

Reach reach_of(Generator *g) {
    if (ir_operand(g->op, 0)->type->kind != IR_BLOCK)
        return reach_of_window(g);
    const IrValue *mask = access_mask(g->op);
    return (Reach){operand(g, 0), mask ? value_of(g, mask) : scalar(ELEMENT_I1, "true")};
}

/* Vectors */

/* The spread that makes the op's accesses coalesce. */
static Spread access_spread(const Generator *g, const IrOp *op, unsigned vector_bits) {
    return spread_coalesced(all_bits(accessed_type(op)), access_facts(&g->analysis, op).run_first,
                            vector_bits, g->thread_bits);
}

/* The index bits of the widest vector that each thread can move. */
static uint32_t vector_in(const Generator *g, Spread spread) {
    const Facts facts = access_facts(&g->analysis, g->op);
    unsigned bits = 0;
    while (!g->target.is_plain && bits < facts.zeros && is_register(spread.place[facts.run_first + bits]))
        bits++;
    return bit_range(facts.run_first, bits);
}

/* Whether each warp would move whole sectors of memory, or half ones for 16-bit elements. */
static bool coalesces(const Generator *g, Spread spread) {
    enum { SECTOR_BITS = 3 };
    const Facts facts = access_facts(&g->analysis, g->op);
    const uint32_t sector = bit_range(facts.run_first, MIN(facts.run_bits, SECTOR_BITS));
    const uint32_t nearby =
        bits_placed_in(spread, THREAD, WARP) | bits_placed_in(spread, REGISTER, REGISTER + SECTOR_BITS);
    return !(sector & ~nearby);
}

/* The spread of a held operand, if it is a good one. */
static Spread spread_for(Generator *g, Value preferred) {
    const Spread own = access_spread(g, g->op, g->vector_bits);
    const bool can_stay = is_held(preferred) && placed_bits(preferred.spread) == placed_bits(own) &&
                          coalesces(g, preferred.spread);
    return can_stay ? spread_of(preferred.spread, ~0U) : own;
}

static Reach serve_reach(Generator *g, Reach reach, Spread spread) {
    reach.addresses = serve(g, reach.addresses, spread);
    reach.mask = serve(g, reach.mask, spread);
    return reach;
}

static Value fallback_of_load(Generator *g, Element element) {
    const IrOp *op = g->op;
    if (op->code == IR_LOAD && op->operands.count > 2)
        return operand(g, 2);
    if (!element_is_float(element) || (op->code == IR_LOAD && !pads_with_nan(op)))
        return zero(g, element);
    const char *nan = float_conversion(g, ELEMENT_F32, element, "not_a_number()");
    return scalar(element, op->code == IR_LOAD ? nan
                                               : FORMAT(g, "choose(%s.pads_with_nan, %s, %s)",
                                                        operand(g, 0).name, nan, zero(g, element).name));
}

void generate_load(Generator *g) {
    const IrValue *result = ir_result(g->op);
    if (value_of(g, result).form == TILE)
        return;
    const Element element = result->type->element;
    const bool is_volatile = ir_integer(g->op, "isVolatile", false);
    Reach reach = reach_of(g);
    Spread spread = wished(g, result, spread_for(g, reach.addresses));
    const uint32_t vector = is_volatile ? 0 : vector_in(g, spread), width = 1U << count_bits(vector);
    spread = with_low_registers(spread, vector);
    reach = serve_reach(g, reach, spread);
    Value loaded = copy_of(g, result->variable, fallback_of_load(g, element), spread);
    order_after_others(g, accesses_of(g, g->op));
    put_line(g, "%s%s(%s, %s%s, %s);", each(g, spread, width),
             width > 1     ? FORMAT(g, "load<%u>", width)
             : is_volatile ? "load_volatile"
                           : "load",
             width > 1 ? loaded.name : at(g, loaded, spread), width > 1 ? "i, " : "",
             at(g, reach.addresses, spread), at(g, reach.mask, spread));
    /* Memory that is changing could give the threads different copies, and send them different ways. */
    if ((is_volatile || (g->is_waiting && !placed_bits(spread))) && *is_owner(g, spread))
        loaded = exchange(g, loaded, spread, is_owner(g, spread));
    define(g, result, as_leader(loaded, result));
}

void generate_store(Generator *g) {
    Value data = value_of(g, g->op->code == IR_STORE ? ir_operand(g->op, 1) : LAST(g->op->operands));
    Reach reach = reach_of(g);
    Spread spread = spread_for(g, is_held(data) ? data : reach.addresses);
    const uint32_t vector = vector_in(g, spread), width = 1U << count_bits(vector);
    spread = with_low_registers(spread, vector);
    reach = serve_reach(g, reach, spread);
    data = width > 1 ? copy_of(g, "stored", data, spread) : serve(g, data, spread);
    order_after_others(g, accesses_of(g, g->op));
    put_line(g, "%s%s(%s, %s%s, %s);", each(g, spread, width),
             width > 1 ? FORMAT(g, "store<%u>", width) : "store", width > 1 ? data.name : at(g, data, spread),
             width > 1 ? "i, " : "", at(g, reach.addresses, spread),
             join(g, is_owner(g, spread), " && ", at(g, reach.mask, spread)));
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
    Reach reach = reach_of(g);
    const Spread spread = access_spread(g, op, 0);
    reach = serve_reach(g, reach, spread);
    data = serve(g, data, spread);
    const char *arguments = at(g, reach.addresses, spread), *owner = is_owner(g, spread);
    if (op->code == IR_ATOMIC_CAS)
        arguments = join(g, arguments, ", ", at(g, serve(g, operand(g, 1), spread), spread));
    const Value old = copy_of(g, is_used ? ir_result(op)->variable : "unused", zero(g, data.element), spread);
    order_after_others(g, accesses_of(g, op));
    put_line(g, "if (%s) {", *owner ? owner : "true");
    if (releases)
        put_line(g, "__threadfence();");
    put_line(g, "%sif (%s) %s = atomic_%s(%s, %s);", each(g, spread, 1), at(g, reach.mask, spread),
             at(g, old, spread), atomic_function(op, data.element), arguments, at(g, data, spread));
    if (acquires)
        put_line(g, "__threadfence();");
    put_line(g, "}");
    if (is_used)
        define(g, ir_result(op), *owner ? exchange(g, old, spread, owner) : old);
}
