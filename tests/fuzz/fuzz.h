/* What the libFuzzer targets share. */
#pragma once

#include "include/tilesim.h"
#include "session/case/case.h"
#include "session/session.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

/* launch.c */

/* Its launches time out early, and it aborts if it is made to show a control character. */
Session *open_session(const char *verb);
void close_session(Session *session);
/* Frees the error, whose text is held to the same rule. Returns whether there was none. */
bool succeeded(TilesimError *error);
void must_succeed(TilesimError *error);
/* A path from which `data` can be read, until the next call. */
const char *as_file(const uint8_t *data, size_t size);

enum { MOST_TENSORS = 16, TENSOR_BYTES = 1 << 15 };

/* Applies `verb` with arguments of whatever types the kernel takes. If nothing is wrong with the launch, it
 * is shown to `look`, which may be NULL, and the result is true. */
bool launch_kernel(const char *verb, Kernel *kernel, bool is_plain, void (*look)(const Launch *));

/* mutate.c */

/* Edits words and lines, as most changes to single bytes end at the parser. */
size_t mutate_text(uint8_t *text, size_t size, size_t capacity, unsigned seed);
