#include "tools/diff/golden.h"

#include "tools/observe/observer.h"

#include <stdlib.h>

/* The number of arguments if there is no such tensor. */
static uint32_t tensor_named(const Launch *launch, const char *name) {
    uint32_t i = 0;
    while (i < launch->argument_count &&
           !(is_tensor_type(launch_type(launch, i)) && same_text(launch_name(launch, i), name)))
        i++;
    return i;
}

static uint32_t buffer_named(const Launch *launch, const char *name) {
    const uint32_t argument = tensor_named(launch, name);
    return argument < launch->argument_count ? launch->arguments[argument].buffer : NO_BUFFER;
}

static bool points_into(const char *entry, const Buffer *buffer) {
    return (uint64_t)tensor_load(entry, ELEMENT_I64) - (uintptr_t)buffer->start < buffer->bytes;
}

/* The buffer of `golden` that the same entry of the table `name` leads to. */
static uint32_t follow_table(const Launch *golden, const Launch *launch, const char *name, uint32_t buffer) {
    const uint32_t table = buffer_named(launch, name), own = buffer_named(golden, name);
    if (table == NO_BUFFER || own == NO_BUFFER || launch->buffer_info[table].element != ELEMENT_I64)
        return NO_BUFFER;
    for (size_t at = 0; at + 8 <= MIN(launch->buffers[table].bytes, golden->buffers[own].bytes); at += 8)
        for (uint32_t i = 0; i < golden->buffer_count &&
                             points_into(launch->buffer_info[table].before + at, &launch->buffers[buffer]);
             i++)
            if (points_into(golden->buffers[own].start + at, &golden->buffers[i]))
                return i;
    return NO_BUFFER;
}

/* Tensors are matched by name, so the kernel may have gained or lost other arguments. `*name` is NULL for one
 * that is no argument. */
static uint32_t counterpart(const Launch *golden, const Launch *launch, uint32_t buffer, const char **name) {
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (launch->arguments[i].buffer == buffer)
            return buffer_named(golden, *name = launch_name(launch, i));
    *name = NULL;
    uint32_t found = NO_BUFFER;
    for (uint32_t i = 0; found == NO_BUFFER && i < launch->argument_count; i++)
        found = follow_table(golden, launch, launch_name(launch, i), buffer);
    return found;
}

static bool take_tensor(const Launch *launch, uint32_t buffer, const Launch *golden, Results *results,
                        Diagnostic *error) {
    const char *name, *path = golden->file;
    const uint32_t own = counterpart(golden, launch, buffer, &name);
    if (own == NO_BUFFER)
        return !name ||
               diagnostic_reject(error, "golden", "%s has no tensor `%s`; record it anew", path, name);
    const size_t bytes = launch->buffers[buffer].bytes;
    if (golden->buffers[own].bytes != bytes)
        return diagnostic_reject(error, "golden", "`%s` has %zu bytes, but had %zu in %s; record it anew",
                                 name ? name : "memory", bytes, golden->buffers[own].bytes, path);
    const char *recorded = golden->buffer_info[own].recorded;
    results->left.copies[buffer] = malloc(bytes + 1);
    return results->left.copies[buffer]
               ? memcpy(results->left.copies[buffer], recorded ? recorded : golden->buffers[own].start,
                        bytes) != NULL
               : out_of_memory(error);
}

void diff_drop_unwritten(const Launch *golden, const Launch *launch, const Reference *reference,
                         Results *results) {
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++) {
        const char *name, *today = launch->buffer_info[buffer].before;
        const uint32_t own = counterpart(golden, launch, buffer, &name);
        if (own == NO_BUFFER)
            continue;
        const size_t bytes = launch->buffers[buffer].bytes,
                     size = ELEMENTS[reference_judged_element(reference, buffer)].bytes;
        char *observed = results->left.copies[buffer];
        const bool is_input =
            !golden->buffer_info[own].recorded && memcmp(today, launch->buffers[buffer].start, bytes) == 0;

        for (size_t byte = 0; byte < bytes; byte += size)
            if (memcmp(observed + byte, today + byte, size) != 0 &&
                memcmp(observed + byte, golden->buffers[own].start + byte, size) == 0 &&
                !reference_find_write(reference, buffer, byte, &(Write){0}))
                memcpy(observed + byte, today + byte, size);
        if (is_input && memcmp(today, observed, bytes) == 0) {
            free(observed);
            results->left.copies[buffer] = NULL;
        }
    }
}

/* The stride of an axis of one element means nothing. */
static bool lies_alike(const Tensor *a, const Tensor *b) {
    bool is_alike = a->element == b->element && a->offset == b->offset && a->view.rank == b->view.rank;
    for (uint32_t axis = 0; is_alike && axis < a->view.rank; axis++)
        is_alike = a->view.shape[axis] == b->view.shape[axis] &&
                   (a->view.shape[axis] == 1 || a->view.strides[axis] == b->view.strides[axis]);
    return is_alike;
}

static void describe_form(char *text, size_t size, const Tensor *tensor) {
    tensor_append_type(text, size, tensor);
    tensor_append_numbers(text, size, " with strides ", tensor->view.strides, tensor->view.rank);
    if (tensor->offset)
        text_append(text, size, " from byte %zu", tensor->offset);
}

static bool has_same_form(const Launch *golden, const Launch *launch, uint32_t argument, Diagnostic *error) {
    const uint32_t own = tensor_named(golden, launch_name(launch, argument));
    if (own == golden->argument_count || !is_tensor_type(launch_type(launch, argument)))
        return true;
    const Tensor now = launch_tensor(launch, argument), then = launch_tensor(golden, own);
    if (lies_alike(&now, &then))
        return true;
    char forms[2][200] = {""};
    describe_form(forms[0], sizeof forms[0], &now);
    describe_form(forms[1], sizeof forms[1], &then);
    return diagnostic_reject(error, "golden", "`%s` is %s, but was %s in %s; record it anew", now.name,
                             forms[0], forms[1], golden->file);
}

/* An input may go, but a result that has gone would never be compared. */
static bool is_still_there(const Launch *golden, const Launch *launch, uint32_t buffer, Diagnostic *error) {
    const char *name = NULL;
    for (uint32_t i = 0; golden->buffer_info[buffer].recorded && i < golden->argument_count; i++) {
        if (golden->arguments[i].buffer != buffer)
            continue;
        name = launch_name(golden, i);
        if (buffer_named(launch, name) != NO_BUFFER)
            return true;
    }
    return !name ||
           diagnostic_reject(error, "golden",
                             "the launch has no tensor `%s`, which was an output in %s; record it anew", name,
                             golden->file);
}

bool diff_read_golden(const Launch *golden, const Launch *launch, Results *results, Diagnostic *error) {
    bool ok = results_create(results, launch, golden->observed_on, error);
    for (uint32_t i = 0; ok && i < launch->buffer_count; i++)
        ok = take_tensor(launch, i, golden, results, error);
    for (uint32_t i = 0; ok && i < launch->argument_count; i++)
        ok = has_same_form(golden, launch, i, error);
    for (uint32_t i = 0; ok && i < golden->buffer_count; i++)
        ok = is_still_there(golden, launch, i, error);
    return ok;
}

typedef struct {
    Observer base;
    const Launch *golden;
    const char *changed;
} InputWatch;

/* What the launch has overwritten by then is no input, and the addresses in a table differ in every run. */
static void compare_read(void *context, MemoryRun run) {
    InputWatch *watch = context;
    const Launch *launch = watch->base.launch;
    const AccessSite *site = watch->base.event->site;
    const uint32_t buffer = launch_buffer_of_address(launch, site->provenance, run.address);
    const char *name;
    const uint32_t own = counterpart(watch->golden, launch, buffer, &name);
    const size_t size = ELEMENTS[site->block->element].bytes,
                 start = run.address - (uintptr_t)launch->buffers[buffer].start,
                 end = MIN(start + run.count * size, launch->buffers[buffer].bytes);
    if (own == NO_BUFFER || !name || (size == sizeof(void *) && kernel_makes_pointers(launch->kernel)))
        return;
    const char *before = launch->buffer_info[buffer].before;
    for (size_t byte = start; !watch->changed && byte + size <= end; byte += size)
        if (memcmp(before + byte, watch->golden->buffers[own].start + byte, size) != 0 &&
            memcmp(before + byte, launch->buffers[buffer].start + byte, size) == 0)
            watch->changed = name;
}

static void watch_reads(void *self) {
    InputWatch *watch = self;
    const Event *event = watch->base.event;
    if (event->kind == EVENT_ACCESS && ir_has_trait(event->op, IR_READS))
        event_each_run(event, compare_read, watch);
    watch->base.is_done = watch->changed;
}

bool diff_find_changed_input(const Launch *golden, Launch *launch, Results *results, Diagnostic *error) {
    static const ObserverKind kind = {.hear = watch_reads};
    const Plan *plan = observer_plan(launch, false, session_settings(launch->session, launch->kernel), error);
    InputWatch watch = {.golden = golden};
    Snapshot left = {0};
    const bool ok = plan && snapshot_take_changes(&left, launch, error) &&
                    observer_start(&watch.base, &kind, launch, plan, error);
    if (ok) {
        LaunchParams params = observer_params(launch);
        params.print = NULL;
        launch_restore(launch);
        observer_run(&watch.base, &params, &(Diagnostic){0}); /* the reference has shown that it runs */
        snapshot_restore(&left, launch);
    }
    results->changed_input = watch.changed;
    observer_release(&watch.base);
    snapshot_free(&left, launch);
    return ok;
}
