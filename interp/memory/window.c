#include "interp/memory/window.h"

#include "interp/plan/lower.h"

/* Making and moving windows */

typedef struct {
    SlotId out, base;
    SlotList numbers; /* the shape, the strides, then any offsets */
    uint32_t rank;
    bool pads_with_nan;
    bool is_argument; /* made by the host, whose launch says how it pads */
} MakeWindow;

static const int64_t BLANK[WINDOW_BITS + 1];

static bool run_make_window(Frame *frame, const Instruction *instruction) {
    const MakeWindow *make = instruction->detail;
    Window *window = frame->lanes[make->out];
    memcpy(window, BLANK, sizeof BLANK);
    window->base = scalar_in(frame, make->base);
    window->pads_with_nan =
        make->is_argument ? frame->run->params->arguments[make->base].pads_with_nan : make->pads_with_nan;
    int64_t *const fields[] = {window->shape, window->strides, window->offsets};
    const SlotId *number = make->numbers.items;
    for (size_t field = 0; number < make->numbers.items + make->numbers.count; field++)
        for (uint32_t axis = 0; axis < make->rank; axis++)
            fields[field][axis] = scalar_in(frame, *number++);
    return true;
}

static SlotList input_values(Planner *p, IrValue *const *values, uint32_t count) {
    SlotList slots = {0};
    for (uint32_t i = 0; i < count; i++)
        PUSH(p->arena, slots, plan_input(p, term_of(p, values[i])));
    return slots;
}

static void emit_make_window(Planner *p, const IrValue *result, MakeWindow make, IrValue *const *parts,
                             uint32_t count) {
    Term window = term_new(p, WINDOW_BITS, 8);
    make.rank = result->type->rank;
    make.base = plan_input(p, term_of(p, parts[0]));
    make.numbers = input_values(p, parts + 1, count - 1);
    make.out = plan_output(p, window);
    emit_instruction(p, run_make_window, arena_copy(p->arena, &make, sizeof make));
    bind_term(p, result, window);
}

void lower_make_window(Planner *p) {
    MakeWindow make = {.pads_with_nan = ir_integer(p->op, "padding", 0) == PAD_WITH_NAN};
    emit_make_window(p, ir_result(p->op), make, p->op->operands.items, p->op->operands.count);
}

void window_bind_argument(Planner *p, uint32_t index) {
    const IrValueList arguments = ir_entry(&p->plan->kernel->body)->arguments;
    const IrValue *descriptor = arguments.items[index];
    const uint32_t count = 1 + 2 * descriptor->type->rank;
    for (uint32_t i = index + 1; i < index + count; i++)
        if (i >= arguments.count || arguments.items[i]->type->rank ||
            !element_is_integer(arguments.items[i]->type->element))
            arena_throw(p->arena, "invalid-ir", descriptor->location,
                        "a descriptor argument must be followed by its shape and strides, %u integers in all",
                        count - 1);
    emit_make_window(p, descriptor, (MakeWindow){.is_argument = true}, arguments.items + index, count);
}

typedef struct {
    SlotId out, in;
    SlotList steps;
} Advance;

static bool run_advance(Frame *frame, const Instruction *instruction) {
    const Advance *advance = instruction->detail;
    Window *window = memcpy(frame->lanes[advance->out], frame->lanes[advance->in],
                            varying_lanes(WINDOW_BITS) * sizeof(int64_t));
    for (uint32_t axis = 0; axis < advance->steps.count; axis++)
        window->offsets[axis] = (int64_t)((uint64_t)window->offsets[axis] +
                                          (uint64_t)scalar_in(frame, advance->steps.items[axis]));
    return true;
}

/* A window that control flow never set has no lanes yet. */
static SlotId input_window(Planner *p) {
    return plan_input(p, term_expand(p, operand_term(p, 0), WINDOW_BITS));
}

void lower_advance(Planner *p) {
    Term window = term_new(p, WINDOW_BITS, 8);
    Advance advance = {.in = input_window(p), .out = plan_output(p, window)};
    advance.steps = input_values(p, p->op->operands.items + 1, p->op->operands.count - 1);
    emit_instruction(p, run_advance, arena_copy(p->arena, &advance, sizeof advance));
    bind_term(p, ir_result(p->op), window);
}

/* Using them */

const WindowUse *plan_window_use(Planner *p, const IrType *type) {
    const IrOp *op = p->op;
    const IrType *window = ir_operand(op, 0)->type;
    WindowUse *use = DETAIL(p, WindowUse, .type = window, .window = input_window(p));
    if (window->kind == IR_BLOCK_POINTER) {
        const IrAttribute *axes = ir_attribute(op, "boundaryCheck");
        for (uint32_t i = 0; axes && i < axes->integers.count; i++)
            use->checked_axes |= 1U << axes->integers.items[i];
        return use;
    }
    use->checked_axes = ~0U;
    use->spills = op->code == IR_DESCRIPTOR_STORE && p->plan->settings.target->has_tma;
    use->has_rows = op->code == IR_DESCRIPTOR_GATHER || op->code == IR_DESCRIPTOR_SCATTER;
    use->type = use->has_rows ? type : window;
    for (uint32_t axis = 0; axis < window->rank; axis++) {
        Term offset = term_expand(p, operand_term(p, 1 + axis), varying_all(ir_operand(op, 1 + axis)->type));
        PUSH(p->arena, use->offsets, plan_input(p, offset));
    }
    return use;
}

bool window_pads_with_nan(const Frame *frame, const WindowUse *use) {
    return ((const Window *)frame->lanes[use->window])->pads_with_nan;
}

static int64_t offset_along(Frame *frame, const WindowUse *use, uint32_t axis) {
    const Window *window = frame->lanes[use->window];
    return use->offsets.count ? scalar_in(frame, use->offsets.items[axis]) : window->offsets[axis];
}

static bool is_in_a_buffer(const LaunchParams *params, uint64_t first, uint64_t end) {
    for (const Buffer *buffer = params->buffers; buffer < params->buffers + params->buffer_count; buffer++)
        if (first >= (uintptr_t)buffer->start && first < end &&
            end <= (uintptr_t)buffer->start + buffer->bytes)
            return true;
    return false;
}

/* A GPU clips a store's rows only at the next 16 bytes. Here that ends at the buffer, where `check` tells of
 * it. */
static int64_t length_along(const Frame *frame, const WindowUse *use, uint32_t axis) {
    enum { CLIPPED_BYTES = 16 };
    const Window *window = frame->lanes[use->window];
    if (!use->spills || axis + 1 < use->type->rank || window->shape[axis] <= 0)
        return window->shape[axis];
    const uint64_t size = ELEMENTS[use->type->element].bytes, length = (uint64_t)window->shape[axis],
                   rounded = round_up(length, CLIPPED_BYTES / size);

    uint64_t end = (uint64_t)window->base + rounded * size;
    for (uint32_t outer = 0; outer < axis; outer++)
        end += ((uint64_t)window->shape[outer] - 1) * (uint64_t)window->strides[outer] * size;
    return (int64_t)(is_in_a_buffer(frame->run->params, (uint64_t)window->base, end) ? rounded : length);
}

static bool is_within(int64_t value, int64_t limit) { return value > -limit && value < limit; }

bool window_describe(Frame *frame, const WindowUse *use, Affine *addresses, BoxMask *mask) {
    const Window *window = frame->lanes[use->window];
    const IrType *type = use->type;
    if (use->has_rows || !is_within(window->base, AFFINE_LIMIT))
        return false;
    addresses->base = window->base;
    mask->is_empty = false;
    for (uint32_t axis = 0, dim = 0; axis < type->rank; axis++) {
        const int64_t offset = offset_along(frame, use, axis), side = type->shape[axis];
        int64_t stride = 0, start = 0, from = 0, to = side;
        if (!is_within(window->strides[axis], AFFINE_LIMIT / 8 >> log2_of((uint64_t)side)) ||
            !is_within(offset, AFFINE_LIMIT) || !is_within(window->shape[axis], AFFINE_LIMIT))
            return false;
        stride = window->strides[axis] * ELEMENTS[type->element].bytes;
        if (__builtin_mul_overflow(offset, stride, &start) || !is_within(start, AFFINE_LIMIT))
            return false;
        addresses->base += start;
        if (use->checked_axes >> axis & 1) {
            from = MAX(-offset, 0);
            to = MIN(length_along(frame, use, axis) - offset, side);
        }
        mask->is_empty |= from >= to;
        if (side == 1)
            continue;
        addresses->parts[dim].stride = stride;
        addresses->parts[dim].table = NULL;
        mask->from[dim] = (uint32_t)from;
        mask->to[dim++] = (uint32_t)to;
    }
    return true;
}

/* Each axis in turn spreads the lanes so far over its own indices. */
void window_spell_out(Frame *frame, const WindowUse *use, uint64_t *addresses, int32_t *mask) {
    const Window *window = frame->lanes[use->window];
    const IrType *type = use->type;
    addresses[0] = (uint64_t)window->base;
    mask[0] = -1;
    for (size_t axis = 0, count = 1; axis < type->rank; count *= type->shape[axis++]) {
        const size_t side = type->shape[axis];
        const uint64_t stride = (uint64_t)window->strides[axis] * ELEMENTS[type->element].bytes;
        const SlotId rows = use->has_rows && axis == 0 ? use->offsets.items[0] : 0;
        const void *row_numbers = use->has_rows && axis == 0 ? dense_lanes(frame, rows) : NULL;
        const uint64_t offset = row_numbers ? 0 : (uint64_t)offset_along(frame, use, (uint32_t)axis);
        const uint64_t length = (uint64_t)MAX(length_along(frame, use, (uint32_t)axis), 0);
        const bool is_checked = use->checked_axes >> axis & 1;
        for (size_t outer = count; outer-- > 0;) {
            const uint64_t start = addresses[outer];
            const int32_t is_active = mask[outer];
            for (size_t i = 0; i < side; i++) {
                uint64_t index =
                    row_numbers ? (uint64_t)read_lane(row_numbers, i, frame->slots[rows].bytes) : offset + i;
                addresses[outer * side + i] = start + index * stride;
                mask[outer * side + i] = is_checked && index >= length ? 0 : is_active;
            }
        }
    }
}
