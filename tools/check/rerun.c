#include "tools/check/rerun.h"

#include <math.h>

bool check_open_rerun(Rerun *rerun, Launch *launch, const Plan *plan, Diagnostic *error) {
    *rerun =
        (Rerun){launch, .fuses = check_may_fuse(launch, plan), .reorders = check_may_reorder(launch, plan)};
    return !(rerun->fuses || rerun->reorders) || snapshot_take(&rerun->before, launch, plan, error);
}

bool check_rerun(Rerun *rerun, const Plan *plan, Diagnostic *error) {
    if (!rerun->fuses && !rerun->reorders)
        return true;
    if (!snapshot_take(&rerun->plain, rerun->launch, plan, error))
        return false;
    const bool ok = (!rerun->fuses || check_fusion(rerun, plan, error)) &&
                    (!rerun->reorders || check_reordering(rerun, plan, error));
    snapshot_restore(&rerun->plain, rerun->launch);
    return ok;
}

void check_close_rerun(Rerun *rerun) {
    snapshot_free(&rerun->before, rerun->launch);
    snapshot_free(&rerun->plain, rerun->launch);
}

static double number_at(const Tensor *tensor, const char *buffer, size_t byte) {
    return tensor_lane_as_number(tensor->element, tensor->is_unsigned,
                                 tensor_load(buffer + byte, tensor->element));
}

static double largest_finite_in(const Tensor *tensor, const char *buffer) {
    double largest = 0;
    for (uint64_t i = 0; i < tensor->count; i++) {
        const double size = fabs(number_at(tensor, buffer, tensor_byte(tensor, i)));
        largest = isfinite(size) ? MAX(largest, size) : largest;
    }
    return largest;
}

static Deviation compare_tensor(const Rerun *rerun, uint32_t argument, DeviationTest *differs) {
    const Tensor tensor = launch_tensor(rerun->launch, argument);
    const Buffer *buffer = &rerun->launch->buffers[tensor.buffer];
    const char *plain = snapshot_buffer(&rerun->plain, rerun->launch, tensor.buffer);
    Deviation deviation = {.argument = argument};
    if (plain == buffer->start || memcmp(plain, buffer->start, buffer->bytes) == 0)
        return deviation;
    const double largest = largest_finite_in(&tensor, plain);
    double farthest = -1;
    for (uint64_t i = 0; i < tensor.count; i++) {
        const size_t byte = tensor_byte(&tensor, i);
        const int64_t own = tensor_load(plain + byte, tensor.element),
                      other = tensor_load(buffer->start + byte, tensor.element);
        if (own == other)
            continue;
        const double a = number_at(&tensor, plain, byte), b = number_at(&tensor, buffer->start, byte),
                     distance = isnan(a - b) ? INFINITY : fabs(a - b);
        if (!differs(tensor.element, a, b, largest))
            continue;
        if (distance > farthest)
            deviation = (Deviation){deviation.count, argument, byte, own, other};
        farthest = MAX(farthest, distance);
        deviation.count++;
    }
    return deviation;
}

bool check_deviation(Rerun *rerun, Observer *observer, DeviationTest *differs, Deviation *deviation,
                     Diagnostic *error) {
    Launch *launch = rerun->launch;
    LaunchParams params = observer_params(launch);
    params.print = NULL;
    params.marks = NULL;
    params.resident_programs = 0;
    *deviation = (Deviation){0};
    snapshot_restore(&rerun->before, launch);
    if (!observer_run(observer, &params, error))
        return error->severity == SEVERITY_FAULT;
    for (uint32_t i = 0; !deviation->count && i < launch->argument_count; i++)
        if (is_tensor_type(launch_type(launch, i)))
            *deviation = compare_tensor(rerun, i, differs);
    return true;
}

void check_describe_deviation(const Launch *launch, const Deviation *deviation, const char *when,
                              Diagnostic *finding) {
    const Tensor tensor = launch_tensor(launch, deviation->argument);
    char line[400] = "";
    tensor_append_element_name(line, sizeof line, launch, tensor.buffer, deviation->byte,
                               (int)deviation->argument);
    text_append(line, sizeof line, " is ");
    tensor_append_lane(line, sizeof line, tensor.element, tensor.is_unsigned, deviation->other);
    text_append(line, sizeof line, " %s, and otherwise ", when);
    tensor_append_lane(line, sizeof line, tensor.element, tensor.is_unsigned, deviation->plain);
    diagnostic_add_detail(finding, "%s; %llu of the %llu elements of `%s` change", line,
                          (unsigned long long)deviation->count, (unsigned long long)tensor.count,
                          tensor.name);
}
