#pragma once

#include "include/tilesim.h"
#include "session/session.h"

/* NULL if `ok`. `kernel` gives the excerpts; it and `session` may be NULL. */
TilesimError *api_error_unless(bool ok, const Diagnostic *diagnostic, const Kernel *kernel,
                               const Session *session);
