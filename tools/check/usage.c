/* Whether a kernel makes use of what its launch gives it. Right kernels may not, so these are warnings. */
#include "support/number.h"
#include "tools/check/checker.h"

#include <limits.h>

void check_announce_at_launch(const Launch *launch, Diagnostic *finding) {
    Session *session = launch->session;
    char file[PATH_MAX], text[400];
    Location place = {file, .line_text = text};
    if (session->host.locate_launch &&
        session->host.locate_launch(file, sizeof file, &place.line, text, sizeof text)) {
        place.column = (uint32_t)strspn(text, " \t");
        diagnostic_add_note(finding, &place, "is the launch");
    }
    if (!finding_is_ignored(session, launch->kernel, finding))
        session_announce(session, launch->kernel, finding, 1);
}

static bool asks_for_axis(const IrRegion *region, int axis) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            if (((*op)->code == IR_PROGRAM_ID && ir_choice(*op, "axis", IR_GRID_AXES) == axis) ||
                (*op)->code == IR_INLINE_ASM)
                return true;
            EACH (inner, (*op)->regions)
                if (asks_for_axis(*inner, axis))
                    return true;
        }
    }
    return false;
}

void check_grid(Launch *launch, const Plan *plan) {
    for (int axis = 0; axis < 3 && finding_kind_is_on(launch->session, "unused-axis"); axis++) {
        if (launch->grid[axis] < 2 || asks_for_axis(&plan_function(plan)->body, axis) ||
            check_sees_order(plan))
            continue;
        Diagnostic finding;
        diagnostic_set(
            &finding, SEVERITY_WARNING, "unused-axis", launch->kernel->original->location,
            "the grid has %u programs along axis %d, but the kernel never asks for tl.program_id(%d)",
            launch->grid[axis], axis, axis);
        diagnostic_add_detail(&finding, "so they all do the same work");
        check_announce_at_launch(launch, &finding);
    }
}

static bool is_told_of(const Launch *launch, int64_t stride) {
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (!is_tensor_type(launch_type(launch, i)) && launch->arguments[i].lane == stride)
            return true;
    EACH (constant, launch->kernel->constants) {
        int64_t number;
        if (number_read_integer(constant->text, 64, &number) && number == stride)
            return true;
    }
    return false;
}

static bool has_strides_of(const Checker *checker, const Tensor *own) {
    for (const Tensor *other = checker->tensors;
         other < checker->tensors + checker->base.launch->argument_count; other++)
        if (other->name && other->count == own->count &&
            memcmp(other->view.strides, own->view.strides, own->view.rank * sizeof(int64_t)) != 0)
            return false;
    return true;
}

/* One that a contiguous tensor would not have, and that is not among the arguments. */
static bool has_untold_stride(const Launch *launch, const TensorView *view) {
    TensorView contiguous = *view;
    tensor_make_contiguous(&contiguous);
    for (uint32_t axis = 0; axis < view->rank; axis++)
        if (view->shape[axis] > 1 && view->strides[axis] > 1 &&
            view->strides[axis] != contiguous.strides[axis] && !is_told_of(launch, view->strides[axis]))
            return true;
    return false;
}

static bool is_product(const IrOp *op) { return ir_family(op) == IR_PRODUCT; }
static bool is_along_axis(const IrOp *op) { return ir_family(op) == IR_ALONG_AXIS; }

/* A kernel that treats all elements alike may take them in any order, provided that all its tensors have the
 * same. One that works along rows may likewise take the rows in any. */
static bool suits_any_order(const Checker *checker, const Tensor *tensor) {
    const IrRegion *body = &plan_function(checker->base.plan)->body;
    const bool has_whole_rows = tensor->view.strides[tensor->view.rank - 1] == 1;
    return has_strides_of(checker, tensor) && !ir_has_op(body, is_product) &&
           (has_whole_rows || !ir_has_op(body, is_along_axis));
}

static bool is_misread(const Checker *checker, uint32_t argument) {
    const Tensor *tensor = &checker->tensors[argument];
    return tensor->name && !checker->has_partial_view[argument] &&
           has_untold_stride(checker->base.launch, &tensor->view) && !suits_any_order(checker, tensor);
}

bool checker_suspects_strides(const Checker *checker) {
    for (uint32_t i = 0; i < checker->base.launch->argument_count; i++)
        if (is_misread(checker, i))
            return finding_kind_is_on(checker->base.launch->session, "strides");
    return false;
}

void check_strides(Checker *checker) {
    const Event *event = checker->base.event;
    const Tensor *tensor = event->site->provenance < 0 ? NULL : &checker->tensors[event->site->provenance];
    if (!tensor || ir_has_trait(event->op, IR_VIA_DESCRIPTOR) ||
        !is_misread(checker, (uint32_t)event->site->provenance))
        return;
    Diagnostic *finding = checker_start_warning(checker, "strides");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message,
                "`%s` is not contiguous, and the kernel is not told its strides", tensor->name);
    text_append(finding->detail, sizeof finding->detail, "it is ");
    tensor_append_type(finding->detail, sizeof finding->detail, tensor);
    tensor_append_numbers(finding->detail, sizeof finding->detail, " with strides ", tensor->view.strides,
                          tensor->view.rank);
    diagnostic_add_detail(
        finding, "help: pass its strides, or call .contiguous(); torch.empty_like keeps a transpose");
    checker_finish_finding(checker, 0);
}
