/* Reading whole files, and writing them so that a failure leaves the old one as it was. */
#pragma once

#include "support/diagnostic.h"

#include <stdio.h>

typedef struct {
    char *bytes; /* followed by a NUL; the caller frees it */
    size_t size;
} Contents;

bool file_read(const char *path, size_t limit, Contents *contents, Diagnostic *error);
/* The first `count` bytes of a regular file that has more. False for any other file, which is left unread. */
bool file_read_start_if_large(const char *path, size_t count, Contents *start);
/* Whether this machine could hold that much. Linux may grant more, and kill the process that then uses it. */
bool os_fits_in_memory(size_t bytes);

/* `write` fills a temporary file, which then takes the place of `path`. It returns false, having filled in
 * `error`, to give up. A device or a pipe is written directly. */
typedef bool Writer(FILE *out, const void *context, Diagnostic *error);
bool file_write(const char *path, Writer *write, const void *context, Diagnostic *error);
/* Makes the folder and its parents, if they are missing. */
bool file_make_folder(const char *path, Diagnostic *error);
bool file_is_folder(const char *path);

/* Copies `name` if it is a plain identifier, and so harmless in a path or in code. Otherwise `fallback`. */
const char *text_plain_name(const char *name, const char *fallback);
