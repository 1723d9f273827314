/* The interpreter marks each block that it enters, by a number that outlasts simplification. The literal
 * function has the same numbers, and every op in its own place, so it tells which lines a block stands for.
 */
#include "session/coverage.h"

#include "session/journal.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    const Kernel *kernel;
    bool *survives; /* by mark: whether simplification has kept that block */
    json_t *lines;
    json_t *masks; /* places, as in the session's record; or NULL */
} CoverageWalk;

uint32_t coverage_progress(const Kernel *kernel) {
    uint32_t sum = 0;
    for (uint32_t i = 0; i < kernel->mark_count; i++)
        sum += kernel->marks[i];
    return sum;
}

/* Nobody tests an installed package's kernels by running their own. */
static bool is_installed(const char *file) {
    return strstr(file, "/site-packages/") || strstr(file, "/dist-packages/") ||
           strstr(file, "triton/language/");
}

static void add_flags(json_t *lines, const Location *location, json_int_t flags) {
    char line[16];
    snprintf(line, sizeof line, "%u", location->line);
    if (!json_object_get(lines, location->file))
        json_object_set_new_nocheck(lines, location->file, json_object());
    json_t *file = json_object_get(lines, location->file);
    json_object_set_new(file, line, json_integer(json_integer_value(json_object_get(file, line)) | flags));
}

/* A place is covered once any launch has covered it. */
static void add_place(json_t *places, const char *key, json_t *place) {
    if (!json_is_true(json_object_get(json_object_get(places, key), "is_covered")))
        json_object_set_nocheck(places, key, place);
}

static void note_place(json_t *places, const Kernel *kernel, const char *kind, const Location *location,
                       bool is_covered) {
    if (is_installed(location->file))
        return;
    char key[1024];
    snprintf(key, sizeof key, "%s %s %010u %010u", kind, location->file, location->line, location->column);
    size_t length = 0;
    const char *line = is_covered ? NULL : kernel_source_line(kernel, location, &length);
    char text[200];
    snprintf(text, sizeof text, "%.*s", (int)MIN(length, sizeof text), line ? line : "");
    json_t *place = is_covered
                        ? json_pack("{sb}", "is_covered", true)
                        : json_pack("{ss so si so}", "kind", kind, "file", report_json_text(location->file),
                                    "line", location->line, "source", report_json_text(text));
    add_place(places, key, place);
    json_decref(place);
}

static void find_survivors(bool *survives, const IrRegion *region) {
    EACH (block, region->blocks) {
        survives[(*block)->mark] = true;
        EACH (op, (*block)->ops)
            for (uint32_t i = 0; !ir_has_trait(*op, IR_COMBINES) && i < (*op)->regions.count; i++)
                find_survivors(survives, (*op)->regions.items[i]);
    }
}

/* A block that is dead code, or part of a reduction, counts as run with the op that holds it. */
static bool has_run(const CoverageWalk *walk, const IrBlock *block, bool owner_has_run) {
    if (!owner_has_run || walk->survives[block->mark])
        return owner_has_run && walk->kernel->marks[block->mark];
    EACH (mark, walk->kernel->module->untaken_blocks)
        if (*mark == block->mark)
            return false;
    return true;
}

static const IrBlock *block_if_false(const IrOp *op) {
    if (op->code == IR_COND_BR)
        return LAST(op->successors).block;
    return op->code == IR_IF ? ir_body(op, 1) : NULL;
}

static void walk_region(CoverageWalk *walk, const IrRegion *region, bool owner_has_run);

static void walk_op(CoverageWalk *walk, const IrOp *op, bool ran) {
    const IrBlock *otherwise = block_if_false(op);
    unsigned flags = otherwise && has_run(walk, otherwise, ran) ? LINE_WAS_FALSE : 0;
    for (const Location *location = op->location; location; location = location->caller, flags = 0)
        if (location->line)
            add_flags(walk->lines, location, flags | LINE_HAS_OPS | (ran ? LINE_RAN : 0));
    const unsigned mark = walk->kernel->marks[op->mark];
    if (walk->masks && mark & COVERAGE_MASK_RAN && op->location)
        note_place(walk->masks, walk->kernel, "mask", kernel_users_location(op->location),
                   mark & COVERAGE_MASK_WAS_FALSE);
    EACH (region, op->regions)
        walk_region(walk, *region, ran);
}

static void walk_region(CoverageWalk *walk, const IrRegion *region, bool owner_has_run) {
    EACH (block, region->blocks) {
        const bool ran = has_run(walk, *block, owner_has_run);
        EACH (op, (*block)->ops)
            if ((*op)->code != IR_BR &&
                ((*op)->code != IR_YIELD || (*block)->region->owner->code == IR_EXECUTE_REGION))
                walk_op(walk, *op, ran);
    }
}

/* Without a simplified function, the literal one has run. */
static json_t *walk_kernel(Kernel *kernel, json_t *masks, Diagnostic *error) {
    const IrFunction *literal = kernel_function(kernel, true, error);
    if (!literal)
        return NULL;
    errno = 0; /* Jansson leaves out what it cannot allocate, and this tells of it */
    CoverageWalk walk = {kernel, calloc(kernel->mark_count, sizeof(bool)), json_object(), masks};
    if (walk.survives) {
        find_survivors(walk.survives, &(kernel->simplified ? kernel->simplified : literal)->body);
        walk_region(&walk, &literal->body, true);
    }
    free(walk.survives);
    if (walk.survives && walk.lines && errno != ENOMEM)
        return walk.lines;
    json_decref(walk.lines);
    out_of_memory(error);
    return NULL;
}

json_t *coverage_of_lines(Kernel *kernel, Diagnostic *error) { return walk_kernel(kernel, NULL, error); }

/* Takes the flags of these lines out of `lines`. */
static json_int_t take_flags(json_t *lines, const char *file, int first, int last) {
    json_t *own = json_object_get(lines, file);
    json_int_t flags = 0;
    for (int number = first; json_object_size(own) && number <= last; number++) {
        char line[16];
        snprintf(line, sizeof line, "%d", number);
        flags |= json_integer_value(json_object_get(own, line));
        json_object_del(own, line);
    }
    return flags;
}

/* The IR lacks those that a constant condition left out, and those that only compute constants. */
static void note_statements(json_t *places, const Kernel *kernel, json_t *lines) {
    json_t *statements = kernel->statements ? json_loads(kernel->statements, 0, NULL) : NULL, *rows, *row;
    const char *file;
    size_t index;
    json_object_foreach(statements, file, rows) {
        json_array_foreach(rows, index, row) {
            int first, last, is_compiled;
            if (json_unpack(row, "[iib]", &first, &last, &is_compiled) != 0)
                continue;
            const json_int_t flags = take_flags(lines, file, first, last);
            note_place(places, kernel, "line", &(Location){file, (uint32_t)first},
                       is_compiled && (!(flags & LINE_HAS_OPS) || flags & LINE_RAN));
        }
    }
    json_decref(statements);
}

static void note_lines(json_t *places, const Kernel *kernel, json_t *lines) {
    const char *file, *line;
    json_t *own, *flags;
    json_object_foreach(lines, file, own) json_object_foreach(own, line, flags)
        note_place(places, kernel, "line", &(Location){file, (uint32_t)strtoul(line, NULL, 10)},
                   json_integer_value(flags) & LINE_RAN);
}

void coverage_collect(Session *session, json_t *places) {
    const char *key;
    json_t *place;
    pthread_mutex_lock(&session->lock);
    session->coverage = session->coverage ? session->coverage : json_object();
    json_object_foreach(places, key, place) add_place(session->coverage, key, place);
    pthread_mutex_unlock(&session->lock);
}

bool coverage_note(Session *session, Kernel *kernel, Diagnostic *error) {
    const uint32_t progress = coverage_progress(kernel);
    const bool is_new_here = !journal_is_subordinate(session) &&
                             (atomic_exchange(&kernel->noted_by, session) != session || !session->coverage);
    if (!progress || (atomic_exchange(&kernel->noted_progress, progress) == progress && !is_new_here))
        return true;
    json_t *places = json_object(), *lines = walk_kernel(kernel, places, error);
    if (lines && kernel->statements)
        note_statements(places, kernel, lines);
    else if (lines)
        note_lines(places, kernel, lines);
    if (journal_is_subordinate(session))
        journal_add(session, json_pack("{sO}", "coverage", places));
    else
        coverage_collect(session, places);
    json_decref(places);
    json_decref(lines);
    return lines;
}

static int compare_places(const void *first, const void *second) {
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    const int by_file = strcmp(report_text_at(a, "file"), report_text_at(b, "file"));
    return by_file ? by_file
                   : (int)(json_integer_value(json_object_get(a, "line")) -
                           json_integer_value(json_object_get(b, "line")));
}

/* The places of that kind that are not covered, in the order of the source. */
static json_t *gaps_of(const Session *session, const char *kind) {
    json_t *gaps = json_array(), *place,
           **sorted = (json_t **)calloc(json_object_size(session->coverage) + 1, sizeof *sorted);
    const char *key;
    size_t count = 0;
    json_object_foreach(session->coverage, key, place) if (sorted && same_text(report_text_at(place, "kind"),
                                                                               kind)) sorted[count++] = place;
    if (count)
        qsort((void *)sorted, count, sizeof *sorted, compare_places);
    for (size_t i = 0; i < count; i++) {
        json_t *gap = json_copy(sorted[i]);
        json_object_del(gap, "kind");
        json_array_append_new(gaps, gap);
    }
    free((void *)sorted);
    return gaps;
}

static void list_gaps(const Session *session, const char *heading, const json_t *gaps) {
    if (json_array_size(gaps))
        session_say(session, heading);
    for (size_t i = 0; i < json_array_size(gaps); i++) {
        const json_t *gap = json_array_get(gaps, i);
        const char *source = report_text_at(gap, "source");
        char line[1400];
        snprintf(line, sizeof line, "  %s:%lld: %s", report_text_at(gap, "file"),
                 (long long)json_integer_value(json_object_get(gap, "line")), source + strspn(source, " \t"));
        session_say(session, line);
    }
}

static void sum_up(const Session *session, size_t lines, size_t masks) {
    char line[200] = "tilesim: ";
    if (lines)
        text_append(line, sizeof line, "%zu kernel line%s never ran%s", lines, lines == 1 ? "" : "s",
                    masks ? ", and " : "");
    if (masks)
        text_append(line, sizeof line, "%zu mask%s never false", masks, masks == 1 ? " was" : "s were");
    if (!lines && !masks)
        text_append(line, sizeof line, "every line of the launched kernels ran, and every mask was false");
    else if (!session->options.lists_coverage)
        text_append(line, sizeof line, "; --coverage says where");
    session_say(session, line);
}

void coverage_report(Session *session, json_t *document) {
    const bool lists = session->options.lists_coverage, is_shown = !session->options.quiet;
    json_t *lines = gaps_of(session, "line"), *masks = gaps_of(session, "mask");
    if (lists && is_shown) {
        list_gaps(session, "these lines never ran:", lines);
        list_gaps(session, "these masks were never false:", masks);
    }
    if (is_shown && (json_array_size(lines) || json_array_size(masks) || (lists && session->coverage)))
        sum_up(session, json_array_size(lines), json_array_size(masks));
    if (lists)
        json_object_set_new(document, "coverage",
                            json_pack("{sO sO}", "lines_never_run", lines, "masks_never_false", masks));
    json_decref(lines);
    json_decref(masks);
}
