#include "tools/explain/wide.h"

#include "cpu/formats.h"
#include "support/random.h"
#include "tools/explain/exact.h"

#define TF32_ROUNDOFF 0x1p-10        /* it truncates */
#define APPROXIMATE_ROUNDOFF 0x1p-10 /* of the coarsest instruction that inline PTX may use, tanh.approx */
#define LEAST_NOISE 0x1p-44          /* well above float64's own rounding */
enum { FLOAT32_MARGIN = 4 /* its library functions are a few units off */ };

static bool is_float(const IrValue *value) {
    return value->type->kind == IR_BLOCK && element_is_float(value->type->element);
}

double *wide_numbers(Wide *wide, const IrValue *value) {
    Observer *observer = &wide->replay.base;
    const double *shadow = shadows_read(wide_shadows(wide), value);
    return shadow ? memcpy(observer_scratch(observer, value->type->count), shadow,
                           value->type->count * sizeof *shadow)
                  : observer_numbers(observer, value);
}

/* Whole numbers and short fractions, such as indices and halves, are what they were meant to be. */
static bool is_round(double number) { return !(bits_of_double(number) << 18) || number == trunc(number); }

/* From -1 to 1. */
static double draw(const Wide *wide, uint64_t key) {
    uint64_t state = (wide->seed / 2 << 48) + key;
    return (2 * random_fraction(&state) - 1) * (wide->seed % 2 ? -1 : 1);
}

static double roundoff_of(Element element) {
    return MAX(ELEMENTS[element].unit_roundoff * (element == ELEMENT_F32 ? FLOAT32_MARGIN : 1), LEAST_NOISE);
}

void wide_disturb(Wide *wide, double *numbers, uint32_t count, Element element, double roundoff) {
    if (!wide->disturbs_ops)
        return;
    const double relative = MAX(MAX(roundoff, roundoff_of(element)), wide->least_roundoff);
    for (uint32_t i = 0; i < count; i++)
        if (!is_round(numbers[i]))
            numbers[i] += draw(wide, wide->draws + i) *
                          (relative * fabs(numbers[i]) + ELEMENTS[element].least_subnormal / 2);
    wide->draws += count;
}

double wide_note_error(Wide *wide, const IrValue *value, double rounded, double exact) {
    WideValue *known = &wide->values[value->id];
    if (rounded == exact || !isfinite(exact)) {
        known->squared_size += isfinite(exact) ? exact * exact : 0;
        return 0;
    }
    known->squared_error += isnan(rounded) ? INFINITY : (rounded - exact) * (rounded - exact);
    known->squared_size += exact * exact;
    return known->rounds ? rounded - exact : 0;
}

static void apply_join(const Wide *wide, double *numbers, uint32_t count) {
    const IrValue *other = wide->values[wide->join.other].value;
    const double *others = other ? shadows_read(wide_shadows(wide), other) : NULL;
    for (uint32_t i = 0; others && i < count; i++) {
        const double with = others[i / (uint32_t)wide->join.stride % other->type->count];
        switch (*wide->join.sign) {
        case '*': numbers[i] *= with; break;
        case '/': numbers[i] /= with; break;
        case '+': numbers[i] += with; break;
        default: numbers[i] -= with;
        }
    }
}

void wide_define(Wide *wide, const IrValue *value, double *numbers) {
    WideValue *known = &wide->values[value->id];
    if (!known->value)
        known->first = *numbers;
    known->value = value;
    if ((int)value->id == wide->join.id && wide->join.operand < 0)
        apply_join(wide, numbers, value->type->count);
    for (uint32_t i = 0; value->id == wide->tweak.id && i < value->type->count; i++)
        numbers[i] = numbers[i] * wide->tweak.factor + wide->tweak.offset;
    memcpy(shadows_open(&wide->replay.base, wide_shadows(wide), value), numbers,
           value->type->count * sizeof *numbers);
}

/* A constant or an argument was rounded to its type before the kernel saw it, alike for all elements. */
static void define_constant(Wide *wide, const IrValue *value) {
    double *numbers = observer_numbers(&wide->replay.base, value);
    const double error =
        wide->disturbs_constants ? copysign(roundoff_of(value->type->element), draw(wide, value->id)) : 0;
    for (uint32_t i = 0; i < value->type->count; i++)
        numbers[i] *= is_round(numbers[i]) ? 1 : 1 + error;
    wide_define(wide, value, numbers);
}

static void follow_move(Wide *wide, const IrOp *op) {
    EACH (operand, op->operands)
        if (!shadows_read(wide_shadows(wide), *operand))
            wide_define(wide, *operand, wide_numbers(wide, *operand));
    EACH (result, op->results)
        shadows_move(&wide->replay.base, wide_shadows(wide), *result);
}

static void follow_gather(Wide *wide, const IrOp *op) {
    const IrValue *result = ir_result(op);
    const double *from = wide_numbers(wide, ir_operand(op, 0)),
                 *places = wide_numbers(wide, ir_operand(op, 1));
    double *out = observer_numbers(&wide->replay.base, result);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const IrElements source = ir_gathered_from((IrElement){result, i}, (int64_t)MIN(places[i], 0x1p62));
        out[i] = source.count ? from[source.first.index] : out[i];
    }
    wide_define(wide, result, out);
}

/* A conversion that changes no lane shares its operand's. */
static bool has_own_lanes(const Event *event, const IrValue *result) {
    bool has = true;
    EACH (operand, event->op->operands)
        has &= event_value(event, *operand).lanes != event_value(event, result).lanes;
    return has;
}

/* An integer that floats decide: a comparison, a cast or an index. One that has saturated stays. */
static void decide(Observer *observer, const IrValue *result, double *numbers) {
    const double *own = observer_numbers(observer, result);
    const double limit = ldexp(1, MIN(ELEMENTS[result->type->element].bits - 1, 52));
    bool differs = false, is_exact = true;
    for (uint32_t i = 0; i < result->type->count; i++) {
        const bool fits = numbers[i] >= -limit && numbers[i] < limit &&
                          (numbers[i] >= 0 || result->definition->code != IR_FPTOUI);
        numbers[i] = fits ? numbers[i] : own[i];
        differs |= numbers[i] != own[i];
        is_exact &= fabs(own[i]) <= limit;
    }
    if (differs && is_exact && has_own_lanes(observer->event, result))
        observer_overwrite(observer, result, numbers);
}

/* The op's own error is how far it is from float64 on the operands that it really had. */
static void add_real_errors(Wide *wide, const IrOp *op, double **results) {
    Observer *observer = &wide->replay.base;
    double *operands[EXACT_MOST_VALUES] = {0}, *exact[EXACT_MOST_VALUES] = {0};
    for (uint32_t i = 0; i < op->operands.count; i++)
        operands[i] = observer_numbers(observer, ir_operand(op, i));
    exact_compute(observer, op, operands, exact);
    for (uint32_t which = 0; which < op->results.count; which++) {
        const IrValue *result = op->results.items[which];
        const double *rounded = observer_numbers(observer, result);
        for (uint32_t i = 0; is_float(result) && i < result->type->count; i++)
            results[which][i] += wide_note_error(wide, result, rounded[i], exact[which][i]);
    }
}

static bool may_round(const IrOp *op) {
    if (ir_family(op) == IR_ALONG_AXIS)
        return ir_combiner(op).rounds;
    return ir_family(op) != IR_ELEMENTWISE || ir_has_trait(op, IR_ROUNDS) || op->code == IR_EXTERN ||
           (ir_has_trait(op, IR_CONVERTS) && op->code != IR_EXTF);
}

/* A sum's errors go with its terms, which may cancel. */
static void disturb_terms(Wide *wide, const IrOp *op, double **operands) {
    const bool is_dot = op->code == IR_DOT;
    const IrDotPrecision precision =
        is_dot ? plan_dot_precision(plan_settings(wide->replay.base.plan), op) : IR_IEEE;
    const double roundoff = precision == IR_TF32 ? TF32_ROUNDOFF : precision == IR_BF16X3 ? 0x1p-16 : 0;
    for (uint32_t i = 0; ir_family(op) != IR_ELEMENTWISE && may_round(op) && i < op->operands.count; i++)
        if (is_float(ir_operand(op, i)))
            wide_disturb(wide, operands[i], ir_operand(op, i)->type->count,
                         (is_dot ? ir_result(op) : ir_operand(op, i))->type->element, i < 2 ? roundoff : 0);
}

static bool compute(Wide *wide, const IrOp *op, double **results) {
    double *operands[EXACT_MOST_VALUES] = {0};
    if (!op->operands.count || op->operands.count > EXACT_MOST_VALUES ||
        op->results.count > EXACT_MOST_VALUES)
        return false;
    for (uint32_t i = 0; i < op->operands.count; i++)
        operands[i] = wide_numbers(wide, ir_operand(op, i));
    if ((int)ir_result(op)->id == wide->join.id && (uint32_t)wide->join.operand < op->operands.count)
        apply_join(wide, operands[wide->join.operand],
                   ir_operand(op, (uint32_t)wide->join.operand)->type->count);
    disturb_terms(wide, op, operands);
    if (!exact_compute(&wide->replay.base, op, operands, results))
        return false;
    bool rounds = wide->measures;
    EACH (result, op->results)
        rounds |= wide->values[(*result)->id].rounds;
    if (rounds && may_round(op))
        add_real_errors(wide, op, results);
    return true;
}

/* A maximum may pass a NaN on or drop it, and the op itself knows which. */
static void keep_nans(Observer *observer, const IrValue *result, double *numbers) {
    const double *own = observer_numbers(observer, result);
    for (uint32_t i = 0; i < result->type->count; i++)
        numbers[i] = isnan(own[i]) ? own[i] : numbers[i];
}

static void follow_computation(Wide *wide, const IrOp *op) {
    Observer *observer = &wide->replay.base;
    double *results[EXACT_MOST_VALUES] = {0};
    const bool is_followed = compute(wide, op, results);
    for (uint32_t i = 0; i < op->results.count; i++) {
        const IrValue *result = op->results.items[i];
        wide->values[result->id].is_unfollowed |= !is_followed;
        if (!is_float(result)) {
            wide->values[result->id].value = result;
            if (is_followed)
                decide(observer, result, results[i]);
            continue;
        }
        double *numbers = is_followed ? results[i] : observer_numbers(observer, result);
        if (may_round(op))
            wide_disturb(wide, numbers, result->type->count, result->type->element,
                         op->code == IR_INLINE_ASM ? APPROXIMATE_ROUNDOFF : 0);
        else if (ir_has_trait(op, IR_PICKS) || op->code == IR_CLAMPF)
            keep_nans(observer, result, numbers);
        wide_define(wide, result, numbers);
        if (has_own_lanes(observer->event, result))
            observer_overwrite(observer, result, numbers);
    }
}

static void follow_op(Wide *wide, const IrOp *op) {
    bool has_float = false;
    EACH (operand, op->operands)
        has_float |= is_float(*operand);
    EACH (result, op->results)
        has_float |= is_float(*result);
    if (!has_float || !op->results.count)
        return;
    switch (ir_family(op)) {
    case IR_SOURCE: define_constant(wide, ir_result(op)); break;
    case IR_MOVE: follow_move(wide, op); break;
    case IR_LOOKUP: follow_gather(wide, op); break;
    case IR_ELEMENTWISE:
    case IR_PACKED:
    case IR_PRODUCT:
    case IR_ALONG_AXIS: follow_computation(wide, op); break;
    case IR_COUNTING:
    case IR_ACCESS: /* it has another event */
    case IR_WINDOW:
    case IR_EFFECT:
    case IR_CONTROL: break;
    }
}

static void hear(void *self) {
    Wide *wide = self;
    const Event *event = wide->replay.base.event;
    if (event->kind == EVENT_START) {
        EACH (parameter, ir_entry(&plan_function(wide->replay.base.plan)->body)->arguments)
            if (is_float(*parameter))
                define_constant(wide, *parameter);
    } else if (event->kind == EVENT_ACCESS) {
        wide_access(wide);
    } else if (event->kind == EVENT_PASS) {
        shadows_pass(&wide->replay.base, wide_shadows(wide));
    } else if (event->kind == EVENT_AFTER_OP && ir_family(event->op) == IR_ACCESS) {
        wide_finish_access(wide);
    } else if (event->kind == EVENT_AFTER_OP) {
        follow_op(wide, event->op);
    }
}

static void *create_program(void *self) {
    Observer *observer = self;
    const Shadows shadows = shadows_create(observer, sizeof(double));
    return arena_copy(&observer->arena, &shadows, sizeof shadows);
}

static void prepare(void *self) {
    Wide *wide = self;
    const json_t *request = wide->replay.request, *tweak = json_object_get(request, "tweak"), *id;
    const char *noise = json_string_value(json_object_get(request, "noise"));
    const uint32_t count = plan_value_count(wide->replay.base.plan);
    wide->values = NEW_ARRAY(&wide->replay.base.arena, WideValue, count);
    size_t index;
    json_array_foreach(json_object_get(request, "rounds"), index, id)
        wide->values[(uint64_t)json_integer_value(id) % count]
            .rounds = true;
    wide->surveys = json_is_true(json_object_get(request, "survey"));
    wide->measures = json_is_true(json_object_get(request, "measures"));
    wide->disturbs_ops = noise && same_text(noise, "ops");
    wide->disturbs_constants = noise && same_text(noise, "constants");
    wide->seed = (uint64_t)json_integer_value(json_object_get(request, "seed"));
    wide->least_roundoff = json_number_value(json_object_get(request, "least_roundoff"));
    if (json_unpack(json_object_get(request, "join"), "[iiiis]", &wide->join.id, &wide->join.operand,
                    &wide->join.other, &wide->join.stride, &wide->join.sign) ||
        (uint32_t)wide->join.other >= count || wide->join.stride < 1)
        wide->join.id = -1;
    wide->tweak.id = tweak ? json_integer_value(json_array_get(tweak, 0)) : -1;
    wide->tweak.factor = json_number_value(json_array_get(tweak, 1));
    wide->tweak.offset = json_number_value(json_array_get(tweak, 2));
}

static void describe(Wide *wide, const WideValue *known) {
    const IrValue *value = known->value;
    const IrOp *op = value->definition;
    const bool is_parameter = !op && value->block == ir_entry(&plan_function(wide->replay.base.plan)->body);
    if (!op && !is_parameter)
        return;
    const double error = known->squared_error == 0 ? 0 : sqrt(known->squared_error / known->squared_size);
    const char *precision =
        op && op->code == IR_DOT
            ? IR_DOT_PRECISIONS[plan_dot_precision(plan_settings(wide->replay.base.plan), op)]
            : "";
    json_t *entry = replay_describe(&wide->replay, known->is_unfollowed ? "unfollowed" : "values",
                                    op ? ir_name(op) : "argument", op ? op->location : value->location);
    json_object_update_new(entry, json_pack("{sisssssssfsbsbsbsbsf}", "id", (int)value->id, "type",
                                            ELEMENTS[value->type->element].user_name, "variable",
                                            value->variable ? value->variable : "", "precision", precision,
                                            "error", error < 1 ? error : 1.0, "is_float", is_float(value),
                                            "is_scalar", value->type->count == 1, "is_stored",
                                            known->is_stored, "is_finite", (bool)isfinite(known->first),
                                            "first", isfinite(known->first) ? known->first : 0.0));
    json_t *shape = json_array();
    for (uint32_t axis = 0; axis < value->type->rank; axis++)
        json_array_append_new(shape, json_integer(value->type->shape[axis]));
    json_object_set_new(entry, "shape", shape);
}

static void conclude(void *self) {
    Wide *wide = self;
    for (uint32_t id = 0; wide->surveys && id < plan_value_count(wide->replay.base.plan); id++)
        if (wide->values[id].value)
            describe(wide, &wide->values[id]);
}

bool replay_wide(const Replayer *replay, Diagnostic *error) {
    static const ObserverKind kind = {prepare, create_program, hear};
    Wide wide = {*replay};
    return replay_observe(&wide.replay, &kind, conclude, error);
}
