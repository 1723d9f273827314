/* `diff --locate`: runs the kernel again with probes, and judges those. */
#include "interp/varying.h"
#include "tools/diff/verdict.h"

#include <inttypes.h>
#include <stdlib.h>

/* The same launch of the probed kernel, on the same memory. */
static Launch *probed_launch(const Launch *launch, const Probed *probed, Diagnostic *error) {
    Kernel *kernel;
    Launch *copy =
        kernel_parse(&kernel, probed->text, strlen(probed->text), launch->kernel->file, NULL, error)
            ? launch_create(kernel)
            : NULL;
    if (!copy) {
        diagnostic_reject(error, "unsupported", "--locate cannot add its probes to `%s`",
                          launch->kernel->original->name);
        kernel_free(kernel);
        return NULL;
    }
    kernel->warps = launch->kernel->warps;
    kernel->target = launch->kernel->target;
    kernel->compiler_options = launch->kernel->compiler_options;
    copy->session = launch->session;
    copy->is_from_file = copy->has_grid = copy->is_probed = true;
    memcpy(copy->grid, launch->grid, sizeof launch->grid);
    memcpy(copy->arguments, launch->arguments, launch->argument_count * sizeof(Argument));
    memcpy(copy->argument_info, launch->argument_info, launch->argument_count * sizeof(ArgumentInfo));
    bool ok = true;
    for (uint32_t i = 0; ok && i < launch->buffer_count; i++) {
        ok = launch_add_buffer(copy, launch->buffers[i].start, launch->buffers[i].bytes) == i ||
             out_of_memory(error);
        if (ok)
            copy->buffer_info[i].element = launch->buffer_info[i].element;
    }
    const uint32_t buffer =
        ok ? launch_allocate_buffer(copy, probed->elements * sizeof(double), error) : NO_BUFFER;
    if (buffer != NO_BUFFER && launch_set_pointer(copy, launch->argument_count, buffer, 0, error) &&
        launch_remember(copy, error))
        return copy;
    launch_free(copy);
    return NULL;
}

/* The probes' locations die with them, so the kernel's own equal one is used. */
static const Location *own_location(const IrRegion *region, const Location *wanted) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            const Location *place = (*op)->location, *other = wanted;
            while (place && other && place->line == other->line && place->column == other->column &&
                   same_text(place->file, other->file)) {
                place = place->caller;
                other = other->caller;
            }
            const Location *found = !place && !other ? (*op)->location : NULL;
            for (uint32_t i = 0; !found && i < (*op)->regions.count; i++)
                found = own_location((*op)->regions.items[i], wanted);
            if (found)
                return found;
        }
    }
    return NULL;
}

static void describe(const Launch *launch, const Launch *copy, const Probed *probed,
                     const Reference *reference, const Results *results, uint64_t element,
                     Diagnostic *found) {
    const uint32_t buffer = copy->buffer_count - 1;
    const Probe *probe = probed->probes;
    while (probe + 1 < probed->probes + probed->count && probe[1].start <= element)
        probe++;
    const IrValue *value = probe->value;
    const uint64_t place = element - probe->start, turn = place / value->type->count;
    const size_t byte = element * sizeof(double);
    found->location = own_location(&launch->kernel->simplified->body, value->definition->location);
    text_append(found->message, sizeof found->message, "%s first leaves the reference here, in `%s`",
                results->name, ir_name(value->definition));
    text_append(found->detail, sizeof found->detail, value->type->rank ? "lane " : "it");
    varying_append_index(found->detail, sizeof found->detail, value->type,
                         (uint32_t)(place % value->type->count));
    double numbers[2];
    memcpy(&numbers[0], observed_in(copy, results, buffer) + byte, sizeof(double));
    memcpy(&numbers[1], copy->buffers[buffer].start + byte, sizeof(double));
    text_append(found->detail, sizeof found->detail,
                " is %.9g, and the reference has %.9g, give or take %.2g", numbers[0], numbers[1],
                reference_allowance_of(reference, buffer, byte));
    if (probe->turns > 1 && turn + 1 < probe->turns)
        diagnostic_add_detail(found, "this is on turn %" PRIu64 " of the loop, counted from 0", turn);
}

/* The wrong probe that the reference wrote first, or UINT64_MAX. */
static uint64_t first_wrong(const Launch *copy, const Reference *reference, const Results *results) {
    const uint32_t buffer = copy->buffer_count - 1;
    uint64_t first = UINT64_MAX, earliest = UINT64_MAX;
    for (size_t byte = 0; byte < copy->buffers[buffer].bytes; byte += sizeof(double)) {
        Write write;
        if (reference_judge_element(reference, buffer, byte, observed_in(copy, results, buffer)) ==
                JUDGED_WRONG &&
            reference_find_write(reference, buffer, byte, &write) && write.time < earliest) {
            earliest = write.time;
            first = byte / sizeof(double);
        }
    }
    return first;
}

static void explain_no_probe(const Launch *copy, const Reference *reference, Results *results,
                             Diagnostic *found) {
    results_judge(results, copy, reference);
    found->severity = SEVERITY_WARNING;
    if (results->totals[JUDGED_WRONG])
        text_append(found->message, sizeof found->message,
                    "every value that this program computes agrees, so %s goes wrong in a store, or in "
                    "another program",
                    results->name);
    else
        text_append(
            found->message, sizeof found->message,
            "%s agrees once its intermediate values are stored, which points to an optimization or a race",
            results->name);
}

bool diff_locate(Session *session, Launch *launch, const Executor *executor, const char *name,
                 const uint32_t program[3], Diagnostic *found, Diagnostic *error) {
    Probed probed;
    Results results = {0};
    launch_restore(launch);
    Launch *copy = diff_add_probes(launch->kernel, program, &probed, error)
                       ? probed_launch(launch, &probed, error)
                       : NULL;
    const bool has_run = copy && executor->run(session, copy, error) &&
                         results_create(&results, copy, name, error) &&
                         snapshot_take_changes(&results.left, copy, error);
    Reference *reference = has_run ? reference_run(session, copy, name, error) : NULL;
    if (reference) {
        *found = (Diagnostic){SEVERITY_FAULT, "first-difference", .in_program = true,
                              .program = {program[0], program[1], program[2]}};
        const uint64_t element = first_wrong(copy, reference, &results);
        if (element == UINT64_MAX)
            explain_no_probe(copy, reference, &results, found);
        else
            describe(launch, copy, &probed, reference, &results, element, found);
    } else {
        error->location = NULL;
        error->note_count = 0;
    }
    reference_free(reference);
    if (copy)
        results_free(&results, copy);
    launch_free(copy);
    diff_probed_free(&probed);
    return reference != NULL;
}
