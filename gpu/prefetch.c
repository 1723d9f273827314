/* A load that only feeds the tensor cores goes straight to shared memory, a few turns of its loop ahead. */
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
    return user->code == IR_DOT && ir_operand(user, 2) != value && reads_tiles(g, user);
}

static bool fills_with_zero(const Generator *g, const IrOp *load) {
    if (load->code == IR_DESCRIPTOR_LOAD)
        return g->analysis.of[ir_operand(load, 0)->id].pads_with_zero;
    if (load->operands.count < 3)
        return !pads_with_nan(load);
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

/* Adds the ops of the loop that the operands of `op` come from. Fails unless they depend on the turn alone.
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
                  : !slide_of(g, loop, index))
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
    const Facts facts = access_facts(&g->analysis, op);
    return type->rank == 2 && ELEMENTS[type->element].bytes << facts.zeros == VECTOR_BYTES &&
           (facts.run_first == 0 ? type->shape[1] >> facts.zeros
                                 : facts.run_first == first_bit_of_axis(type, 0)) &&
           !ir_integer(op, "isVolatile", false) && only_feeds_a_dot(g, ir_result(op)) &&
           fills_with_zero(g, op) && !(accesses_of(g, loop).writes & facts.buffers) &&
           find_slice(g, loop, op, &(IrOpList){0}, 0);
}

/* Its rows are the runs in global memory. */
static Value tile_of(Generator *g, const CountedLoop *loop, uint32_t index, const char *turn) {
    const IrOp *load = loop->prefetched.items[index];
    const IrType *type = ir_result(load)->type;
    const Value tile = {
        TILE, type->element,
        FORMAT(g, "%s + u32(%s) %% %u * %zu", loop->tiles[index], turn, loop->stages, tile_bytes(load)),
        spread_in_registers(all_bits(type))};
    const bool is_transposed = access_facts(&g->analysis, load).run_first;
    return is_transposed ? view(tile, bits_transposed(log2_of(type->shape[0]), log2_of(type->shape[1])))
                         : tile;
}

/* A turn past the end is masked off, not skipped: the compiler hoists no division out of a branch. */
static void fetch_tile(Generator *g, Value tile, const char *is_needed) {
    const IrType *type = ir_result(g->op)->type;
    const Facts facts = access_facts(&g->analysis, g->op);
    const uint32_t vector = bit_range(facts.run_first, facts.zeros);
    const Spread spread = with_low_registers(
        spread_coalesced(all_bits(type) & ~vector, facts.run_first, 0, g->thread_bits), vector);
    const Reach reach = reach_of(g);
    const Value addresses = serve(g, reach.addresses, spread), mask = serve(g, reach.mask, spread);
    const Value position = {FORMULA, ELEMENT_I32, "u32", tile.spread};
    const char *owner = is_owner(g, spread);
    put_line(g, "%s%sfetch<%s, %u>(%s, %s, %s, %s);", *owner ? FORMAT(g, "if (%s) ", owner) : "",
             each(g, spread, 1U << facts.zeros), type_name(type->element), type->shape[!facts.run_first],
             tile.name, at(g, position, spread), at(g, addresses, spread),
             join(g, is_needed, " & ", at(g, mask, spread)));
}

static void define_fetch(Generator *g, CountedLoop *loop) {
    const char *turn = new_name(g, "turn");
    IrOpList slice = {0};
    loop->fetch = new_name(g, "fetch");
    put_line(g, "const auto %s = [&](decltype(%s) %s) {", loop->fetch, loop->turns, turn);
    g->depth++;
    define_turn(g, loop->op, turn);
    EACH (load, loop->prefetched)
        find_slice(g, loop->op, *load, &slice, 0);
    EACH (op, ir_body(loop->op, 0)->ops)
        if (is_among(slice, *op))
            generate_op(g, *op);
    for (uint32_t i = 0; i < loop->prefetched.count; i++) {
        g->op = loop->prefetched.items[i];
        fetch_tile(g, tile_of(g, loop, i, turn), FORMAT(g, "(%s < %s)", turn, loop->turns));
    }
    g->depth--;
    put_line(g, "end_fetches();");
    put_line(g, "};");
}

void start_prefetching(Generator *g, CountedLoop *loop) {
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
           !fits_in_shared(g, loop->stages * bytes, g->target.shared_limit / (loop->stages > 2 ? 2 : 3)))
        loop->stages--;
    if (!bytes || loop->stages == 1) {
        loop->prefetched.count = 0;
        return;
    }
    loop->tiles = NEW_ARRAY(g->arena, const char *, loop->prefetched.count);
    for (uint32_t i = 0; i < loop->prefetched.count; i++)
        loop->tiles[i] = reserve_shared(g, loop->stages * tile_bytes(loop->prefetched.items[i]));
    if (g->depth || g->pending.writes)
        barrier(g);
    const Accesses pending = g->pending;
    define_fetch(g, loop);
    g->pending = pending;
    put_line(g, "EACH(i, %u) %s(i);", loop->stages - 1, loop->fetch);
}

void take_prefetched(Generator *g, const CountedLoop *loop) {
    if (!loop->prefetched.count)
        return;
    put_line(g, "await_fetches<%u>();", loop->stages - 2);
    barrier(g);
    put_line(g, "%s(%s + %u);", loop->fetch, loop->turn, loop->stages - 1);
    for (uint32_t i = 0; i < loop->prefetched.count; i++)
        define(g, ir_result(loop->prefetched.items[i]), tile_of(g, loop, i, loop->turn));
}

void stop_prefetching(Generator *g, const CountedLoop *loop) {
    if (loop->prefetched.count)
        put_line(g, "await_fetches<0>();");
}
