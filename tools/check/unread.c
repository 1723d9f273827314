/* Inputs of which a launch leaves whole rows or columns unread, as when its block or its grid is too small.
 */
#include "tools/check/checker.h"

/* Whether data decides what the access touches, as in a gather or with lengths from a tensor. */
static bool follows_data(const Checker *checker, const AccessSite *site) {
    EACH (operand, site->op->operands)
        if (is_address_or_mask(site, *operand) && checker->use_flags[(*operand)->id] & IS_LOADED)
            return true;
    return false;
}

RangeMap *checker_plan_reads(Checker *checker) {
    const Launch *launch = checker->base.launch;
    const AccessSites sites = plan_sites(checker->base.plan);
    if (!finding_kind_is_on(launch->session, "unread-input") || !check_runs_whole_grid(launch) ||
        !launch_programs(launch) || kernel_makes_pointers(launch->kernel))
        return NULL;
    EACH (site, sites)
        if ((*site)->provenance < 0)
            return NULL;
    RangeMap *reads = NEW_ARRAY(&checker->base.arena, RangeMap, launch->buffer_count);
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        reads[i] = range_map_create(&checker->base.arena, launch->buffers[i].bytes + 1);
    return reads;
}

static void note_run(void *context, MemoryRun run) {
    Checker *checker = context;
    const AccessSite *site = checker->base.event->site;
    const uint32_t buffer = checker->base.launch->arguments[site->provenance].buffer;
    const uint64_t first = run.address - (uintptr_t)checker->base.launch->buffers[buffer].start;
    range_map_set(&checker->reads[buffer], first,
                  first + (uint64_t)run.count * ELEMENTS[site->block->element].bytes, 1);
}

void checker_note_reads(Checker *checker) {
    if (!ir_has_trait(checker->base.event->op, IR_WRITES))
        event_each_run(checker->base.event, note_run, checker);
}

/* Whether only plain loads through this argument touch its buffer. `*first` is one of them, or NULL. */
static bool is_plain_input(const Checker *checker, uint32_t argument, const AccessSite **first) {
    const Launch *launch = checker->base.launch;
    const AccessSites sites = plan_sites(checker->base.plan);
    bool is_shared = false;
    *first = NULL;
    EACH (site, sites) {
        if (launch->arguments[(*site)->provenance].buffer != launch->arguments[argument].buffer)
            continue;
        if (ir_has_trait((*site)->op, IR_WRITES) || follows_data(checker, *site))
            return false;
        is_shared |= (*site)->provenance != (int)argument;
        *first = *first || (*site)->provenance != (int)argument ? *first : *site;
    }
    return *first || !is_shared;
}

/* Notes in `seen`, by axis, the indices of the elements that were read in the row at `index`. */
static void survey_row(const RangeMap *reads, const Tensor *tensor, uint32_t along, const int64_t *index,
                       RangeMap *seen) {
    const TensorView *view = &tensor->view;
    const uint64_t size = ELEMENTS[tensor->element].bytes, length = (uint64_t)view->shape[along];
    uint64_t start = tensor->offset;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        start += (uint64_t)(index[axis] * view->strides[axis]) * size;
    bool has_any = false;
    for (uint64_t at = 0, run; at < length; at += run) {
        const uint64_t first = start + at * (uint64_t)view->strides[along] * size;
        uint64_t end = first + (view->strides[along] == 1 ? length - at : 1) * size;
        const bool was_read = range_map_get(reads, first, &end);
        run = (end - first + size - 1) / size;
        if (was_read)
            range_map_set(&seen[along], at, at + run, 1);
        has_any |= was_read;
    }
    for (uint32_t axis = 0; has_any && axis < view->rank; axis++)
        if (axis != along)
            range_map_set(&seen[axis], (uint64_t)index[axis], (uint64_t)index[axis] + 1, 1);
}

static uint32_t densest_axis(const TensorView *view) {
    uint32_t along = view->rank - 1;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        along = view->strides[axis] == 1 && view->shape[axis] > 1 ? axis : along;
    return along;
}

static void survey(Checker *checker, const Tensor *tensor, RangeMap *seen) {
    const TensorView *view = &tensor->view;
    const uint32_t along = densest_axis(view);
    for (uint32_t axis = 0; axis < view->rank; axis++)
        seen[axis] = range_map_create(&checker->base.arena, (uint64_t)view->shape[axis]);
    for (uint64_t row = 0; row < tensor->count / (uint64_t)view->shape[along]; row++) {
        int64_t index[MAX_VIEW_RANK] = {0};
        for (uint64_t axis = view->rank, rest = row; axis-- > 0;) {
            const uint64_t side = axis == along ? 1 : (uint64_t)view->shape[axis];
            index[axis] = (int64_t)(rest % side);
            rest /= side;
        }
        survey_row(&checker->reads[tensor->buffer], tensor, along, index, seen);
    }
}

/* The first stretch of an axis that no read has, and how many indices all such stretches have. */
typedef struct {
    uint64_t first, end, total;
} UnreadSpan;

static UnreadSpan find_span(const RangeMap *seen, uint64_t length) {
    UnreadSpan span = {0};
    for (uint64_t at = 0, end; at < length; at = end) {
        end = length;
        if (range_map_get(seen, at, &end))
            continue;
        span.first = span.total ? span.first : at;
        span.end = !span.total || span.end == at ? end : span.end;
        span.total += end - at;
    }
    return span;
}

static void describe_span(const Tensor *tensor, uint32_t axis, UnreadSpan span, Diagnostic *finding) {
    const uint64_t length = (uint64_t)tensor->view.shape[axis];
    text_append(finding->message, sizeof finding->message, "this launch never reads %s", tensor->name);
    for (uint32_t i = 0; span.total < length && i < tensor->view.rank; i++) {
        text_append(finding->message, sizeof finding->message, i ? ", " : "[");
        text_append(finding->message, sizeof finding->message, i == axis ? "%llu:%llu" : ":",
                    (unsigned long long)span.first, (unsigned long long)span.end);
        text_append(finding->message, sizeof finding->message, "%s", i + 1 == tensor->view.rank ? "]" : "");
    }
    text_append(finding->detail, sizeof finding->detail, "`%s` is ", tensor->name);
    tensor_append_type(finding->detail, sizeof finding->detail, tensor);
    if (span.total == length)
        return;
    text_append(finding->detail, sizeof finding->detail,
                "; %llu of the %llu indices along axis %u are left out", (unsigned long long)span.total,
                (unsigned long long)length, axis);
    diagnostic_add_detail(finding, "help: see whether the block, the loop and the grid cover that axis");
}

static void check_input(Checker *checker, uint32_t argument) {
    enum { MOST_ELEMENTS = 1 << 28 }; /* a larger tensor is most likely a pool, and would take long */
    const Launch *launch = checker->base.launch;
    const Tensor *tensor = &checker->tensors[argument];
    const AccessSite *load;
    if (!tensor->name || !launch->argument_info[argument].view.is_known || !tensor->view.rank ||
        !tensor->count || tensor->count > MOST_ELEMENTS || !is_plain_input(checker, argument, &load))
        return;
    RangeMap seen[MAX_VIEW_RANK];
    survey(checker, tensor, seen);
    for (uint32_t axis = 0; axis < tensor->view.rank; axis++) {
        const UnreadSpan span = find_span(&seen[axis], (uint64_t)tensor->view.shape[axis]);
        if (!span.total)
            continue;
        const Location *parameter = kernel_parameters(launch->kernel).items[argument]->location;
        Diagnostic finding = {SEVERITY_WARNING, "unread-input", load ? load->op->location : parameter};
        describe_span(tensor, axis, span, &finding);
        check_announce_at_launch(launch, &finding);
        return;
    }
}

void check_unread_inputs(void *self) {
    Checker *checker = self;
    for (uint32_t i = 0; i < checker->base.launch->argument_count; i++)
        check_input(checker, i);
}
