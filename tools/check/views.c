/* Accesses that stay within a storage, but miss the elements of the tensor that was passed. */
#include "tools/check/checker.h"

typedef struct {
    Checker *checker;
    const Tensor *tensor; /* NULL if any place in the buffer will do */
    bool has_reported;
} Walk;

static void append_action(Diagnostic *finding, const Event *event, uint32_t index) {
    append_lane_name(finding->detail, sizeof finding->detail, event->site->block, index);
    append_text(finding->detail, sizeof finding->detail,
                ir_has_trait(event->op, IR_WRITES) ? " writes " : " reads ");
}

static void report_misaligned(Checker *checker, MemoryRun run, unsigned size) {
    Diagnostic *finding = start_finding(checker, "out-of-bounds");
    if (!finding)
        return;
    append_text(finding->message, sizeof finding->message, "misaligned access: a GPU faults on it");
    append_action(finding, checker->event, run.index);
    append_text(
        finding->detail, sizeof finding->detail, "a %s at an address that is %u past a multiple of %u",
        ELEMENTS[checker->event->site->block->element].user_name, (unsigned)(run.address % size), size);
    finish_finding(checker, run.index);
}

static void report_outside(Checker *checker, const Tensor *tensor, size_t byte, uint32_t index) {
    Diagnostic *finding = start_finding(checker, "outside-view");
    if (!finding)
        return;
    append_text(finding->message, sizeof finding->message,
                "%s `%s` is within its storage, but not among its elements",
                ir_has_trait(checker->event->op, IR_WRITES) ? "write to" : "load from", tensor->name);
    append_action(finding, checker->event, index);
    const long long distance = (long long)(byte - tensor->offset) / ELEMENTS[tensor->element].bytes;
    append_text(finding->detail, sizeof finding->detail, "%s %c %lld; `%s` is ", tensor->name,
                distance < 0 ? '-' : '+', distance < 0 ? -distance : distance, tensor->name);
    append_tensor_type(finding->detail, sizeof finding->detail, tensor);
    append_numbers(finding->detail, sizeof finding->detail, " with strides ", tensor->view.strides,
                   tensor->view.rank);
    finish_finding(checker, index);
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

static void check_run(void *context, MemoryRun run) {
    Walk *walk = context;
    const unsigned size = ELEMENTS[walk->checker->event->site->block->element].bytes;
    if (walk->has_reported)
        return;
    if (run.address & (size - 1)) {
        report_misaligned(walk->checker, run, size);
        walk->has_reported = true;
    } else if (walk->tensor) {
        const size_t start = run.address - (uintptr_t)walk->checker->job->buffers[walk->tensor->buffer].start;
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
    return bytes_within(tensor, 0) >= checker->job->buffers[tensor->buffer].bytes;
}

bool *find_partial_views(Checker *checker) {
    bool *is_partial = NEW_ARRAY(&checker->arena, bool, checker->job->argument_count);
    for (uint32_t i = 0; i < checker->job->argument_count; i++)
        is_partial[i] = checker->tensors[i].view.is_known && !fills_buffer(checker, &checker->tensors[i]);
    return is_partial;
}

void check_view_and_alignment(Checker *checker) {
    const AccessSite *site = checker->event->site;
    const Tensor *tensor = site->origin >= 0 ? &checker->tensors[site->origin] : NULL;
    const unsigned size = ELEMENTS[site->block->element].bytes;
    const bool is_partial = tensor && checker->has_partial_view[site->origin];
    /* Without a cast, a pointer moves by whole elements. */
    if (tensor && !is_partial && !checker->casts_pointers &&
        (uint64_t)checker->job->arguments[site->origin].lane % size == 0)
        return;
    event_each_run(checker->event, check_run, &(Walk){checker, is_partial ? tensor : NULL, false});
}
