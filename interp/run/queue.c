#include "interp/run/queue.h"

#include "interp/run/packs.h"

#include <math.h>

enum { CLAIMS_PER_THREAD = 8, DEEPEST_ADDRESS = 10, DEEPEST_LOCK = 4, MOST_STAGGER = 8 };

/* A value as far as it is known before the launch; what is not known is NaN. */
typedef struct {
    double number, step; /* the second from one program to the next along y */
} Trend;

static Trend trend_of_argument(const Plan *plan, const LaunchParams *params, const IrValue *value) {
    const IrValueList arguments = ir_entry(&plan->kernel->body)->arguments;
    for (uint32_t i = 0; i < arguments.count; i++)
        if (arguments.items[i] == value)
            return (Trend){(double)params->arguments[i].lane, 0};
    return (Trend){NAN, NAN};
}

static Trend trend_of(const Plan *plan, const LaunchParams *params, const IrValue *value, unsigned depth) {
    const IrOp *op = value->definition;
    if (!op)
        return trend_of_argument(plan, params, value);
    if (op->code == IR_CONSTANT)
        return (Trend){(double)op->literals.items->bits, 0};
    if (!op->operands.count)
        return (Trend){NAN, op->code == IR_PROGRAM_ID && ir_choice(op, "axis", IR_GRID_AXES) == 1};
    const bool adds = op->code == IR_ADDI || op->code == IR_ADDPTR,
               keeps = ir_family(op) == IR_MOVE || op->code == IR_EXTSI || op->code == IR_MAKE_BLOCK_PTR;
    if (keeps)
        return trend_of(plan, params, ir_operand(op, 0), depth);
    if (!depth || !(adds || op->code == IR_MULI))
        return (Trend){NAN, op->is_launch_invariant ? 0 : NAN};
    const Trend a = trend_of(plan, params, ir_operand(op, 0), depth - 1),
                b = trend_of(plan, params, ir_operand(op, 1), depth - 1);
    if (adds)
        return (Trend){a.number + b.number, a.step + b.step};
    return (Trend){a.number * b.number,
                   (a.step != 0 ? a.step * b.number : 0) + (b.step != 0 ? b.step * a.number : 0)};
}

typedef struct {
    unsigned sharing, apart;
} StoreCounts;

/* At which stores neighbours along y write the same cache lines, as with a program for each head of [time,
 * heads]. */
static StoreCounts count_stores(const Plan *plan, const LaunchParams *params) {
    StoreCounts counts = {0};
    EACH (site, plan->sites) {
        if (!(*site)->data)
            continue;
        const double step = fabs(trend_of(plan, params, ir_operand((*site)->op, 0), DEEPEST_ADDRESS).step);
        const bool shares = step > 0 && step * ELEMENTS[(*site)->block->element].bytes < CACHE_LINE_BYTES;
        counts.sharing += shares;
        counts.apart += !shares;
    }
    return counts;
}

/* If `value` is made from the remainder of the program's number, the divisor; else 0. */
static double period_of(const Plan *plan, const LaunchParams *params, const IrValue *value, unsigned depth) {
    const IrOp *op = value->definition;
    if (!op || !depth || ir_family(op) != IR_ELEMENTWISE)
        return 0;
    const IrOp *dividend = ir_operand(op, 0)->definition;
    if ((op->code == IR_REMSI || op->code == IR_REMUI) && dividend && dividend->code == IR_PROGRAM_ID)
        return fmax(trend_of(plan, params, ir_operand(op, 1), 0).number, 0);
    double period = 0;
    for (uint32_t i = 0; i < op->operands.count && period == 0; i++)
        period = period_of(plan, params, ir_operand(op, i), depth - 1);
    return period;
}

uint32_t plan_count_locks(const Plan *plan, const LaunchParams *params) {
    double locks = 0;
    EACH (site, plan->sites)
        if ((*site)->op->code == IR_ATOMIC_CAS && locks == 0)
            locks = period_of(plan, params, ir_operand((*site)->op, 0), DEEPEST_LOCK);
    const bool is_wanted = plan->may_wait && plan_uses(plan, FAST_ORDER);
    return is_wanted && locks <= params->grid[0] ? (uint32_t)locks : 0;
}

/* Neighbouring locks share a cache line, so each thread is given a run of them. */
static uint32_t choose_turn(const Plan *plan, const LaunchParams *params, unsigned threads) {
    const uint32_t locks = plan_count_locks(plan, params);
    return locks && locks % threads == 0 ? locks / threads : 1;
}

static QueueOrder choose_order(const Queue *queue, const Plan *plan, const LaunchParams *params) {
    if (queue->threads == 1)
        return QUEUE_NEIGHBOURS;
    /* Programs that take locks mostly choose one by the remainder of their number. If threads take programs
     * in turn, a lock and what it guards stay in one core's cache. */
    if (plan->may_wait)
        return plan->has_atomics ? QUEUE_IN_TURN : QUEUE_NEIGHBOURS;
    if (!plan_uses(plan, FAST_ORDER))
        return QUEUE_NEIGHBOURS;
    const bool has_loops = plan->lane_work >= UINT32_MAX;
    const StoreCounts stores =
        params->grid[1] > 1 && !has_loops ? count_stores(plan, params) : (StoreCounts){0};
    /* PyTorch's ops divide a tensor into ranges too, so from one op or launch to the next it stays in a
     * core's cache. */
    if (!stores.sharing)
        return QUEUE_RANGES;
    /* If every line is fought over, a few threads are quicker than all. */
    const uint32_t least_columns = stores.apart ? 2 * queue->threads : MAX(queue->threads / 4, 2U);
    return !queue->first && queue->row / queue->pack >= least_columns ? QUEUE_COLUMNS : QUEUE_NEIGHBOURS;
}

/* Where a pack would end, counted from the start of its row. */
static uint64_t end_of_pack(const Queue *queue, uint64_t program) {
    const uint64_t x = queue->pack > 1 ? program % queue->row : 0;
    return program + MIN(round_up(x, queue->pack), queue->row) - x;
}

static void place_head(QueueHead *head, uint64_t next, uint64_t end) {
    atomic_init(&head->next, next);
    head->end = end;
}

/* Threads that went in step would all make the same tiles at once. So each starts a little further into its
 * range, and has a second head for what it has passed over. */
static void place_ranges(const Queue *queue) {
    const uint64_t part = (queue->end - queue->first) / queue->threads;
    const unsigned heads = queue->head_count / queue->threads;
    for (uint64_t i = 0, start = queue->first, end; i < queue->threads; i++, start = end) {
        end = i + 1 < queue->threads ? MIN(end_of_pack(queue, queue->first + (i + 1) * part), queue->end)
                                     : queue->end;
        const uint64_t stagger = heads > 1 ? i * MIN(part, (uint64_t)MOST_STAGGER) / queue->threads : 0;
        place_head(&queue->heads[heads * i], start + stagger, end);
        if (heads > 1)
            place_head(&queue->heads[heads * i + 1], start, start + stagger);
    }
}

static void place_heads(Queue *queue, const Plan *plan) {
    if (queue->order == QUEUE_RANGES) {
        queue->head_count = plan->tile_sites ? 2 * queue->threads : queue->threads;
        place_ranges(queue);
        return;
    }
    queue->head_count = queue->order == QUEUE_IN_TURN ? queue->threads : 1;
    for (unsigned i = 0; i < queue->head_count; i++)
        place_head(&queue->heads[i], queue->first + (uint64_t)i * queue->turn, queue->end);
}

Queue queue_create(const Plan *plan, const LaunchParams *params, QueueHead *heads) {
    const uint64_t first = params->first_program, end = MIN(grid_size(params->grid), params->end_program);
    Queue queue = {.threads = plan_threads_for(plan, params, end - first),
                   .pack = 1,
                   .row = params->grid[0],
                   .first = first,
                   .end = end,
                   .heads = heads};
    if (plan->packed &&
        (end - first) / queue.threads / LEAST_PACKS_PER_THREAD >= plan->packed->programs_per_frame &&
        packer_suits(plan->packed, params))
        queue.pack = plan->packed->programs_per_frame;
    queue.order = choose_order(&queue, plan, params);
    queue.turn = queue.order == QUEUE_IN_TURN ? choose_turn(plan, params, queue.threads) : 1;
    queue.keeps_turns = params->thread_observers && plan_count_locks(plan, params);
    place_heads(&queue, plan);
    return queue;
}

/* Claims shrink as the head runs out, so neighbours stay together and threads finish together. */
static bool claim_neighbours(const Queue *queue, QueueHead *head, Share *share, uint64_t end) {
    const unsigned claims = (queue->order == QUEUE_RANGES ? 1 : queue->threads) * CLAIMS_PER_THREAD;
    uint64_t next = head->next, claimed;
    do {
        if (next >= end)
            return false;
        claimed = end_of_pack(queue, next + MAX((end - next) / claims, 1U));
    } while (!atomic_compare_exchange_weak(&head->next, &next, claimed));
    share->next = next;
    share->end = MIN(claimed, end);
    return true;
}

static bool claim_in_turn(const Queue *queue, QueueHead *head, Share *share, uint64_t end) {
    const uint64_t next = atomic_fetch_add(&head->next, (uint64_t)queue->threads * queue->turn);
    if (next >= end)
        return false;
    share->next = next;
    share->end = MIN(next + queue->turn, end);
    return true;
}

static bool claim_in_columns(const Queue *queue, QueueHead *head, Share *share, uint64_t end) {
    uint64_t corner = share->corner + queue->row, width = share->end - share->corner;
    if (!width || corner >= end) {
        corner = atomic_fetch_add(&head->next, queue->pack);
        if (corner >= MIN(queue->row, end))
            return false;
        width = MIN(queue->pack, queue->row - corner);
    }
    share->next = share->corner = corner;
    share->end = MIN(corner + width, end);
    return true;
}

/* From the thread's own head while that lasts, and then from the others'. */
bool queue_fill(const Queue *queue, Share *share, uint64_t end) {
    static bool (*const claim[])(const Queue *, QueueHead *, Share *,
                                 uint64_t) = {[QUEUE_NEIGHBOURS] = claim_neighbours,
                                              [QUEUE_RANGES] = claim_neighbours,
                                              [QUEUE_IN_TURN] = claim_in_turn,
                                              [QUEUE_COLUMNS] = claim_in_columns};
    if (share->next < MIN(share->end, end))
        return true;
    const unsigned heads = queue->keeps_turns && share->has_whole_team ? 1 : queue->head_count;
    const unsigned own = share->thread * queue->head_count / queue->threads;
    for (; share->heads_tried < heads; share->heads_tried++) {
        QueueHead *head = &queue->heads[(own + share->heads_tried) % queue->head_count];
        if (claim[queue->order](queue, head, share, MIN(head->end, end)))
            return true;
    }
    return false;
}

/* The other threads are taken to have as many claimed programs left as this one. */
double queue_progress(const Queue *queue, const Share *share) {
    const uint64_t end = queue->order == QUEUE_COLUMNS ? queue->row : queue->end;
    double left = (double)(share->end - share->next) * queue->threads;
    for (unsigned i = 0; i < (queue->order == QUEUE_RANGES ? queue->head_count : 1); i++) {
        const uint64_t last = MIN(queue->heads[i].end, end), next = queue->heads[i].next;
        left += (double)(last - MIN(next, last));
    }
    return MAX(1 - left / (double)(end - queue->first), 0.0);
}
