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
/* As outputs_spare_input, for the file that a launch is read from. But `run` may renew the results in a case
 * of tilesim's own, as that keeps its kernel and its inputs. Its grid and arguments then must not change. */
bool outputs_spare_launch(Session *session, const char *path, Diagnostic *error);
bool outputs_allow_change(const Session *session, Diagnostic *error);
