/* Arithmetic on structured values: a rule for each op. */
#include "interp/structure/guard.h"
#include "interp/structure/pieces.h"

static bool read_sum(const RuleInput *work, unsigned index, Affine *affine) {
    int64_t *tables = (int64_t *)(work->frame->scratch + index * work->guard->operand_bytes);
    return view_affine(work->frame, &work->guard->operands[index], work->dims, affine, tables);
}

static bool read_box(const RuleInput *work, unsigned index, BoxMask *box) {
    return view_box(work->frame, &work->guard->operands[index], work->dims, box);
}

/* out = a + b * factor, with its tables in `tables`. */
static bool add_scaled(Affine *out, const Affine *a, const Affine *b, int64_t factor, const Dims *dims,
                       int64_t *tables) {
    if (!stays_small(b->low, b->high, factor))
        return false;
    int64_t low = a->base + b->base * factor, high = low;
    out->base = low;
    for (uint32_t dim = 0; dim < dims->rank; dim++) {
        const uint32_t side = dims->sides[dim];
        int64_t least = 0, most = 0;
        if (a->parts[dim].table || b->parts[dim].table) {
            for (uint32_t i = 0; i < side; i++) {
                tables[i] = affine_part(a, dim, i) + affine_part(b, dim, i) * factor;
                least = MIN(least, tables[i]);
                most = MAX(most, tables[i]);
            }
            out->parts[dim].stride = 0;
            out->parts[dim].table = tables;
            tables += side;
        } else {
            int64_t stride = a->parts[dim].stride + b->parts[dim].stride * factor;
            *(stride < 0 ? &least : &most) = stride * (side - 1);
            out->parts[dim].stride = stride;
            out->parts[dim].table = NULL;
        }
        low += least;
        high += most;
    }
    out->low = low;
    out->high = high;
    return true;
}

static const Affine ZERO;

static Affine uniform(int64_t value) { return (Affine){.base = value, .low = value, .high = value}; }

/* Fails if the result would wrap. */
static bool give_sum(const RuleInput *work, const Affine *a, const Affine *b, int64_t factor) {
    Affine *out = &work->result->affine;
    work->result->form = FORM_AFFINE;
    return add_scaled(out, a, b, factor, work->dims, tables_of(work->result)) &&
           out->low >= work->guard->least && out->high <= work->guard->most;
}

static bool give_copy(const RuleInput *work, const Affine *affine) {
    return give_sum(work, affine, &ZERO, 1);
}

static bool give_box(const RuleInput *work, const BoxMask *box) {
    work->result->form = FORM_BOX;
    work->result->box = *box;
    work->result->is_full = box_is_full(box, work->dims);
    return true;
}

static bool give_truth(const RuleInput *work, bool truth) {
    BoxMask box = work->guard->full;
    box.is_empty = !truth;
    return give_box(work, &box);
}

/* Integers */

bool guard_range(const RuleInput *work) {
    Affine range = uniform(work->guard->factor);
    range.parts[0].stride = 1;
    return give_copy(work, &range);
}

bool guard_program_ids(const RuleInput *work) {
    Affine range = uniform(work->frame->program[0]);
    range.parts[0].stride = 1;
    return give_copy(work, &range);
}

bool guard_copy(const RuleInput *work) {
    Affine a;
    return read_sum(work, 0, &a) && give_copy(work, &a);
}

bool guard_copy_unsigned(const RuleInput *work) {
    Affine a;
    return read_sum(work, 0, &a) && a.low >= 0 && give_copy(work, &a);
}

bool guard_add(const RuleInput *work) {
    Affine a, b;
    return read_sum(work, 0, &a) && read_sum(work, 1, &b) && give_sum(work, &a, &b, work->guard->factor);
}

bool guard_multiply(const RuleInput *work) {
    Affine a, b;
    if (!read_sum(work, 0, &a) || !read_sum(work, 1, &b))
        return false;
    return b.low == b.high ? give_sum(work, &ZERO, &a, b.base)
                           : a.low == a.high && give_sum(work, &ZERO, &b, a.base);
}

bool guard_shift(const RuleInput *work) {
    Affine a, b;
    return read_sum(work, 0, &a) && read_sum(work, 1, &b) && b.low == b.high && b.base >= 0 && b.base < 32 &&
           give_sum(work, &ZERO, &a, (int64_t)1 << b.base);
}

/* A division is structured while all the elements have one quotient. */
static bool read_division(const RuleInput *work, Affine *a, int64_t *divisor) {
    *divisor = guard_divisor(work);
    return *divisor > 0 && read_sum(work, 0, a) && a->low >= 0 &&
           (a->high < *divisor || a->high - a->low < *divisor - a->low % *divisor);
}

bool guard_divide(const RuleInput *work) {
    Affine a;
    int64_t divisor;
    if (!read_division(work, &a, &divisor))
        return false;
    Affine quotient = uniform(a.low / divisor);
    return give_copy(work, &quotient);
}

bool guard_remainder(const RuleInput *work) {
    Affine a;
    int64_t divisor;
    if (!read_division(work, &a, &divisor))
        return false;
    Affine whole = uniform(a.low - a.low % divisor);
    return give_sum(work, &a, &whole, -1);
}

/* The factor is 1 for a maximum and 0 for a minimum. */
bool guard_extreme(const RuleInput *work) {
    Affine a, b;
    if (!read_sum(work, 0, &a) || !read_sum(work, 1, &b) || (a.high > b.low && b.high > a.low))
        return false;
    return give_copy(work, (a.high <= b.low) == work->guard->factor ? &b : &a);
}

bool guard_select(const RuleInput *work) {
    BoxMask condition;
    Affine chosen;
    return read_box(work, 0, &condition) && (condition.is_empty || box_is_full(&condition, work->dims)) &&
           read_sum(work, condition.is_empty ? 2 : 1, &chosen) && give_copy(work, &chosen);
}

/* Masks */

static int64_t floor_divide(int64_t a, int64_t b) { return b == 1 ? a : a / b - (a % b < 0); }

/* Where `affine` lies in [least, most]. */
static bool give_where_between(const RuleInput *work, const Affine *affine, int64_t least, int64_t most) {
    if (affine->high < least || affine->low > most || (affine->low >= least && affine->high <= most))
        return give_truth(work, affine->low >= least && affine->high <= most);
    BoxMask box = work->guard->full;
    for (uint32_t dim = 0, varying = 0; dim < work->dims->rank; dim++) {
        int64_t stride = affine->parts[dim].stride, step = stride < 0 ? -stride : stride;
        if (affine->parts[dim].table || (stride && varying++))
            return false;
        if (!stride)
            continue;
        int64_t to_least = MAX(least, affine->low) - affine->base,
                to_most = MIN(most, affine->high) - affine->base;
        box.from[dim] = (uint32_t)-floor_divide(stride > 0 ? -to_least : to_most, step);
        box.to[dim] = (uint32_t)floor_divide(stride > 0 ? to_most : -to_least, step) + 1;
        box.is_empty = box.from[dim] >= box.to[dim];
    }
    return give_box(work, &box);
}

bool guard_compare(const RuleInput *work) {
    Affine a, b, difference;
    if (!read_sum(work, 0, &a) || !read_sum(work, 1, &b) ||
        !add_scaled(&difference, &a, &b, -1, work->dims, tables_of(work->result)))
        return false;
    IrIntegerPredicate predicate = (IrIntegerPredicate)work->guard->factor;
    if (predicate >= IR_ULT && (a.low < 0 || b.low < 0))
        return false;
    switch (predicate >= IR_ULT ? predicate - (IR_ULT - IR_SLT) : predicate) {
    case IR_EQ: return give_where_between(work, &difference, 0, 0);
    case IR_SLT: return give_where_between(work, &difference, INT64_MIN, -1);
    case IR_SLE: return give_where_between(work, &difference, INT64_MIN, 0);
    case IR_SGT: return give_where_between(work, &difference, 1, INT64_MAX);
    case IR_SGE: return give_where_between(work, &difference, 0, INT64_MAX);
    default:
        if (difference.low == 0 || difference.high == 0)
            return give_where_between(work, &difference, difference.low ? INT64_MIN : 1,
                                      difference.low ? -1 : INT64_MAX);
        return (difference.low > 0 || difference.high < 0) && give_truth(work, true);
    }
}

bool guard_copy_box(const RuleInput *work) {
    BoxMask a;
    return read_box(work, 0, &a) && give_box(work, &a);
}

bool guard_and(const RuleInput *work) {
    BoxMask a, b;
    if (!read_box(work, 0, &a) || !read_box(work, 1, &b))
        return false;
    a.is_empty |= b.is_empty;
    for (uint32_t dim = 0; dim < work->dims->rank; dim++) {
        a.from[dim] = MAX(a.from[dim], b.from[dim]);
        a.to[dim] = MIN(a.to[dim], b.to[dim]);
        a.is_empty |= a.from[dim] >= a.to[dim];
    }
    return give_box(work, &a);
}

bool guard_or(const RuleInput *work) {
    BoxMask a, b;
    if (!read_box(work, 0, &a) || !read_box(work, 1, &b))
        return false;
    if (a.is_empty || box_is_full(&b, work->dims))
        return give_box(work, &b);
    return (b.is_empty || box_is_full(&a, work->dims)) && give_box(work, &a);
}

bool guard_xor(const RuleInput *work) {
    BoxMask a, b;
    return read_box(work, 0, &a) && read_box(work, 1, &b) && (a.is_empty || box_is_full(&a, work->dims)) &&
           (b.is_empty || box_is_full(&b, work->dims)) && give_truth(work, a.is_empty != b.is_empty);
}

/* Then no affine value or box describes it.  */
static bool has_operand_in_pieces(const Frame *frame, const Guard *guard) {
    for (const View *view = guard->operands; view < guard->operands + COUNT_OF(guard->operands); view++)
        if (view->stretch == 1 && is_in_pieces(frame, view->slot))
            return true;
    return false;
}

bool guard_run(Frame *frame, const Instruction *instruction) {
    const Guard *guard = instruction->detail;
    Structure *result = structure_in(frame, guard->result);
    const RuleInput work = {frame, guard, &guard->dims, result};
    const bool worked = (!(guard->in_pieces && has_operand_in_pieces(frame, guard)) && guard->rule(&work)) ||
                        (guard->in_pieces && guard->in_pieces(&work));
    result->has_lanes = !worked;
    if (worked)
        frame->next = instruction->target;
    else
        structure_make_dense(result);
    return true;
}
