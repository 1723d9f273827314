/* Adds stores of a kernel's intermediate values to its IR. Any executor can run the result, Triton too. */
#include "tools/diff/verdict.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_PROBES = 512,
    MOST_TURNS = 64,              /* of loops, that are kept apart; later ones share the last place */
    ELEMENTS_PER_PROBE = 1 << 18, /* fewer turns are kept of a larger block */
    MOST_LOOPS = 8
};

/* Copies the printed IR, and writes more ops after some of its lines. */
typedef struct {
    FILE *out;
    const char *at; /* in the text: what comes before has been copied */
    Probed *probed;
    const IrOp *loops[MOST_LOOPS];
    uint32_t depth;
} Copier;

static void copy_until(Copier *copier, const char *end) {
    fwrite(copier->at, 1, (size_t)(end - copier->at), copier->out);
    copier->at = end;
}

static const char *after_line(const char *at) { return at + strcspn(at, "\n") + (strchr(at, '\n') != NULL); }

/* An op's text ends before the next line that is indented no further, bar those that go on with its regions.
 */
static const char *end_of_op(const char *at, const IrOp *op) {
    const char *name = ir_result(op)->spelling;
    const size_t length = strcspn(name, "#");
    for (; *at; at = after_line(at)) {
        const size_t indent = strspn(at, " ");
        if (at[indent] != '%' || strncmp(at + indent + 1, name, length) != 0 ||
            !strchr(" :,", at[indent + 1 + length]))
            continue;
        do
            at = after_line(at);
        while (*at && op->regions.count &&
               (strspn(at, " ") > indent || (strspn(at, " ") == indent && strchr("}^", at[indent]))));
        return at;
    }
    return NULL;
}

static const char *cast_to_i32(Element element) {
    if (element == ELEMENT_I32)
        return "bitcast";
    return element < ELEMENT_I32 ? "extui" : "trunci";
}

static const char *cast_to_f64(Element element) {
    if (element_is_float(element))
        return element == ELEMENT_F64 ? "bitcast" : "extf";
    return element == ELEMENT_I1 ? "uitofp" : "sitofp";
}

/* Writes %probe_N_turn, the number of the present turn of the loops around. */
static void write_turn(const Copier *copier, uint32_t n, uint64_t turns) {
    FILE *out = copier->out;
    uint64_t each = turns;
    while (copier->depth > 1 && each > 1 && (uint64_t)1 << log2_of(each) * copier->depth > turns)
        each /= 2;
    fprintf(out,
            "%%probe_%u_each = arith.constant %" PRIu64 " : i32\n%%probe_%u_last = arith.constant %" PRIu64
            " : i32\n",
            n, each, n, each - 1);
    fprintf(out, "%%probe_%u_turn0 = arith.constant 0 : i32\n", n);
    for (uint32_t i = 0; i < copier->depth; i++) {
        const IrOp *loop = copier->loops[i];
        const IrValue *counter = ir_body(loop, 0)->arguments.items[0];
        const char *type = counter->type->name;
        fprintf(out, "%%probe_%u_gone%u = arith.subi %%%s, %%%s : %s\n", n, i, counter->spelling,
                ir_operand(loop, 0)->spelling, type);
        fprintf(out, "%%probe_%u_count%u = arith.divui %%probe_%u_gone%u, %%%s : %s\n", n, i, n, i,
                ir_operand(loop, 2)->spelling, type);
        const Element element = counter->type->element;
        fprintf(out, "%%probe_%u_short%u = arith.%s %%probe_%u_count%u : %s to i32\n", n, i,
                cast_to_i32(element), n, i, type);
        fprintf(out, "%%probe_%u_kept%u = arith.minui %%probe_%u_short%u, %%probe_%u_last : i32\n", n, i, n,
                i, n);
        fprintf(out, "%%probe_%u_outer%u = arith.muli %%probe_%u_turn%u, %%probe_%u_each : i32\n", n, i, n, i,
                n);
        fprintf(out, "%%probe_%u_turn%u = arith.addi %%probe_%u_outer%u, %%probe_%u_kept%u : i32\n", n, i + 1,
                n, i, n, i);
    }
}

static void write_store(const Copier *copier, uint32_t n, const IrValue *value) {
    FILE *out = copier->out;
    const IrType *type = value->type;
    const Element element = type->element;
    const uint32_t count = type->count;
    const char *own = ELEMENTS[element].ir_name;
    fprintf(out, "%%probe_%u_flat = tt.%s %%%s : %s -> tensor<%ux%s>\n", n, type->rank ? "reshape" : "splat",
            value->spelling, type->name, count, own);
    fprintf(out, "%%probe_%u_wide = arith.%s %%probe_%u_flat : tensor<%ux%s> to tensor<%uxf64>\n", n,
            cast_to_f64(element), n, count, own, count);
    fprintf(out, "%%probe_%u_range = tt.make_range {end = %u : i32, start = 0 : i32} : tensor<%uxi32>\n", n,
            count, count);
    fprintf(out, "%%probe_%u_bases = tt.splat %%probe_%u_base : !tt.ptr<f64> -> tensor<%ux!tt.ptr<f64>>\n", n,
            n, count);
    fprintf(out,
            "%%probe_%u_places = tt.addptr %%probe_%u_bases, %%probe_%u_range : tensor<%ux!tt.ptr<f64>>, "
            "tensor<%uxi32>\n",
            n, n, n, count, count);
    fprintf(out, "%%probe_%u_mask = tt.splat %%probe_chosen3 : i1 -> tensor<%uxi1>\n", n, count);
    fprintf(out, "tt.store %%probe_%u_places, %%probe_%u_wide, %%probe_%u_mask : tensor<%ux!tt.ptr<f64>>\n",
            n, n, n, count);
}

static void add_probe(Copier *copier, const IrValue *value) {
    Probed *probed = copier->probed;
    const uint32_t n = probed->count++, count = value->type->count;
    const uint64_t turns = copier->depth ? MIN(MAX(ELEMENTS_PER_PROBE / count, 1U), (uint32_t)MOST_TURNS) : 1;
    probed->probes[n] = (Probe){value, probed->elements, turns};
    write_turn(copier, n, turns);
    fprintf(copier->out,
            "%%probe_%u_count = arith.constant %u : i32\n%%probe_%u_start = arith.constant %" PRIu64
            " : i32\n",
            n, count, n, probed->elements);
    fprintf(copier->out, "%%probe_%u_skip = arith.muli %%probe_%u_turn%u, %%probe_%u_count : i32\n", n, n,
            copier->depth, n);
    fprintf(copier->out, "%%probe_%u_offset = arith.addi %%probe_%u_skip, %%probe_%u_start : i32\n", n, n, n);
    fprintf(copier->out,
            "%%probe_%u_base = tt.addptr %%probe_values, %%probe_%u_offset : !tt.ptr<f64>, i32\n", n, n);
    write_store(copier, n, value);
    probed->elements += turns * count;
}

static bool is_worth_probing(const IrValue *value) {
    const IrOp *op = value->definition;
    const Element element = value->type->element;
    const bool has_number = value->type->kind == IR_BLOCK && element != ELEMENT_POINTER &&
                            !(element_is_float(element) && ELEMENTS[element].bits == 8);
    const bool is_trivial = ir_family(op) == IR_SOURCE || op->code == IR_SPLAT || op->code == IR_BROADCAST ||
                            op->code == IR_EXPAND_DIMS;
    return has_number && !is_trivial && !ir_has_trait(op, IR_WRITES) &&
           (!op->regions.count || ir_has_trait(op, IR_COMBINES));
}

static void probe_region(Copier *copier, const IrRegion *region) {
    EACH (block, region->blocks) {
        EACH (item, (*block)->ops) {
            const IrOp *op = *item;
            const bool is_counted = op->code == IR_FOR && copier->depth < MOST_LOOPS;
            if (is_counted)
                copier->loops[copier->depth++] = op;
            for (uint32_t i = 0; !ir_has_trait(op, IR_COMBINES) && i < op->regions.count; i++)
                probe_region(copier, op->regions.items[i]);
            copier->depth -= is_counted;
            const char *end =
                op->results.count && is_worth_probing(ir_result(op)) ? end_of_op(copier->at, op) : NULL;
            if (end)
                copy_until(copier, end);
            for (uint32_t i = 0; end && i < op->results.count && copier->probed->count < MOST_PROBES; i++)
                if (is_worth_probing(op->results.items[i]))
                    add_probe(copier, op->results.items[i]);
        }
    }
}

static void write_head(Copier *copier, const IrFunction *function, const uint32_t program[3]) {
    const char *body = after_line(strstr(copier->at, "tt.func")), *close = body;
    while (*close != ')')
        close--;
    copy_until(copier, close);
    fprintf(copier->out, "%s%%probe_values: !tt.ptr<f64>",
            ir_entry(&function->body)->arguments.count ? ", " : "");
    copy_until(copier, body);
    fputs("%probe_chosen0 = arith.constant true\n", copier->out);
    for (uint32_t axis = 0; axis < 3; axis++)
        fprintf(copier->out,
                "%%probe_id%u = tt.get_program_id %s : i32\n%%probe_wanted%u = arith.constant %u : i32\n"
                "%%probe_is%u = arith.cmpi eq, %%probe_id%u, %%probe_wanted%u : i32\n"
                "%%probe_chosen%u = arith.andi %%probe_chosen%u, %%probe_is%u : i1\n",
                axis, IR_GRID_AXES[axis], axis, program[axis], axis, axis, axis, axis + 1, axis, axis);
}

bool diff_add_probes(Kernel *kernel, const uint32_t program[3], Probed *probed, Diagnostic *error) {
    *probed = (Probed){.probes = calloc(MOST_PROBES, sizeof(Probe))};
    char *printed = probed->probes ? kernel_as_ir(kernel, error) : NULL;
    /* Read back, the values have the names that the text gives them. */
    bool ok = printed && kernel_parse(&probed->printed, printed, strlen(printed), kernel->file, NULL, error);
    size_t size;
    FILE *out = ok ? open_memstream(&probed->text, &size) : NULL;
    if (out) {
        Copier copier = {out, printed, probed};
        write_head(&copier, probed->printed->original, program);
        probe_region(&copier, &probed->printed->original->body);
        fputs(copier.at, out);
        fclose(out);
    }
    free(printed);
    return probed->text || ((ok || !probed->probes) && out_of_memory(error));
}

void diff_probed_free(Probed *probed) {
    free(probed->text);
    free(probed->probes);
    kernel_free(probed->printed);
}
