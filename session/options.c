#include "session/options.h"

#include "support/number.h"

#include <stdlib.h>
#include <strings.h>

/* One option as the user gave it. */
typedef struct {
    const char *name, *value;
    Diagnostic *error;
} Given;

static bool wants(const Given *given, const char *what) {
    return diagnostic_reject(given->error, "usage", "--%s wants %s, not `%s`", given->name, what,
                             given->value);
}

static int find_word(const char *const *choices, const char *word, size_t length) {
    for (int i = 0; choices[i]; i++)
        if (strlen(choices[i]) == length && strncmp(choices[i], word, length) == 0)
            return i;
    return -1;
}

static bool wants_one_of(const Given *given, const char *const *choices) {
    char list[600] = "";
    for (int i = 0; choices[i]; i++)
        text_append(list, sizeof list, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    return wants(given, list);
}

static bool set_choice(const Given *given, const char *const *choices, unsigned *place) {
    int choice = find_word(choices, given->value, strlen(given->value));
    if (choice < 0)
        return wants_one_of(given, choices);
    *place = (unsigned)choice;
    return true;
}

bool options_choose(const char *name, const char *value, const char *const *choices, unsigned *choice,
                    Diagnostic *error) {
    return set_choice(&(Given){name, value, error}, choices, choice);
}

/* Adds one bit for each choice in a list with commas. */
static bool add_choices(const Given *given, const char *const *choices, uint64_t *bits) {
    for (const char *word = given->value; *word; word += strspn(word, ",")) {
        const size_t length = strcspn(word, ",");
        const int choice = find_word(choices, word, length);
        if (choice < 0)
            return wants_one_of(given, choices);
        *bits |= UINT64_C(1) << choice;
        word += length;
    }
    return true;
}

static bool add_kinds(const Given *given, uint64_t *bits) {
    static const char *const names[] = {
#define KIND(name, ...) name,
#include "session/kinds.def"
        "all", NULL};
    _Static_assert(COUNT_OF(names) - 1 <= 64, "each kind, and `all`, needs a bit");
    const uint64_t all = UINT64_C(1) << (COUNT_OF(names) - 2);
    const bool ok = add_choices(given, names, bits);
    *bits |= *bits & all ? all - 1 : 0;
    return ok;
}

static bool set_flag(const Given *given, bool *place) {
    static const char *const choices[] = {"false", "true", NULL};
    unsigned choice = *place;
    bool ok = set_choice(given, choices, &choice);
    *place = choice;
    return ok;
}

static bool set_text(const Given *given, char **place) {
    if (!*given->value)
        return wants(given, "a name");
    char *copy = strdup(given->value);
    if (!copy)
        return out_of_memory(given->error);
    free(*place);
    *place = copy;
    return true;
}

static bool add_line(const Given *given, char **lines) {
    char *longer;
    if (asprintf(&longer, "%s%s\n", *lines ? *lines : "", given->value) < 0)
        return out_of_memory(given->error);
    free(*lines);
    *lines = longer;
    return true;
}

static bool set_count(const Given *given, unsigned *place) {
    int64_t count;
    if (!number_read_integer(given->value, 64, &count) || count < 1 || count > INT32_MAX)
        return wants(given, "a whole number from 1 up");
    *place = (unsigned)count;
    return true;
}

static bool set_amount(const Given *given, double *place) {
    const char *end;
    double amount = number_read_double(given->value, &end);
    if (end == given->value || *end || !(amount >= 0))
        return wants(given, "a number that is not negative");
    *place = amount;
    return true;
}

static bool set_target(const Given *given, Options *options) {
    options->target = target_named(given->value);
    return options->target || wants(given, "t4, a100, rtx3090, l4, h100 or a capability such as sm_86");
}

static bool set_programs(const Given *given, ProgramRange *range) {
    char *end;
    const char *text = given->value;
    ProgramRange read = {.first = strtoll(text, &end, 10)};
    const bool has_first = end != text;
    if (*end == ':' || (*end == '-' && has_first)) {
        const bool includes_end = *end == '-';
        text = end + 1;
        read.end = strtoll(text, &end, 10);
        read.has_end = end != text;
        read.end += includes_end && read.end < INT64_MAX;
    } else if (has_first) {
        read.end = read.first + (read.first < INT64_MAX);
        read.has_end = read.first != -1;
    }
    if (*end || !*given->value ||
        (read.has_end && read.end <= read.first && (read.end < 0) == (read.first < 0)))
        return wants(given, "a program's number, or a range such as 0:4, 0-3 or -2:");
    *range = read;
    return true;
}

static bool set_disabled(const Given *given, Options *options) {
    /* In the order of FastPath, and then of the tiers above the portable one. The last two are the
     * Python package's. */
    static const char *const paths[] = {FAST_PATH_NAMES, "avx2",       "avx512", "neon",
                                        "ir-cache",      "direct-ops", "all",    NULL};
    enum { FIRST_TIER = FAST_ALL + 1, IR_CACHE = FIRST_TIER << (TIER_COUNT - 1), ALL = IR_CACHE << 2 };
    uint64_t chosen = 0;
    if (!add_choices(given, paths, &chosen))
        return false;
    const unsigned bits = chosen & ALL ? ALL - 1 : (unsigned)chosen;
    options->disabled = bits & FAST_ALL;
    options->tier = cpu_best_tier_without(bits % IR_CACHE / FIRST_TIER << 1);
    return true;
}

static bool set_numerics(const Given *given, Options *options) {
    static const char *const modes[] = {"default", "hardware", "ieee", NULL};
    options->has_numerics = true;
    return set_choice(given, modes, &options->numerics);
}

static bool set_ptx(const Given *given, Options *options) {
    static const char *const origins[] = {"triton", "tilesim", NULL};
    return options->has_ptx = set_choice(given, origins, &options->ptx);
}

bool options_set(Options *options, const char *name, const char *value, Diagnostic *error) {
    const Given *given = &(Given){name, value, error};
#define OPTION(text, call)                                                                                   \
    if (same_text(name, text))                                                                               \
    return call

    OPTION("target", set_target(given, options));
    OPTION("numerics", set_numerics(given, options));
    OPTION("ptx", set_ptx(given, options));
    OPTION("disable", set_disabled(given, options));
    OPTION("threads", set_count(given, &options->threads));
    OPTION("timeout", set_amount(given, &options->timeout));
    OPTION("programs", set_programs(given, &options->programs));
    OPTION("optimized", set_flag(given, &options->optimized));
    OPTION("ir", set_flag(given, &options->emits_ir));
    OPTION("kernel", set_text(given, &options->kernel));
    OPTION("ignore", add_kinds(given, &options->ignored));
    OPTION("include", add_kinds(given, &options->included));
    OPTION("strict", set_flag(given, &options->is_strict));
    OPTION("coverage", set_flag(given, &options->lists_coverage));
    OPTION("baseline", set_text(given, &options->baseline));
    OPTION("quiet", set_flag(given, &options->quiet));
    OPTION("sarif", set_text(given, &options->sarif));
    OPTION("cuda", set_flag(given, &options->emits_cuda));
    OPTION("gpu", set_flag(given, &options->uses_gpu));
    OPTION("execute", add_line(given, &options->commands));
    OPTION("launch", set_count(given, &options->first_launch));
    OPTION("exact", set_flag(given, &options->is_exact));
    OPTION("atol", (options->has_tolerance = set_amount(given, &options->atol)));
    OPTION("rtol", (options->has_tolerance = set_amount(given, &options->rtol)));
    OPTION("locate", set_flag(given, &options->locates));
    OPTION("against", set_text(given, &options->against));
    OPTION("max-cases", set_count(given, &options->max_cases));
    OPTION("max-mib", set_amount(given, &options->max_mib));
    OPTION("journal", set_text(given, &options->journal));
    OPTION("subordinate", set_flag(given, &options->is_subordinate));
    OPTION("json", set_text(given, &options->json));
    OPTION("output", set_text(given, &options->output));
#undef OPTION
    return diagnostic_reject(error, "usage", "there is no option `%s`", name);
}

void options_init(Options *options) { *options = (Options){.tier = cpu_best_tier(), .max_mib = 1024}; }

void options_free(Options *options) {
    free(options->kernel);
    free(options->commands);
    free(options->against);
    free(options->baseline);
    free(options->journal);
    free(options->json);
    free(options->sarif);
    free(options->output);
}
