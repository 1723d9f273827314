/* Accesses to the launch's memory that are misplaced all the same: misaligned, in a buffer that the pointer
 * did not come from, or beside the elements of the tensor that was passed. */
#include "tools/check/checker.h"

typedef struct {
    Checker *checker;
    const Tensor *tensor; /* NULL if any place in the buffer will do */
    Provenance provenance;
    bool has_reported;
    bool has_lanes_inside, has_lanes_outside;
    size_t outside_byte; /* of the first */
    uint32_t outside_index;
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

static bool is_dense(const Tensor *tensor) {
    return tensor->count &&
           bytes_within(tensor, tensor->offset) >= tensor->count * ELEMENTS[tensor->element].bytes;
}

static bool is_in_another_argument(const Checker *checker, const Tensor *own, size_t byte) {
    for (const Tensor *tensor = checker->tensors;
         tensor < checker->tensors + checker->base.launch->argument_count; tensor++)
        if (tensor != own && tensor->name && tensor->buffer == own->buffer &&
            tensor_find(tensor, byte, (int64_t[MAX_VIEW_RANK]){0}))
            return true;
    return false;
}

/* Why it may well be meant, or NULL. A mask that is too wide leaves some lanes inside. */
static const char *excuse_of(const ViewWalk *walk) {
    Checker *checker = walk->checker;
    const Launch *launch = checker->base.launch;
    const Tensor *tensor = walk->tensor;
    const bool writes = ir_has_trait(checker->base.event->op, IR_WRITES);
    const size_t bytes = tensor->count * ELEMENTS[tensor->element].bytes;
    if (is_in_another_argument(checker, tensor, walk->outside_byte))
        return NULL;
    if (launch->argument_info[tensor - checker->tensors].is_sole_view && (writes || is_dense(tensor)))
        return "no other tensor holds that memory, so it is taken for padding";
    if (writes && checker_is_unwritten(checker, tensor->buffer, walk->outside_byte, tensor->element))
        return "nothing has written that memory, so it is taken for padding";
    if (is_dense(tensor) && !walk->has_lanes_inside &&
        (!writes || launch->buffers[tensor->buffer].bytes % bytes == 0))
        return "no lane is inside, so the slice is taken to be passed for its address";
    return NULL;
}

static void report_outside(const ViewWalk *walk) {
    Checker *checker = walk->checker;
    const Tensor *tensor = walk->tensor;
    const size_t byte = walk->outside_byte;
    const uint32_t index = walk->outside_index;
    const char *excuse = excuse_of(walk);
    Diagnostic *finding = (excuse ? checker_start_warning : checker_start_finding)(checker, "outside-view");
    if (!finding)
        return;
    if (excuse && !is_dense(tensor))
        LAST(checker->findings)->padded = tensor;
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
    if (excuse && is_dense(tensor))
        diagnostic_add_detail(finding, "%s", excuse);
    checker_finish_finding(checker, index);
}

static void report_other_buffer(Checker *checker, Provenance provenance, MemoryRun run) {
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
        report_other_buffer(walk->checker, walk->provenance, run);
        walk->has_reported = true;
    } else if (walk->tensor) {
        const size_t start =
            run.address - (uintptr_t)walk->checker->base.launch->buffers[walk->tensor->buffer].start;
        for (size_t done = 0;
             done < (size_t)run.count * size && !(walk->has_lanes_inside && walk->has_lanes_outside);) {
            const size_t step = bytes_within(walk->tensor, start + done);
            if (!step && !walk->has_lanes_outside) {
                walk->outside_byte = start + done;
                walk->outside_index = run.index + (uint32_t)(done / size);
            }
            *(step ? &walk->has_lanes_inside : &walk->has_lanes_outside) = true;
            done += step ? step : size;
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

/* Without a cast, a pointer moves by whole elements. */
bool checker_is_surely_placed(const Checker *checker, const AccessSite *site) {
    return site->provenance >= 0 && !checker->has_partial_view[site->provenance] &&
           !checker->casts_pointers &&
           !((uint64_t)checker->base.launch->arguments[site->provenance].lane &
             (ELEMENTS[site->block->element].bytes - 1U));
}

void check_placement(Checker *checker, const int32_t *mask) {
    const AccessSite *site = checker->base.event->site;
    const Provenance provenance = site->provenance < 0
                                      ? checker->program->tags[ir_operand(site->op, 0)->id].provenance
                                      : (Provenance){0, (uint32_t)site->provenance + 1};
    const bool is_partial = provenance.argument && checker->has_partial_view[provenance.argument - 1];
    if (ir_has_trait(site->op, IR_VIA_DESCRIPTOR) && check_descriptor(checker, mask))
        return;
    if (checker_is_surely_placed(checker, site))
        return;
    ViewWalk walk = {checker, is_partial ? &checker->tensors[provenance.argument - 1] : NULL, provenance};
    event_each_run(checker->base.event, check_run_of_lanes, &walk);
    if (walk.has_lanes_outside && !walk.has_reported)
        report_outside(&walk);
}

/* The outermost axis takes what is beyond the others. */
static void find_index_beyond(const TensorView *view, int64_t distance, int64_t index[MAX_VIEW_RANK]) {
    uint32_t outermost = 0;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        if (view->shape[axis] > 1 &&
            (view->shape[outermost] == 1 || view->strides[axis] > view->strides[outermost]))
            outermost = axis;
    const int64_t pitch = MAX(view->strides[outermost], 1), rest = (distance % pitch + pitch) % pitch;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        index[axis] = view->shape[axis] > 1 ? rest / view->strides[axis] % view->shape[axis] : 0;
    index[outermost] = (distance - rest) / pitch;
}

void checker_reword_fault(Checker *checker, Diagnostic *finding) {
    const Event *event = checker->base.event;
    const Tensor *tensor = event->site->provenance < 0 ? NULL : &checker->tensors[event->site->provenance];
    if (!tensor || tensor->view.rank < 2 || !is_dense(tensor) ||
        ELEMENTS[tensor->element].bytes != ELEMENTS[event->site->block->element].bytes)
        return;
    const uint64_t address = observer_addresses(&checker->base)[event->fault_index];
    const int64_t distance =
        (int64_t)(address - (uint64_t)checker->base.launch->arguments[event->site->provenance].lane) >>
        log2_of(ELEMENTS[tensor->element].bytes);
    int64_t index[MAX_VIEW_RANK];
    if (distance < INT64_MIN / 2)
        return;
    find_index_beyond(&tensor->view, distance, index);
    *finding->detail = '\0';
    append_action(finding, event, event->fault_index);
    tensor_append_numbers(finding->detail, sizeof finding->detail, tensor->name, index, tensor->view.rank);
    text_append(finding->detail, sizeof finding->detail, "; `%s` is ", tensor->name);
    tensor_append_type(finding->detail, sizeof finding->detail, tensor);
}
