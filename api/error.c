#include "api/error.h"

#include <stdlib.h>

struct TilesimError {
    TilesimStatus status;
    const char *kind;
    char *text;
};

static const TilesimError OUT_OF_MEMORY = {TILESIM_BAD_INPUT, "out-of-memory",
                                           "error[out-of-memory]: out of memory\n"};

TilesimError *api_error_unless(bool ok, const Diagnostic *diagnostic, const Kernel *kernel,
                               const Session *session) {
    if (ok)
        return NULL;
    char *text = report_render(diagnostic, kernel, session && session_uses_colour(session));
    TilesimError *error = text ? malloc(sizeof *error) : NULL;
    if (!error) {
        free(text);
        return (TilesimError *)&OUT_OF_MEMORY;
    }
    const Severity severity = diagnostic->severity;
    *error = (TilesimError){severity == SEVERITY_BAD_INPUT     ? TILESIM_BAD_INPUT
                            : severity == SEVERITY_INTERRUPTED ? TILESIM_INTERRUPTED
                                                               : TILESIM_KERNEL_FAILED,
                            diagnostic->kind, text};
    return error;
}

TilesimStatus tilesim_error_status(const TilesimError *error) { return error ? error->status : TILESIM_OK; }
const char *tilesim_error_kind(const TilesimError *error) { return error ? error->kind : ""; }
const char *tilesim_error_text(const TilesimError *error) { return error ? error->text : ""; }

void tilesim_error_free(TilesimError *error) {
    if (!error || error == &OUT_OF_MEMORY)
        return;
    free(error->text);
    free(error);
}
