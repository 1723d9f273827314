/* An output never takes the place of an input, a script or a GPU's recording. */
#pragma once

#include "session/session.h"

/* Refuses an output that is named like something else, as when a shell's pattern follows the option. */
bool outputs_check_names(const Session *session, Diagnostic *error);
/* Refuses an output that is the file `path`, which the session reads. */
bool outputs_spare_input(const Session *session, const char *path, Diagnostic *error);
/* Refuses to write a case over one that a GPU recorded, unless a GPU records this one. */
bool outputs_spare_recording(const Session *session, Diagnostic *error);
