/* A load that only feeds the tensor cores goes straight to shared memory, a few iterations of its loop ahead.
 */
#include "gpu/generator.h"

enum { MOST_STAGES = 3, VECTOR_BYTES = 16, LONGEST_SLICE = 200 };

static size_t tile_bytes(const IrOp *load) {
    return (size_t)ir_result(load)->type->count * ELEMENTS[ir_result(load)->type->element].bytes;
}

static bool only_feeds_a_dot(const Generator *g, const IrValue *value) {
    const IrOp *user = g->analysis.user[value->id];
    if (g->analysis.uses[value->id] != 1)
        return false;
    if (user->code == IR_TRANS)
        return only_feeds_a_dot(g, ir_result(user));
    return user->code == IR_DOT && ir_operand(user, 2) != value && gen_reads_tiles(g, user);
}

static bool fills_with_zero(const Generator *g, const IrOp *load) {
    if (load->code == IR_DESCRIPTOR_LOAD)
        return g->analysis.of[ir_operand(load, 0)->id].pads_with_zero;
    if (load->operands.count < 3)
        return !gpu_pads_with_nan(load);
    const IrOp *maker = ir_operand(load, 2)->definition;
    while (maker && (maker->code == IR_SPLAT || maker->code == IR_BROADCAST || maker->code == IR_TRUNCF ||
                     maker->code == IR_SITOFP))
        maker = ir_operand(maker, 0)->definition;
    return maker && maker->code == IR_CONSTANT && maker->literals.count == 1 &&
           maker->literals.items[0].bits == 0;
}

static bool is_among(IrOpList ops, const IrOp *op) {
    EACH (item, ops)
        if (*item == op)
            return true;
    return false;
}

/* Adds the ops of the loop that the operands of `op` come from. Fails unless they depend on the iteration
 * alone.
 */
static bool find_slice(Generator *g, const IrOp *loop, const IrOp *op, IrOpList *slice, unsigned depth) {
    const IrBlock *body = ir_body(loop, 0);
    EACH (value, op->operands) {
        IrOp *maker = (*value)->definition;
        if ((*value)->block != body || *value == body->arguments.items[0] || is_among(*slice, maker))
            continue;
        uint32_t index = 0;
        while (!maker && body->arguments.items[index + 1] != *value)
            index++;
        if (maker ? maker->regions.count || ir_has_effects(maker) || maker->code == IR_DOT ||
                        depth + slice->count > LONGEST_SLICE || !find_slice(g, loop, maker, slice, depth + 1)
                  : !gen_induction_step(g, loop, index))
            return false;
        if (maker)
            PUSH(g->arena, *slice, maker);
    }
    return true;
}

static bool can_prefetch(Generator *g, const IrOp *loop, const IrOp *op) {
    if (op->code != IR_LOAD && op->code != IR_DESCRIPTOR_LOAD)
        return false;
    const IrType *type = ir_result(op)->type;
    const AxisInfo info = axis_info_of_access(&g->analysis, op);
    return type->rank == 2 && ELEMENTS[type->element].bytes << info.zeros == VECTOR_BYTES &&
           (info.run_first == 0 ? type->shape[1] >> info.zeros
                                : info.run_first == layout_first_bit_of_axis(type, 0)) &&
           !ir_integer(op, "isVolatile", false) && only_feeds_a_dot(g, ir_result(op)) &&
           fills_with_zero(g, op) && !(gen_accesses_of(g, loop).writes & info.buffers) &&
           find_slice(g, loop, op, &(IrOpList){0}, 0);
}

/* Its rows are the runs in global memory. */
static Value tile_of(Generator *g, const ForLoop *loop, uint32_t index, const char *iteration) {
    const IrOp *load = loop->prefetched.items[index];
    const IrType *type = ir_result(load)->type;
    const Value tile = {
        TILE, type->element,
        FORMAT(g, "%s + u32(%s) %% %u * %zu", loop->tiles[index], iteration, loop->stages, tile_bytes(load)),
        layout_in_registers(all_bits(type))};
    const bool is_transposed = axis_info_of_access(&g->analysis, load).run_first;
    return is_transposed
               ? gen_view(tile, layout_bits_transposed(log2_of(type->shape[0]), log2_of(type->shape[1])))
               : tile;
}

/* A iteration past the end is masked off, not skipped: the compiler hoists no division out of a branch. */
static void fetch_tile(Generator *g, Value tile, const char *is_needed) {
    const IrType *type = ir_result(g->op)->type;
    const AxisInfo info = axis_info_of_access(&g->analysis, g->op);
    const uint32_t vector = bit_range(info.run_first, info.zeros);
    const GpuLayout layout = layout_with_low_registers(
        layout_coalesced(all_bits(type) & ~vector, info.run_first, 0, g->thread_bits), vector);
    const AccessLanes reach = gen_access_lanes(g);
    const Value addresses = gen_convert_layout(g, reach.addresses, layout),
                mask = gen_convert_layout(g, reach.mask, layout);
    const Value position = {FORMULA, ELEMENT_I32, "u32", tile.layout};
    const char *owner = gen_is_owner(g, layout);
    gen_line(g, "%s%sfetch<%s, %u>(%s, %s, %s, %s);", *owner ? FORMAT(g, "if (%s) ", owner) : "",
             gen_each(g, layout, 1U << info.zeros), gen_type_name(type->element),
             type->shape[!info.run_first], tile.name, gen_at(g, position, layout),
             gen_at(g, addresses, layout), gen_join(g, is_needed, " & ", gen_at(g, mask, layout)));
}

static void define_fetch(Generator *g, ForLoop *loop) {
    const char *iteration = gen_new_name(g, "turn");
    IrOpList slice = {0};
    loop->fetch = gen_new_name(g, "fetch");
    gen_line(g, "const auto %s = [&](decltype(%s) %s) {", loop->fetch, loop->iterations, iteration);
    g->depth++;
    gen_define_iteration(g, loop->op, iteration);
    EACH (load, loop->prefetched)
        find_slice(g, loop->op, *load, &slice, 0);
    EACH (op, ir_body(loop->op, 0)->ops)
        if (is_among(slice, *op))
            generate_op(g, *op);
    for (uint32_t i = 0; i < loop->prefetched.count; i++) {
        g->op = loop->prefetched.items[i];
        fetch_tile(g, tile_of(g, loop, i, iteration), FORMAT(g, "(%s < %s)", iteration, loop->iterations));
    }
    g->depth--;
    gen_line(g, "end_fetches();");
    gen_line(g, "};");
}

void gen_start_prefetching(Generator *g, ForLoop *loop) {
    if (!g->prefetches || loop->op->regions.items[0]->blocks.count > 1)
        return;
    size_t bytes = 0;
    EACH (op, ir_body(loop->op, 0)->ops) {
        if (can_prefetch(g, loop->op, *op)) {
            PUSH(g->arena, loop->prefetched, *op);
            bytes += tile_bytes(*op);
        }
    }
    /* Half of the memory stays, for a second program or for the other operands. */
    loop->stages = MOST_STAGES;
    while (loop->stages > 1 &&
           !gen_fits_in_shared(g, loop->stages * bytes, g->target.shared_limit / (loop->stages > 2 ? 2 : 3)))
        loop->stages--;
    if (!bytes || loop->stages == 1) {
        loop->prefetched.count = 0;
        return;
    }
    loop->tiles = NEW_ARRAY(g->arena, const char *, loop->prefetched.count);
    for (uint32_t i = 0; i < loop->prefetched.count; i++)
        loop->tiles[i] = gen_reserve_shared(g, loop->stages * tile_bytes(loop->prefetched.items[i]));
    if (g->depth || g->pending.writes)
        gen_barrier(g);
    const Accesses pending = g->pending;
    define_fetch(g, loop);
    g->pending = pending;
    gen_line(g, "EACH(i, %u) %s(i);", loop->stages - 1, loop->fetch);
}

void gen_take_prefetched(Generator *g, const ForLoop *loop) {
    if (!loop->prefetched.count)
        return;
    gen_line(g, "await_fetches<%u>();", loop->stages - 2);
    gen_barrier(g);
    gen_line(g, "%s(%s + %u);", loop->fetch, loop->iteration, loop->stages - 1);
    for (uint32_t i = 0; i < loop->prefetched.count; i++)
        define(g, ir_result(loop->prefetched.items[i]), tile_of(g, loop, i, loop->iteration));
}

void gen_stop_prefetching(Generator *g, const ForLoop *loop) {
    if (loop->prefetched.count)
        gen_line(g, "await_fetches<0>();");
}
