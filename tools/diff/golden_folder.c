/* Pairs each launch with one case of the folder that --against names. `record` calls those NUMBER-KERNEL, and
 * NUMBER-KERNEL-PROCESS if a child process made the launch. */
#include "session/case/case.h"
#include "session/journal.h"
#include "tools/diff/golden.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_FEATURES = 64 };

/* Hashes of a launch's named arguments and constants. */
typedef struct {
    uint32_t count;
    uint64_t hashes[MOST_FEATURES];
} Features;

typedef struct {
    char file[NAME_MAX + 1], kernel[NAME_MAX + 1];
    unsigned long number, process; /* 0 for the first process */
    bool is_taken;                 /* as far as this process knows */
    Features *features;            /* once a child has needed them */
} GoldenCase;

struct GoldenFolder {
    GoldenCase *cases; /* by process, and then by number */
    size_t count;
};

static bool read_name(const char *file, GoldenCase *found) {
    char *rest;
    *found = (GoldenCase){.number = strtoul(file, &rest, 10)};
    if (!isdigit((unsigned char)*file) || *rest++ != '-')
        return false;
    const int length = (int)strcspn(rest, "-.");
    snprintf(found->file, sizeof found->file, "%s", file);
    snprintf(found->kernel, sizeof found->kernel, "%.*s", length, rest);
    rest += length;
    if (*rest == '-')
        found->process = strtoul(rest + 1, &rest, 10);
    return same_text(rest, ".safetensors");
}

static int compare_cases(const void *first, const void *second) {
    const GoldenCase *a = first, *b = second;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return strcmp(a->file, b->file);
}

GoldenFolder *diff_open_folder(const Options *options, Diagnostic *error) {
    struct dirent **entries;
    const int count = scandir(options->against, &entries, NULL, NULL);
    if (count < 0) {
        diagnostic_reject(error, "golden", "there is no folder %s to compare with (%s); record it first",
                          options->against, strerror(errno));
        return NULL;
    }
    GoldenFolder *folder = calloc(1, sizeof *folder);
    GoldenCase *cases = folder ? calloc((size_t)count + 1, sizeof *cases) : NULL;
    for (int i = 0; i < count; i++) {
        if (cases && read_name(entries[i]->d_name, &cases[folder->count]) &&
            (!options->kernel ||
             same_text(cases[folder->count].kernel, text_plain_name(options->kernel, "kernel"))))
            folder->count++;
        free(entries[i]);
    }
    free((void *)entries);
    if (!cases) {
        free(folder);
        out_of_memory(error);
        return NULL;
    }
    qsort(cases, folder->count, sizeof *cases, compare_cases);
    folder->cases = cases;
    return folder;
}

void diff_free_folder(GoldenFolder *folder) {
    for (size_t i = 0; folder && i < folder->count; i++)
        free(folder->cases[i].features);
    free(folder ? folder->cases : NULL);
    free(folder);
}

static Launch *read_case(const Session *session, const GoldenCase *own, Diagnostic *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", session->options.against, own->file);
    Contents contents;
    Launch *golden = NULL;
    Kernel *kernel = NULL;
    const bool ok = file_read(path, MAX_TENSOR_FILE_BYTES, &contents, error) &&
                    launch_read(contents, path, &(Options){0}, &golden, &kernel, error);
    free(contents.bytes);
    if (!ok) {
        error->location = NULL;
        kernel_free(kernel);
    }
    return golden;
}

static void add_feature(Features *features, const char *name, const void *bytes, size_t size) {
    if (features->count < MOST_FEATURES)
        features->hashes[features->count++] = hash_bytes(hash_bytes(0, name, strlen(name)), bytes, size);
}

static Features features_of(const Launch *launch) {
    Features features = {0};
    add_feature(&features, "", launch->grid, sizeof launch->grid);
    for (uint32_t i = 0; i < launch->argument_count; i++) {
        const Argument *argument = &launch->arguments[i];
        if (is_tensor_type(launch_type(launch, i)))
            add_feature(&features, launch_name(launch, i), launch->buffers[argument->buffer].start,
                        launch->buffers[argument->buffer].bytes);
        else
            add_feature(&features, launch_name(launch, i), &argument->lane, sizeof argument->lane);
    }
    EACH (constant, launch->kernel->constants)
        add_feature(&features, constant->name, constant->text, strlen(constant->text));
    return features;
}

/* A case that cannot be read shares nothing. It is reported if it is taken. */
static uint32_t count_shared(const Session *session, GoldenCase *own, const Features *wanted) {
    if (!own->features) {
        Launch *golden = read_case(session, own, &(Diagnostic){0});
        own->features = calloc(1, sizeof *own->features);
        if (golden && own->features)
            *own->features = features_of(golden);
        launch_free(golden);
    }
    uint32_t shared = 0;
    for (uint32_t i = 0; own->features && i < own->features->count; i++)
        for (uint32_t k = 0; k < wanted->count; k++)
            shared += own->features->hashes[i] == wanted->hashes[k];
    return shared;
}

/* Processes tell each other that a case is taken by an empty file beside the journal. */
static void claim_path(char path[PATH_MAX], const Session *session, const GoldenCase *own) {
    snprintf(path, PATH_MAX, "%s.%lu-%lu-%.100s", session->options.journal, own->number, own->process,
             own->kernel);
}

static bool claim(const Session *session, GoldenCase *own) {
    char path[PATH_MAX];
    claim_path(path, session, own);
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    own->is_taken = true;
    return file >= 0 && close(file) == 0;
}

static bool is_candidate(const GoldenCase *own, const Launch *launch, bool is_of_child) {
    return !own->is_taken && (own->process != 0) == is_of_child &&
           same_text(own->kernel, text_plain_name(launch->kernel->original->name, "kernel"));
}

/* Which child of a pool gets which task is chance, so a launch takes the case that is most like it. */
static GoldenCase *take_for_child(const Session *session, GoldenFolder *folder, const Launch *launch) {
    const Features wanted = features_of(launch);
    GoldenCase *best;
    do {
        best = NULL;
        uint32_t most = 0;
        for (GoldenCase *own = folder->cases; own < folder->cases + folder->count; own++) {
            const uint32_t likeness =
                is_candidate(own, launch, true) ? 1 + count_shared(session, own, &wanted) : 0;
            best = likeness > most ? own : best;
            most = MAX(most, likeness);
        }
    } while (best && !claim(session, best));
    return best;
}

/* Under --kernel, only that kernel's launches are numbered, though the folder may have others'. */
static GoldenCase *take_by_number(const Session *session, GoldenFolder *folder, const Launch *launch) {
    for (GoldenCase *own = folder->cases; own < folder->cases + folder->count; own++) {
        if (is_candidate(own, launch, false) && (session->options.kernel || own->number == launch->number)) {
            own->is_taken = true;
            return own;
        }
    }
    return NULL;
}

Launch *diff_take_case(Session *session, GoldenFolder *folder, const Launch *launch, Diagnostic *error) {
    const bool is_child = journal_is_subordinate(session);
    pthread_mutex_lock(&session->lock);
    const GoldenCase *own = (is_child ? take_for_child : take_by_number)(session, folder, launch);
    pthread_mutex_unlock(&session->lock);
    if (own)
        return read_case(session, own, error);
    char path[PATH_MAX];
    session_case_path(path, sizeof path, session->options.against, launch->number, launch->kernel);
    if (is_child || session->options.kernel)
        diagnostic_reject(
            error, "golden", "there is no case left in %s for this launch of `%s`%s; record it anew",
            session->options.against, launch->kernel->original->name, is_child ? " in a child process" : "");
    else
        diagnostic_reject(error, "golden", "there is no %s to compare launch %zu with; record it first", path,
                          launch->number);
    return NULL;
}

void diff_report_untaken(Session *session, const GoldenFolder *folder) {
    enum { MOST_NAMED = 5 };
    Diagnostic report = {SEVERITY_FAULT, "golden"};
    size_t count = 0;
    for (const GoldenCase *own = folder->cases; own < folder->cases + folder->count; own++) {
        char path[PATH_MAX] = "";
        if (own->process && session->options.journal)
            claim_path(path, session, own);
        if ((*path && unlink(path) == 0) || own->is_taken)
            continue;
        if (count++ < MOST_NAMED)
            diagnostic_add_detail(&report, "%s", own->file);
    }
    if (count)
        text_append(report.message, sizeof report.message,
                    "%zu of the %zu launches recorded in %s did not happen", count, folder->count,
                    session->options.against);
    else if (session->options.kernel && !folder->count)
        text_append(report.message, sizeof report.message, "%s has no launch of `%s`",
                    session->options.against, session->options.kernel);
    else
        return;
    session_announce(session, &(Kernel){.original = &(IrFunction){""}}, &report, 1);
    session->has_failed = true;
}
