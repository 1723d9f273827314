#include "tools/explain/exact.h"

#include "cpu/libdevice.h"

#include <math.h>

static bool compute_elementwise(const IrOp *op, double *const *operands, double *out) {
    const FormulaStep step = formula_step(op);
    const uint32_t count = ir_result(op)->type->count;
    const double *in[3];
    uint32_t wraps[3];
    for (uint32_t i = 0; i < 3; i++) {
        const uint32_t operand = MIN(i, op->operands.count - 1);
        in[i] = operands[operand];
        wraps[i] = ir_operand(op, operand)->type->count - 1; /* a select may have one condition for all */
    }
    for (uint32_t i = 0; step.compute && i < count; i++)
        out[i] = step.compute(in[0][i & wraps[0]], in[1][i & wraps[1]], in[2][i & wraps[2]], step.detail);
    return step.compute;
}

/* The operand's lanes are sign-extended. */
static void compute_from_unsigned(const IrOp *op, const double *in, double *out) {
    const double period = ldexp(1, ELEMENTS[ir_operand(op, 0)->type->element].bits);
    for (uint32_t i = 0; i < ir_result(op)->type->count; i++)
        out[i] = in[i] < 0 ? in[i] + period : in[i];
}

static bool takes_float64(const IrOp *op, const LoopInfo *info) {
    bool fits = info->result_bytes == 8 && info->arity == op->operands.count;
    for (uint32_t i = 0; fits && i < info->arity; i++)
        fits = !element_is_float(ir_operand(op, i)->type->element) || info->operand_bytes[i] == 8;
    return fits;
}

/* libdevice's twin of `expf` is `exp`, that of `fdiv_rn` is `ddiv_rn`, and that of `math.sin` is `sin`. */
static Loop *find_float64_twin(const Cpu *cpu, const IrOp *op) {
    static const char *const irregular[][2] = {
        {"fdividef", "ddiv_rn"}, {"frsqrt_rn", "rsqrt"}, {"fmaf_rn", "fma"}};
    const char *name =
        op->code == IR_EXTERN ? ir_text(op, "symbol") + strlen("__nv_") : strchr(ir_name(op), '.') + 1;
    name += strncmp(name, "fast_", strlen("fast_")) ? 0 : strlen("fast_");
    for (size_t i = 0; i < COUNT_OF(irregular); i++)
        name = same_text(name, irregular[i][0]) ? irregular[i][1] : name;
    char spellings[3][64];
    snprintf(spellings[0], sizeof *spellings, "%s", name);
    snprintf(spellings[1], sizeof *spellings, "%.*s", (int)strlen(name) - 1, name);
    snprintf(spellings[2], sizeof *spellings, "d%s", name + (*name == 'f'));
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const LoopInfo *info;
        Loop *loop = cpu_find_libdevice_loop(cpu, spellings[i], &info);
        if (loop && takes_float64(op, info))
            return loop;
    }
    return NULL;
}

static bool compute_libdevice(Observer *observer, const IrOp *op, double *const *operands, double *out) {
    Loop *loop = element_is_float(ir_result(op)->type->element) ? find_float64_twin(observer->cpu, op) : NULL;
    Lanes in[MAX_LOOP_OPERANDS];
    for (uint32_t i = 0; loop && i < op->operands.count; i++) {
        const IrValue *operand = ir_operand(op, i);
        pad_lanes(operands[i], operand->type->count, sizeof(double));
        in[i] = all_lanes(element_is_float(operand->type->element) ? operands[i]
                                                                   : observer_lanes(observer, operand));
    }
    if (loop)
        loop(out, in, ir_result(op)->type->count);
    return loop;
}

static void compute_dot(Observer *observer, const IrOp *op, double *const *operands, double *out) {
    const IrType *sum = ir_result(op)->type, *left = ir_operand(op, 0)->type;
    const size_t rows = sum->shape[sum->rank - 2], columns = sum->shape[sum->rank - 1],
                 depth = left->shape[left->rank - 1];
    for (size_t batch = 0; batch < sum->count / rows / columns; batch++)
        observer->cpu->dot_f64(
            &(Dot){out + batch * rows * columns, all_lanes(operands[2] + batch * rows * columns),
                   operands[0] + batch * rows * depth, operands[1] + batch * depth * columns, rows, columns,
                   depth, NULL, &(Prefetcher){.waiting = 0}});
}

/* Element `later` of each block takes in element `earlier`. */
static void combine(const Formula *formula, double *const *blocks, size_t earlier, size_t later) {
    double values[FORMULA_MOST_STEPS];
    for (uint32_t i = 0; i < formula->width; i++) {
        values[i] = blocks[i][earlier];
        values[formula->width + i] = blocks[i][later];
    }
    for (uint32_t place = 2 * formula->width; place < formula->count; place++) {
        const FormulaStep *step = &formula->steps[place];
        values[place] =
            step->compute(values[step->operands[0]], values[step->operands[1]], // NOLINT(*.CallAndMessage)
                          values[step->operands[2]], step->detail);
    }
    for (uint32_t i = 0; i < formula->width; i++)
        blocks[i][later] = values[formula->results[i]];
}

/* A reduction is the last element of a scan. */
static bool compute_along_axis(const IrOp *op, double *const *operands, double **results) {
    Formula formula;
    if (!formula_read(&formula, op))
        return false;
    const IrType *type = ir_operand(op, 0)->type;
    const uint32_t axis = (uint32_t)ir_integer(op, "axis", 0);
    const size_t length = type->shape[axis], step = length > 1 ? lowest_bit(varying_of_axis(type, axis)) : 1;
    const bool is_reversed = ir_integer(op, "reverse", false);
    for (size_t line = 0; line < type->count / length; line++) {
        size_t place = line / step * length * step + line % step + (is_reversed ? (length - 1) * step : 0);
        for (size_t i = 1; i < length; i++) {
            const size_t next = is_reversed ? place - step : place + step;
            combine(&formula, operands, place, next);
            place = next;
        }
        for (uint32_t i = 0; op->code == IR_REDUCE && i < formula.width; i++)
            results[i][line] = operands[i][place];
    }
    for (uint32_t i = 0; op->code == IR_SCAN && i < formula.width; i++)
        results[i] = operands[i];
    return true;
}

bool exact_compute(Observer *observer, const IrOp *op, double *const *operands, double **results) {
    for (uint32_t i = 0; i < op->results.count; i++)
        results[i] = observer_scratch(observer, op->results.items[i]->type->count);
    if (op->code == IR_DOT)
        compute_dot(observer, op, operands, *results);
    else if (op->code == IR_UITOFP)
        compute_from_unsigned(op, *operands, *results);
    else if (op->code == IR_FPTOSI || op->code == IR_FPTOUI)
        for (uint32_t i = 0; i < ir_result(op)->type->count; i++)
            results[0][i] = trunc(operands[0][i]);
    else if (ir_family(op) == IR_ALONG_AXIS)
        return compute_along_axis(op, operands, results);
    else
        return ir_family(op) == IR_ELEMENTWISE && (compute_elementwise(op, operands, *results) ||
                                                   compute_libdevice(observer, op, operands, *results));
    return true;
}
