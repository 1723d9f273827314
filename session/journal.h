/* A script may launch kernels in other processes. They append what they find to a journal, a file with one
 * JSON object on each line, and the session that started them takes it in at its end. */
#pragma once

#include "session/session.h"

bool journal_is_subordinate(const Session *session);
/* Does nothing unless the session is subordinate. It takes over `entry`. */
void journal_add(Session *session, json_t *entry);
void journal_close(Session *session);
bool journal_collect(Session *session, Diagnostic *error);
