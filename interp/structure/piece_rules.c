/* Arithmetic on pieces. Each rule is tried when its namesake in rules.c has failed. */
#include "interp/structure/guard.h"
#include "interp/structure/pieces.h"

static bool read_pieces(const RuleInput *work, unsigned index, Pieces *pieces) {
    return pieces_of(work->frame, &work->guard->operands[index], work->dims, pieces,
                     work->frame->scratch + index * work->guard->operand_bytes);
}

ALWAYS_INLINE PieceWriter begin(const RuleInput *work) {
    return pieces_begin(tables_of(work->result), work->dims);
}

/* Fails if the result might wrap. */
ALWAYS_INLINE bool give_numbers(const RuleInput *work, PieceWriter writer, int64_t stride, int64_t low,
                                int64_t high) {
    return low >= work->guard->least && high <= work->guard->most && is_small_stride(stride) &&
           pieces_give(work->result, work->dims, &writer, (Pieces){stride, low, high}, false);
}

ALWAYS_INLINE bool give_mask(const RuleInput *work, PieceWriter writer) {
    return pieces_give(work->result, work->dims, &writer, (Pieces){.low = -1}, true);
}

/* Walks over the stretches of lanes in which neither of two values starts a new piece. */
typedef struct {
    const Piece *a, *b;
    uint32_t first, end, lanes;
} Overlap;

ALWAYS_INLINE Overlap first_overlap(const Pieces *a, const Pieces *b) {
    return (Overlap){a->items, b->items, 0, MIN(a->items->end, b->items->end), a->items[a->count - 1].end};
}

ALWAYS_INLINE bool next_overlap(Overlap *at) {
    if (at->end == at->lanes)
        return false;
    if (at->a->end == at->end)
        at->a++;
    if (at->b->end == at->end)
        at->b++;
    at->first = at->end;
    at->end = MIN(at->a->end, at->b->end);
    return true;
}

typedef int64_t BaseRule(int64_t a, int64_t b, int64_t factor);

ALWAYS_INLINE PieceWriter combine(const RuleInput *work, const Pieces *a, const Pieces *b, BaseRule *rule) {
    const int64_t factor = work->guard->factor;
    PieceWriter writer = begin(work);
    if (a->count == 1 || b->count == 1) {
        const bool a_is_one = a->count == 1;
        const int64_t only = (a_is_one ? a : b)->items->base;
        const Pieces *many = a_is_one ? b : a;
        for (const Piece *piece = many->items, *end = piece + many->count; piece < end; piece++)
            pieces_put(&writer, a_is_one ? rule(only, piece->base, factor) : rule(piece->base, only, factor),
                       piece->end);
        return writer;
    }
    Overlap at = first_overlap(a, b);
    do
        pieces_put(&writer, rule(at.a->base, at.b->base, factor), at.end);
    while (next_overlap(&at));
    return writer;
}

/* Integers */

static bool scales_safely(const Pieces *a, int64_t factor) {
    int64_t stride;
    return stays_small(a->low, a->high, factor) && !__builtin_mul_overflow(a->stride, factor, &stride) &&
           is_small_stride(stride);
}

static bool give_scaled(const RuleInput *work, const Pieces *a, int64_t factor) {
    if (!scales_safely(a, factor))
        return false;
    PieceWriter writer = begin(work);
    for (const Piece *piece = a->items, *end = piece + a->count; piece < end; piece++)
        pieces_put(&writer, piece->base * factor, piece->end);
    const int64_t one = a->low * factor, other = a->high * factor;
    return give_numbers(work, writer, a->stride * factor, MIN(one, other), MAX(one, other));
}

bool pieces_copy(const RuleInput *work) {
    Pieces a;
    return read_pieces(work, 0, &a) && give_scaled(work, &a, 1);
}

bool pieces_copy_unsigned(const RuleInput *work) {
    Pieces a;
    return read_pieces(work, 0, &a) && a.low >= 0 && give_scaled(work, &a, 1);
}

ALWAYS_INLINE int64_t add_bases(int64_t a, int64_t b, int64_t factor) { return a + b * factor; }

bool pieces_add(const RuleInput *work) {
    const int64_t factor = work->guard->factor;
    Pieces a, b;
    if (!read_pieces(work, 1, &b) || !read_pieces(work, 0, &a) || !scales_safely(&b, factor))
        return false;
    const int64_t one = b.low * factor, other = b.high * factor;
    return give_numbers(work, combine(work, &a, &b, add_bases), a.stride + b.stride * factor,
                        a.low + MIN(one, other), a.high + MAX(one, other));
}

bool pieces_multiply(const RuleInput *work) {
    const bool is_second = work->guard->operands[1].is_scalar;
    Pieces a;
    return read_pieces(work, !is_second, &a) && give_scaled(work, &a, guard_scalar(work, is_second));
}

bool pieces_shift(const RuleInput *work) {
    const int64_t count = guard_scalar(work, 1);
    Pieces a;
    return count >= 0 && count < 32 && read_pieces(work, 0, &a) && give_scaled(work, &a, (int64_t)1 << count);
}

/* Within each run of lanes that have one quotient, the remainder keeps the stride. */
ALWAYS_INLINE bool divide(const RuleInput *work, bool wants_remainder) {
    const int64_t divisor = guard_divisor(work);
    Pieces a;
    if (divisor <= 0 || !read_pieces(work, 0, &a) || a.stride < 0 || a.stride * LEAST_PIECE_LANES > divisor)
        return false;
    PieceWriter writer = begin(work);
    int64_t quotient = 0;
    uint32_t lane = 0;
    for (const Piece *piece = a.items; piece < a.items + a.count; piece++) {
        const int64_t start = piece->base + a.stride * lane;
        if (start < 0)
            return false;
        if ((uint64_t)(start - quotient * divisor) >= (uint64_t)divisor)
            quotient = start / divisor;
        for (;; quotient++) {
            const int64_t rest = piece->base - quotient * divisor, room = divisor - rest;
            if (a.stride * (piece->end - 1) < room)
                lane = piece->end;
            else
                lane = (uint32_t)(a.stride == 1 ? room : (room + a.stride - 1) / a.stride);
            pieces_put(&writer, wants_remainder ? rest : quotient, lane);
            if (lane == piece->end)
                break;
        }
    }
    return wants_remainder ? give_numbers(work, writer, a.stride, 0, MIN(a.high, divisor - 1))
                           : give_numbers(work, writer, 0, 0, a.high / divisor);
}

bool pieces_divide(const RuleInput *work) { return divide(work, false); }
bool pieces_remainder(const RuleInput *work) { return divide(work, true); }

/* Both operands, if each piece of them is constant. */
static bool read_constant_pieces(const RuleInput *work, Pieces *a, Pieces *b) {
    return read_pieces(work, 0, a) && !a->stride && read_pieces(work, 1, b) && !b->stride;
}

ALWAYS_INLINE int64_t pick_base(int64_t a, int64_t b, int64_t is_maximum) {
    return (a > b) == is_maximum ? a : b;
}

bool pieces_extreme(const RuleInput *work) {
    const int64_t is_maximum = work->guard->factor;
    Pieces a, b;
    return read_constant_pieces(work, &a, &b) &&
           give_numbers(work, combine(work, &a, &b, pick_base), 0, pick_base(a.low, b.low, is_maximum),
                        pick_base(a.high, b.high, is_maximum));
}

bool pieces_select(const RuleInput *work) {
    Pieces condition, yes, no;
    if (!read_pieces(work, 0, &condition) || condition.stride || !read_pieces(work, 1, &yes) ||
        !read_pieces(work, 2, &no))
        return false;
    if (condition.count == 1)
        return give_scaled(work, condition.items->base ? &yes : &no, 1);
    if (yes.stride != no.stride)
        return false;
    PieceWriter writer = begin(work);
    const Piece *choice = condition.items;
    Overlap at = first_overlap(&yes, &no);
    do {
        for (uint32_t lane = at.first; lane < at.end; choice += choice->end == lane) {
            lane = MIN(choice->end, at.end);
            pieces_put(&writer, choice->base ? at.a->base : at.b->base, lane);
        }
    } while (next_overlap(&at));
    return give_numbers(work, writer, yes.stride, MIN(yes.low, no.low), MAX(yes.high, no.high));
}

/* Masks */

/* The first lane of the overlap at which base + stride * lane is `limit` or more. The stride is positive. */
ALWAYS_INLINE uint32_t first_lane_at_least(const Overlap *at, int64_t base, int64_t stride, int64_t limit) {
    if (base + stride * at->first >= limit)
        return at->first;
    if (base + stride * (at->end - 1) < limit)
        return at->end;
    return (uint32_t)(stride == 1 ? limit - base : (limit - base + stride - 1) / stride);
}

/* What each predicate says when the first operand is less than, equal to and greater than the second. */
static const int8_t TRUTHS[][3] = {
    [IR_EQ] = {0, -1, 0},  [IR_NE] = {-1, 0, -1},  [IR_SLT] = {-1, 0, 0}, [IR_SLE] = {-1, -1, 0},
    [IR_SGT] = {0, 0, -1}, [IR_SGE] = {0, -1, -1}, [IR_ULT] = {-1, 0, 0}, [IR_ULE] = {-1, -1, 0},
    [IR_UGT] = {0, 0, -1}, [IR_UGE] = {0, -1, -1}};

ALWAYS_INLINE int64_t compare_bases(int64_t a, int64_t b, int64_t predicate) {
    return TRUTHS[predicate][(a >= b) + (a > b)];
}

bool pieces_compare(const RuleInput *work) {
    Pieces a, b;
    if (!read_pieces(work, 0, &a) || !read_pieces(work, 1, &b) ||
        (work->guard->factor >= IR_ULT && (a.low < 0 || b.low < 0)))
        return false;
    if (a.stride == b.stride)
        return give_mask(work, combine(work, &a, &b, compare_bases));
    /* With its sign turned if need be, the difference of the two rises. */
    const int64_t sign = a.stride < b.stride ? -1 : 1, stride = (a.stride - b.stride) * sign;
    const int8_t *if_equal = &TRUTHS[work->guard->factor][1];
    PieceWriter writer = begin(work);
    Overlap at = first_overlap(&a, &b);
    do {
        const int64_t base = (at.a->base - at.b->base) * sign;
        const uint32_t zero = first_lane_at_least(&at, base, stride, 0),
                       positive = first_lane_at_least(&at, base, stride, 1);
        if (zero > at.first)
            pieces_put(&writer, if_equal[-sign], zero);
        if (positive > zero)
            pieces_put(&writer, if_equal[0], positive);
        if (at.end > positive)
            pieces_put(&writer, if_equal[sign], at.end);
    } while (next_overlap(&at));
    return give_mask(work, writer);
}

/* The factor is a truth table, whose bit 2a + b is the result for a and b. */
ALWAYS_INLINE int64_t look_up_bases(int64_t a, int64_t b, int64_t table) {
    return -(table >> ((a & 2) | (b & 1)) & 1);
}

bool pieces_logic(const RuleInput *work) {
    Pieces a, b;
    return read_constant_pieces(work, &a, &b) && give_mask(work, combine(work, &a, &b, look_up_bases));
}
