/* An output never takes the place of an input, a script or a GPU's recording. */
#pragma once

#include "session/session.h"

/* Refuses an output that is named like something else, as when a shell's pattern follows the option. */
bool outputs_check_names(Session *session, Diagnostic *error);
/* Refuses an output that is the file `path`, which the session reads. A launch's results may take its name,
 * but it is then kept under another. */
bool outputs_spare_input(Session *session, const char *path, Diagnostic *error);
/* Likewise keeps a case that a GPU recorded, unless a GPU records it anew. */
bool outputs_spare_recording(Session *session, Diagnostic *error);
