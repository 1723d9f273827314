/* Accesses to the launch's memory that are misplaced all the same: misaligned, in a buffer that the pointer
 * did not come from, or beside the elements of the tensor that was passed. */
#include "tools/check/checker.h"

typedef struct {
    Checker *checker;
    const Tensor *tensor; /* NULL if any place in the buffer will do */
    Provenance provenance;
    bool has_reported;
} ViewWalk;

static void append_action(Diagnostic *finding, const Event *event, uint32_t index) {
    checker_append_lane_name(finding->detail, sizeof finding->detail, event->site->block, index);
    text_append(finding->detail, sizeof finding->detail,
                ir_has_trait(event->op, IR_WRITES) ? " writes " : " reads ");
}

static void report_misaligned(Checker *checker, MemoryRun run, unsigned size) {
    Diagnostic *finding = checker_start_finding(checker, "out-of-bounds");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "misaligned access: a GPU faults on it");
    append_action(finding, checker->base.event, run.index);
    text_append(
        finding->detail, sizeof finding->detail, "a %s at an address that is %u past a multiple of %u",
        ELEMENTS[checker->base.event->site->block->element].user_name, (unsigned)(run.address % size), size);
    checker_finish_finding(checker, run.index);
}

static void report_outside(Checker *checker, const Tensor *tensor, size_t byte, uint32_t index) {
    Diagnostic *finding = checker_start_finding(checker, "outside-view");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message,
                "%s `%s` is within its storage, but not among its elements",
                ir_has_trait(checker->base.event->op, IR_WRITES) ? "write to" : "load from", tensor->name);
    append_action(finding, checker->base.event, index);
    const long long distance = (long long)(byte - tensor->offset) / ELEMENTS[tensor->element].bytes;
    text_append(finding->detail, sizeof finding->detail, "%s %c %lld; `%s` is ", tensor->name,
                distance < 0 ? '-' : '+', distance < 0 ? -distance : distance, tensor->name);
    tensor_append_type(finding->detail, sizeof finding->detail, tensor);
    tensor_append_numbers(finding->detail, sizeof finding->detail, " with strides ", tensor->view.strides,
                          tensor->view.rank);
    checker_finish_finding(checker, index);
}

static void report_away_from_home(Checker *checker, Provenance provenance, MemoryRun run) {
    Diagnostic *finding = checker_start_finding(checker, "out-of-bounds");
    const Launch *launch = checker->base.launch;
    if (!finding)
        return;
    const uint32_t buffer =
        launch_buffer_of_address(checker->base.launch, checker->base.event->site->provenance, run.address);
    text_append(finding->message, sizeof finding->message, "a pointer leaves ");
    text_append(finding->message, sizeof finding->message, provenance.argument ? "`%s`" : "%s",
                provenance.argument ? launch_name(launch, provenance.argument - 1)
                                    : "the tensor that it came from");
    text_append(finding->message, sizeof finding->message, ", and lands in another tensor");
    append_action(finding, checker->base.event, run.index);
    tensor_append_element_name(finding->detail, sizeof finding->detail, launch, buffer,
                               run.address - (uintptr_t)launch->buffers[buffer].start, -1);
    checker_finish_finding(checker, run.index);
}

/* The copy engine that serves descriptors takes only multiples of 16 bytes. */
static void check_descriptor(Checker *checker) {
    enum { ALIGNMENT = 16 };
    const Event *event = checker->base.event;
    const IrOp *op = event->op;
    const IrType *type = ir_operand(op, 0)->type;
    const Window *window = event_window(event, ir_operand(op, 0));
    const uint64_t size = ELEMENTS[type->element].bytes;
    const IrValue *column = ir_operand(op, op->operands.count - 1 - (event->site->data != NULL));
    uint64_t bytes = (uint64_t)window->base;
    const char *part = "base address";
    for (uint32_t axis = 0; bytes % ALIGNMENT == 0 && axis < type->rank; axis++) {
        const bool is_last = axis + 1 == type->rank;
        bytes = (uint64_t)(is_last ? event_lane(event, column, 0) : window->strides[axis]) * size;
        part = is_last ? "last offset" : "stride";
    }
    if (bytes % ALIGNMENT == 0 || !plan_settings(checker->base.plan)->target->has_tma)
        return;
    Diagnostic *finding = checker_start_finding(checker, "out-of-bounds");
    if (!finding)
        return;
    text_append(finding->message, sizeof finding->message, "misaligned access through a descriptor");
    diagnostic_add_detail(finding, "its %s is %u bytes past a multiple of %d", part,
                          (unsigned)(bytes % ALIGNMENT), ALIGNMENT);
    checker_finish_finding(checker, 0);
}

/* How many bytes from `byte` on are surely the tensor's; 0 if that one is not. */
static size_t bytes_within(const Tensor *tensor, size_t byte) {
    int64_t index[MAX_VIEW_RANK], elements = 1;
    if (!tensor_find(tensor, byte, index))
        return 0;
    const TensorView *view = &tensor->view;
    /* Axes that continue one another in memory form one stretch. */
    for (int64_t stride = 1, tried = 0; stride != tried;) {
        tried = stride;
        for (uint32_t axis = 0; axis < view->rank; axis++) {
            if (view->strides[axis] == stride && view->shape[axis] > 1) {
                elements += (view->shape[axis] - 1 - index[axis]) * stride;
                stride *= view->shape[axis];
            }
        }
    }
    const size_t size = ELEMENTS[tensor->element].bytes;
    return (size_t)elements * size - (byte - tensor->offset) % size;
}

static void check_run_of_lanes(void *context, MemoryRun run) {
    ViewWalk *walk = context;
    const unsigned size = ELEMENTS[walk->checker->base.event->site->block->element].bytes;
    if (walk->has_reported)
        return;
    if (run.address & (size - 1)) {
        report_misaligned(walk->checker, run, size);
        walk->has_reported = true;
    } else if (walk->provenance.buffer &&
               walk->provenance.buffer !=
                   1 + launch_buffer_of_address(walk->checker->base.launch,
                                                walk->checker->base.event->site->provenance, run.address)) {
        report_away_from_home(walk->checker, walk->provenance, run);
        walk->has_reported = true;
    } else if (walk->tensor) {
        const size_t start =
            run.address - (uintptr_t)walk->checker->base.launch->buffers[walk->tensor->buffer].start;
        for (size_t done = 0, step = 1; step && done < (size_t)run.count * size; done += step) {
            step = bytes_within(walk->tensor, start + done);
            walk->has_reported = !step;
            if (!step)
                report_outside(walk->checker, walk->tensor, start + done,
                               run.index + (uint32_t)(done / size));
        }
    }
}

static bool fills_buffer(const Checker *checker, const Tensor *tensor) {
    return bytes_within(tensor, 0) >= checker->base.launch->buffers[tensor->buffer].bytes;
}

bool *checker_find_partial_views(Checker *checker) {
    bool *is_partial = NEW_ARRAY(&checker->base.arena, bool, checker->base.launch->argument_count);
    for (uint32_t i = 0; i < checker->base.launch->argument_count; i++)
        is_partial[i] = checker->tensors[i].view.is_known && !fills_buffer(checker, &checker->tensors[i]);
    return is_partial;
}

void check_placement(Checker *checker) {
    const AccessSite *site = checker->base.event->site;
    const Provenance provenance = site->provenance < 0
                                      ? checker->program->tags[ir_operand(site->op, 0)->id].provenance
                                      : (Provenance){0, (uint32_t)site->provenance + 1};
    const bool is_partial = provenance.argument && checker->has_partial_view[provenance.argument - 1];
    if (ir_has_trait(site->op, IR_VIA_DESCRIPTOR))
        check_descriptor(checker);
    /* Without a cast, a pointer moves by whole elements. */
    if (site->provenance >= 0 && !is_partial && !checker->casts_pointers &&
        (uint64_t)checker->base.launch->arguments[site->provenance].lane %
                ELEMENTS[site->block->element].bytes ==
            0)
        return;
    event_each_run(checker->base.event, check_run_of_lanes,
                   &(ViewWalk){checker, is_partial ? &checker->tensors[provenance.argument - 1] : NULL,
                               provenance, false});
}
