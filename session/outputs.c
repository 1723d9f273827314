#include "session/outputs.h"

#include "session/case/case.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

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
    return path && stat(path, status) == 0 && S_ISREG(status->st_mode);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return is_file(a, &first) && is_file(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool outputs_check_names(const Session *session, Diagnostic *error) {
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        const Output output = output_at(session, i);
        for (size_t k = 0; is_file(output.path, &(struct stat){0}) && k < COUNT_OF(PRECIOUS_SUFFIXES); k++)
            if (ends_with(output.path, PRECIOUS_SUFFIXES[k]) &&
                !(output.own_suffix && same_text(output.own_suffix, PRECIOUS_SUFFIXES[k])))
                return diagnostic_reject(error, "usage",
                                         "%s takes the name of the file to write, and would replace %s",
                                         output.option, output.path);
    }
    return !session->options.baseline || outputs_spare_input(session, session->options.baseline, error);
}

bool outputs_spare_input(const Session *session, const char *path, Diagnostic *error) {
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (is_same_file(output_at(session, i).path, path))
            return diagnostic_reject(error, "usage",
                                     "%s would replace %s, which is an input; give it another name",
                                     output_at(session, i).option, path);
    char namesake[PATH_MAX]; /* a folder gets a .npy file for each tensor */
    snprintf(namesake, sizeof namesake, "%s/%s", session->options.output ? session->options.output : "",
             strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
    if (session->options.output && session->tool->is_plain && ends_with(path, ".npy") &&
        is_same_file(namesake, path))
        return diagnostic_reject(error, "usage",
                                 "-o could replace %s, which is an input; give it another folder", path);
    return true;
}

bool outputs_spare_recording(const Session *session, Diagnostic *error) {
    const char *path = session->options.output;
    Contents contents;
    Diagnostic ignored; /* what cannot be read is no recording */
    if (session->host.execute || !is_file(path, &(struct stat){0}) || !ends_with(path, ".safetensors") ||
        !launch_read_file(path, &contents, &ignored))
        return true;
    Launch *old = NULL;
    Kernel *kernel = NULL;
    const bool is_case = launch_read(contents, path, &(Options){0}, &old, &kernel, &ignored);
    free(contents.bytes);
    if (!is_case) {
        kernel_free(kernel);
        return true;
    }
    const bool is_ours = !*old->observed_on || strstr(old->observed_on, "tilesim");
    if (!is_ours)
        diagnostic_reject(error, "usage",
                          "-o would replace %s, which %s recorded; remove it first if that is meant", path,
                          old->observed_on);
    launch_free(old);
    return is_ours;
}
