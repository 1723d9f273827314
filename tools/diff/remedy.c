/* What Triton's code on the model says of a difference: whether a GPU ran it faithfully, and what mends it.
 */
#include "tools/diff/remedy.h"

#include "session/model/model.h"

#include <math.h>

static bool is_nan_at(const char *memory, Element element) {
    return element_is_float(element) && isnan(lane_to_double(element, tensor_load(memory, element)));
}

uint64_t diff_count_unequal(const Results *a, const Results *b, const Launch *launch) {
    uint64_t count = 0;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const Element element =
            launch->buffer_info[i].element < ELEMENT_COUNT ? launch->buffer_info[i].element : ELEMENT_I8;
        const char *left = observed_in(launch, a, i), *right = observed_in(launch, b, i);
        const size_t step = ELEMENTS[element].bytes;
        for (size_t at = 0; at + step <= launch->buffers[i].bytes; at += step)
            count += memcmp(left + at, right + at, step) != 0 &&
                     !(is_nan_at(left + at, element) && is_nan_at(right + at, element));
    }
    return count;
}

typedef struct {
    Session *session;
    Launch *launch;
    Reference *reference;
    const char *name;
    Snapshot left; /* by the reference, which judges by what is in the buffers */
} RemedySearch;

/* Fails only if the user interrupts. */
static bool try_change(const RemedySearch *search, unsigned warps, const char *change, bool *agrees,
                       Diagnostic *error) {
    Launch *launch = search->launch;
    Kernel *original = launch->kernel, *changed = NULL;
    Results results = {0};
    Diagnostic failure = {0};
    launch_restore(launch);
    bool ok = model_vary_kernel(original, warps, change, &changed, &failure);
    launch->kernel = ok ? changed : original;
    ok = ok && EXECUTOR_TRITON_PTX.run(search->session, launch, &failure);
    launch->kernel = original;
    ok = ok && results_create(&results, launch, search->name, &failure) &&
         snapshot_take_changes(&results.left, launch, &failure);
    snapshot_restore(&search->left, launch);
    ok = ok && results_settle(&results, launch, search->reference, &failure);
    *agrees = ok && !results.totals[JUDGED_WRONG];
    results_free(&results, launch);
    kernel_free(changed);
    if (failure.severity == SEVERITY_INTERRUPTED)
        diagnostic_set(error, SEVERITY_INTERRUPTED, failure.kind, NULL, "%s", failure.message);
    return failure.severity != SEVERITY_INTERRUPTED;
}

static void tell(const RemedySearch *search, json_t *remedies, const char *kind, const char *remedy) {
    char line[200];
    snprintf(line, sizeof line, "help: Triton's code agrees %s `%s`", kind, remedy);
    session_say(search->session, line);
    json_array_append_new(remedies, json_string(remedy));
}

static bool try_options(const RemedySearch *search, json_t *remedies, Diagnostic *error) {
    static const struct {
        const char *spelling, *change;
        unsigned warps;
    } options[] = {{"num_stages=1", "{\"num_stages\": 1}"},
                   {"enable_fp_fusion=False", "{\"enable_fp_fusion\": false}"},
                   {"num_warps=1", "{}", 1},
                   {"num_warps=4", "{}", 4},
                   {"num_warps=8", "{}", 8}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        bool agrees;
        if (!try_change(search, options[i].warps, options[i].change, &agrees, error))
            return false;
        if (agrees)
            tell(search, remedies, "with the launch option", options[i].spelling);
    }
    return true;
}

/* The optional ones, the narrowest first: leaving out a broad one also hides the faults of those after it. */
static bool try_passes(const RemedySearch *search, json_t *remedies, Diagnostic *error) {
    static const char *const passes[] = {"optimize_thread_locality",
                                         "combine",
                                         "reorder_broadcast",
                                         "optimize_accumulator_init",
                                         "combine_tensor_select_and_if",
                                         "fuse_nested_loops",
                                         "prefetch",
                                         "reorder_instructions",
                                         "reduce_data_duplication",
                                         "optimize_dot_operands",
                                         "pipeline",
                                         "accelerate_matmul",
                                         "coalesce",
                                         "remove_layout_conversions"};
    bool agrees = false;
    for (size_t i = 0; !agrees && i < COUNT_OF(passes); i++) {
        char change[100];
        snprintf(change, sizeof change, "{\"without_pass\": \"%s\"}", passes[i]);
        if (!try_change(search, 0, change, &agrees, error))
            return false;
        if (agrees)
            tell(search, remedies, "without its compiler's pass", passes[i]);
    }
    return true;
}

bool diff_find_remedies(Session *session, Launch *launch, Reference *reference, const char *name,
                        json_t *json, Diagnostic *error) {
    RemedySearch search = {session, launch, reference, name};
    json_t *remedies = json_array();
    const bool ok = snapshot_take_changes(&search.left, launch, error) &&
                    try_options(&search, remedies, error) && try_passes(&search, remedies, error);
    snapshot_free(&search.left, launch);
    json_object_set_new(json, "remedies", remedies);
    if (ok && !launch->is_from_file) {
        char line[300];
        snprintf(line, sizeof line,
                 "help: for a bug report, `tilesim record --ptx triton --kernel %.100s -o cases/` saves the "
                 "launch with its PTX",
                 launch->kernel->original->name);
        session_say(session, line);
    }
    return ok;
}
