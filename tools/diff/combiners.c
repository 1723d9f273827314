/* Error bounds through a combiner of the user's own, such as a linear recurrence or Welford's. It is run
 * again in float64, up a tree, with a bound on how far a GPU may be from each number. */
#include "tools/diff/bounds.h"
#include "tools/observe/formula.h"

enum { BATCH = 32 };

/* `gross` is the size that the value would have if none of its terms cancelled. A GPU groups the terms in
 * another way, so its partial results, and their roundings, can be that large. */
typedef struct {
    double value, bound, gross;
} Estimate;

/* One step's estimates for several pairs. */
typedef struct {
    double values[BATCH], bounds[BATCH], gross[BATCH];
} StepBatch;

typedef struct {
    Formula formula;
    AxisSplit split;
    bool is_reversed;
    Estimate *blocks[FORMULA_MOST_RESULTS];
    bool *overflows; /* by line: some partial result does, so in a GPU's grouping any may */
    uint32_t earlier[BATCH], later[BATCH], waiting; /* the pairs that are to be combined */
} CombinerTree;

/* A difference on the way to a result, as between two means, is the same in any grouping. */
static double gross_of(const FormulaStep *step, const StepBatch *batches, uint32_t i, double value) {
    const StepBatch *first = &batches[step->operands[0]], *second = &batches[step->operands[1]];
    const double a = first->gross[i], b = second->gross[i], c = batches[step->operands[2]].gross[i];
    const IrOpcode code = step->value->definition->code;
    if (code == IR_ADDF || (code == IR_SUBF && step->is_result))
        return a + b;
    if (code == IR_MULF || code == IR_FMA)
        return a * b + (code == IR_FMA ? c : 0);
    if (code == IR_SELECT)
        return first->values[i] != 0 ? b : c;
    return code == IR_NEGF || code == IR_EXTF || code == IR_TRUNCF ? a : size_of(value);
}

/* Whole numbers, such as counts, are exact up to 1 / u. */
static bool is_exact_count(const RuleLanes *lanes, uint32_t i, double gross) {
    const double a = lanes->values[0][i], b = lanes->values[1][i];
    return lanes->bounds[0][i] + lanes->bounds[1][i] == 0 && a == trunc(a) && b == trunc(b) &&
           gross * unit_roundoff(lanes->to) <= 1;
}

/* A rounding is one unit off. It counts twice, as a GPU's tree may be deeper than ours. */
static void add_own_errors(const IrOp *op, const RuleLanes *lanes, StepBatch *batch) {
    const BoundRule *rule = &BOUND_RULES[op->code];
    const Accuracy accuracy = rule->own_error == OWN_ERROR_APPROXIMATION ? rule->accuracy : (Accuracy){2};
    const double unit = unit_roundoff(lanes->to), largest = largest_finite(lanes->to),
                 least = accuracy.absolute + MAX(least_gap(lanes->to), ELEMENTS[ELEMENT_F32].least_normal);
    const bool keeps_counts = op->code == IR_ADDF || op->code == IR_SITOFP || op->code == IR_UITOFP;
    for (uint32_t i = 0; i < lanes->count; i++) {
        const double gross = size_of(batch->gross[i]),
                     units = accuracy.units + accuracy.units_per_size * size_of(lanes->values[0][i]);
        if (rule->own_error != OWN_ERROR_NONE && gross + accuracy.absolute != 0 &&
            !(keeps_counts && is_exact_count(lanes, i, gross)))
            batch->bounds[i] += units * unit * gross + least;
        batch->bounds[i] = gross > largest ? INFINITY : infinite_if_nan(batch->bounds[i]);
    }
}

static void evaluate_step(const FormulaStep *step, StepBatch *batches, uint32_t count, StepBatch *batch) {
    static const StepBatch absent;
    const IrOp *op = step->value->definition;
    const Element element = step->value->type->element;
    RuleLanes lanes = {count, op->operands.count ? ir_operand(op, 0)->type->element : element, element,
                       .results = batch->values};
    for (uint32_t i = 0; i < COUNT_OF(step->operands); i++) {
        const StepBatch *operand = i < op->operands.count ? &batches[step->operands[i]] : &absent;
        lanes.values[i] = operand->values;
        lanes.bounds[i] = operand->bounds;
    }
    for (uint32_t i = 0; i < count; i++) {
        batch->values[i] =
            step->compute(lanes.values[0][i], lanes.values[1][i], lanes.values[2][i], step->detail);
        batch->gross[i] = gross_of(step, batches, i, batch->values[i]);
        batch->bounds[i] = 0;
    }
    if (op->code == IR_CONSTANT)
        return;
    BOUND_RULES[op->code].carry(&lanes, batch->bounds);
    add_own_errors(op, &lanes, batch);
}

/* Fills in the steps that follow the parameters, and returns whether a comparison could go either way. */
static bool evaluate(const Formula *formula, StepBatch *batches, uint32_t count) {
    bool has_doubt = false;
    for (uint32_t place = 2 * formula->width; place < formula->count; place++) {
        const FormulaStep *step = &formula->steps[place];
        evaluate_step(step, batches, count, &batches[place]);
        for (uint32_t i = 0; !element_is_float(step->value->type->element) && i < count; i++)
            has_doubt |= batches[place].bounds[i] != 0;
    }
    return has_doubt;
}

/* In `a + (b - a) * share`, an error of `a` would count twice, and so in every round. Moving one parameter at
 * a time by its bound shows what it really does. A last pass, which moves none, gives the ops' own errors. */
static void tighten_by_slopes(const Formula *formula, StepBatch *batches, uint32_t count) {
    StepBatch moved[FORMULA_MOST_STEPS];
    double reaches[FORMULA_MOST_RESULTS][BATCH] = {0};
    const uint32_t parameters = 2 * formula->width;
    for (uint32_t chosen = 0; chosen <= parameters; chosen++) {
        for (uint32_t place = 0; place < parameters; place++) {
            for (uint32_t i = 0; i < count; i++) {
                moved[place].values[i] =
                    batches[place].values[i] + (place == chosen ? batches[place].bounds[i] : 0);
                moved[place].bounds[i] = 0;
                moved[place].gross[i] = batches[place].gross[i];
            }
        }
        evaluate(formula, moved, count);
        for (uint32_t which = 0; which < formula->width; which++) {
            const StepBatch *before = &batches[formula->results[which]],
                            *after = &moved[formula->results[which]];
            for (uint32_t i = 0; i < count; i++)
                reaches[which][i] +=
                    chosen < parameters ? fabs(after->values[i] - before->values[i]) : after->bounds[i];
        }
    }
    for (uint32_t which = 0; which < formula->width; which++) {
        double *bounds = batches[formula->results[which]].bounds;
        for (uint32_t i = 0; i < count; i++)
            bounds[i] = fmin(bounds[i], reaches[which][i]);
    }
}

static void put_estimate(StepBatch *batch, uint32_t i, Estimate estimate) {
    batch->values[i] = estimate.value;
    batch->bounds[i] = estimate.bound;
    batch->gross[i] = estimate.gross;
}

static size_t line_of(AxisSplit split, size_t index) {
    return index / split.inner / split.length * split.inner + index % split.inner;
}

static void combine_waiting(CombinerTree *tree) {
    const Formula *formula = &tree->formula;
    StepBatch batches[FORMULA_MOST_STEPS];
    for (uint32_t which = 0; which < formula->width; which++) {
        for (uint32_t i = 0; i < tree->waiting; i++) {
            put_estimate(&batches[which], i, tree->blocks[which][tree->earlier[i]]);
            put_estimate(&batches[formula->width + which], i, tree->blocks[which][tree->later[i]]);
        }
    }
    if (!evaluate(formula, batches, tree->waiting) && formula->subtracts)
        tighten_by_slopes(formula, batches, tree->waiting);
    for (uint32_t which = 0; which < formula->width; which++) {
        const StepBatch *result = &batches[formula->results[which]];
        const double largest = largest_finite(formula->steps[which].value->type->element);
        for (uint32_t i = 0; i < tree->waiting; i++) {
            tree->blocks[which][tree->later[i]] =
                (Estimate){result->values[i], result->bounds[i], result->gross[i]};
            tree->overflows[line_of(tree->split, tree->later[i])] |= result->gross[i] > largest;
        }
    }
    tree->waiting = 0;
}

static uint32_t index_in(const CombinerTree *tree, size_t line, size_t place) {
    const AxisSplit split = tree->split;
    const size_t along = tree->is_reversed ? split.length - 1 - place : place;
    return (uint32_t)((line / split.inner * split.length + along) * split.inner + line % split.inner);
}

/* Places `first`, `first + 2 * reach` and so on each take in the one `reach` before. */
static void combine_round(CombinerTree *tree, size_t first, size_t reach) {
    for (size_t line = 0; line < tree->split.outer * tree->split.inner; line++) {
        for (size_t place = first; place < tree->split.length; place += 2 * reach) {
            tree->earlier[tree->waiting] = index_in(tree, line, place - reach);
            tree->later[tree->waiting++] = index_in(tree, line, place);
            if (tree->waiting == BATCH)
                combine_waiting(tree);
        }
    }
    combine_waiting(tree);
}

/* |GPU - ours| <= |GPU - exact| + |exact - ours|. In our scan some results take just one step from their
 * neighbour, but in a GPU's each may be rounded at every level of a tree. */
static void bound_result(Reference *r, const CombinerTree *tree, uint32_t which) {
    const IrOp *op = r->base.event->op;
    const IrValue *result = op->results.items[which];
    const double *own = observer_numbers(&r->base, result);
    const double levels = op->code == IR_SCAN ? log2_of(tree->split.length) : 0;
    double *out = bound_open(r, result);
    for (uint32_t i = 0; i < result->type->count; i++) {
        const uint32_t index = op->code == IR_SCAN ? i : index_in(tree, i, tree->split.length - 1);
        const Estimate exact = tree->blocks[which][index];
        const double regrouping =
            exact.bound == 0 ? 0 : levels * unit_roundoff(result->type->element) * size_of(exact.gross);
        out[i] = exact.bound + regrouping + distance_between(exact.value, own[i]);
        if (tree->overflows[line_of(tree->split, index)])
            out[i] = INFINITY;
    }
}

bool bound_combiner(Reference *r, AxisSplit split, bool is_reversed) {
    const IrOp *op = r->base.event->op;
    CombinerTree tree = {.split = split, .is_reversed = is_reversed};
    if (!formula_read(&tree.formula, op))
        return false;
    const size_t lines = split.outer * split.inner;
    tree.overflows = memset(observer_scratch(&r->base, lines), 0, lines * sizeof(bool));
    for (uint32_t which = 0; which < op->operands.count; which++) {
        const IrValue *operand = ir_operand(op, which);
        const double *values = observer_numbers(&r->base, operand), *bounds = bounds_of(r, operand);
        tree.blocks[which] =
            observer_scratch(&r->base, operand->type->count * sizeof(Estimate) / sizeof(double));
        for (uint32_t i = 0; i < operand->type->count; i++)
            tree.blocks[which][i] = (Estimate){values[i], bounds[i], size_of(values[i])};
    }
    /* Brent and Kung's scan: up the tree, and down again. */
    for (size_t reach = 1; reach < split.length; reach *= 2)
        combine_round(&tree, 2 * reach - 1, reach);
    for (size_t reach = split.length / 4; op->code == IR_SCAN && reach; reach /= 2)
        combine_round(&tree, 3 * reach - 1, reach);
    for (uint32_t which = 0; which < op->results.count; which++)
        bound_result(r, &tree, which);
    return true;
}
