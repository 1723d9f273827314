#include "session/outputs.h"

#include "session/case/case.h"
#include "session/executor.h"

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

/* A folder gets a .npy file for each tensor. */
static bool is_replaced_in_folder(const Session *session, const char *path) {
    const char *output = session->options.output, *slash = strrchr(path, '/');
    if (!output || !session->tool->is_plain || !ends_with(path, ".npy"))
        return false;
    char namesake[PATH_MAX];
    snprintf(namesake, sizeof namesake, "%s/%s", output, slash ? slash + 1 : path);
    return is_same_file(namesake, path);
}

static bool refuse(const char *option, const char *path, const char *what, Diagnostic *error) {
    return diagnostic_reject(error, "usage", "%s would replace %s, which is %s; give it another name", option,
                             path, what);
}

bool outputs_spare_input(Session *session, const char *path, Diagnostic *error) {
    if (is_replaced_in_folder(session, path))
        return refuse("-o", path, "an input", error);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (output_at(session, i).path && is_same_file(output_at(session, i).path, path))
            return refuse(output_at(session, i).option, path, "an input", error);
    return true;
}

bool outputs_spare_launch(Session *session, const char *path, Diagnostic *error) {
    const char *output = session->options.output;
    session->renews_case = output && session->tool->is_plain && !session->tool->takes_bare_ir &&
                           ends_with(output, ".safetensors") && is_same_file(output, path) &&
                           !(session->options.json && is_same_file(session->options.json, path));
    return session->renews_case || outputs_spare_input(session, path, error);
}

bool outputs_allow_change(const Session *session, Diagnostic *error) {
    return !session->renews_case || refuse("-o", session->options.output, "an input", error);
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
    return is_ours || refuse("-o", path, "a GPU's recording", error);
}
