#include "session/outputs.h"

#include "session/case/case.h"
#include "session/executor.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *option, *path;
    const char *own_suffix; /* the one of PRECIOUS_SUFFIXES that it may rightly have, or NULL */
} Output;

static const char *const PRECIOUS_SUFFIXES[] = {".py", ".ipynb", ".ttir", ".safetensors", ".npy"};
enum { OUTPUT_COUNT = 3 };

static Output output_at(const Session *session, size_t index) {
    const Options *options = &session->options;
    const Tool *tool = session->tool;
    const char *suffix = tool->output_suffix ? tool->output_suffix : ".safetensors";

    return (Output[OUTPUT_COUNT]){{"--json", options->json},
                                  {"--sarif", options->sarif},
                                  {"-o", options->output, tool->takes_bare_ir ? ".ttir" : suffix}}[index];
}

static bool is_file(const char *path, struct stat *status) {
    return stat(path, status) == 0 && S_ISREG(status->st_mode);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return is_file(a, &first) && is_file(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool outputs_check_names(Session *session, Diagnostic *error) {
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        const Output output = output_at(session, i);
        for (size_t k = 0;
             output.path && is_file(output.path, &(struct stat){0}) && k < COUNT_OF(PRECIOUS_SUFFIXES); k++)
            if (ends_with(output.path, PRECIOUS_SUFFIXES[k]) &&
                !(output.own_suffix && same_text(output.own_suffix, PRECIOUS_SUFFIXES[k])))
                return diagnostic_reject(error, "usage",
                                         "%s takes the name of the file to write, and would replace %s",
                                         output.option, output.path);
    }
    return !session->options.baseline || outputs_spare_input(session, session->options.baseline, error);
}

/* Results are written to a new file, which takes the name, so a second name keeps the old one. */
static bool keep_aside(Session *session, const char *path, const char *what, Diagnostic *error) {
    char aside[PATH_MAX];
    snprintf(aside, sizeof aside, "%s.bak", path);
    for (unsigned number = 2; access(aside, F_OK) == 0 && !is_same_file(aside, path); number++)
        snprintf(aside, sizeof aside, "%s.bak%u", path, number);
    if (is_same_file(aside, path))
        return true;
    if (linkat(AT_FDCWD, path, AT_FDCWD, aside, AT_SYMLINK_FOLLOW) != 0)
        return diagnostic_reject(error, "usage", "-o would replace %s, which is %s; give it another name",
                                 path, what);
    Diagnostic warning;
    diagnostic_set(&warning, SEVERITY_WARNING, "usage", NULL,
                   "-o writes over %s, which is %s; it is kept as %s", path, what, aside);
    session_show(session, NULL, &warning);
    return true;
}

/* A case may be run again into its own file, and a folder gets a .npy file for each tensor. */
static bool is_replaced_by_results(const Session *session, const char *path) {
    const char *output = session->options.output, *slash = strrchr(path, '/');
    if (!output || session->tool->output_suffix || session->tool->takes_bare_ir)
        return false;
    char namesake[PATH_MAX];
    snprintf(namesake, sizeof namesake, "%s/%s", output, slash ? slash + 1 : path);
    return (ends_with(output, ".safetensors") && is_same_file(output, path)) ||
           (session->tool->is_plain && ends_with(path, ".npy") && is_same_file(namesake, path));
}

bool outputs_spare_input(Session *session, const char *path, Diagnostic *error) {
    if (is_replaced_by_results(session, path))
        return keep_aside(session, path, "an input", error);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (output_at(session, i).path && is_same_file(output_at(session, i).path, path))
            return diagnostic_reject(error, "usage",
                                     "%s would replace %s, which is an input; give it another name",
                                     output_at(session, i).option, path);
    return true;
}

bool outputs_spare_recording(Session *session, Diagnostic *error) {
    const char *path = session->options.output;
    Contents contents;
    Diagnostic ignored; /* what cannot be read is no recording */
    if (!path || session->host.execute || !is_file(path, &(struct stat){0}) ||
        !ends_with(path, ".safetensors") || !launch_read_file(path, &contents, &ignored))
        return true;
    Launch *old = NULL;
    Kernel *kernel = NULL;
    const bool is_case = launch_read(contents, path, &(Options){0}, &old, &kernel, &ignored);
    free(contents.bytes);
    if (!is_case) {
        kernel_free(kernel);
        return true;
    }
    const bool is_ours =
        !*old->observed_on || strstr(old->observed_on, "tilesim") || strstr(old->observed_on, MODEL_NAME);
    launch_free(old);
    return is_ours || keep_aside(session, path, "a GPU's recording", error);
}
