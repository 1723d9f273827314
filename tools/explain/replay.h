/* Runs a launch again, on copies, to explain why its result differs from a reference. The host keeps the
 * launches and draws the conclusions. Nothing is printed, and nothing that is found is reported.
 *
 * A request is a JSON object with a `mode` and the `seconds` that it may take:
 *   "plain"    runs it as it first ran.
 *   "wide"     also computes every float in float64. See wide.h for the other keys.
 *   "sources"  finds who wrote each element, and the elements that some wanted ones were made from.
 *   "trace"    gives it to the session's verb, for its page, with the `wanted` elements of one buffer as
 *              wrong, and their `wide` as expected. `number` is the launch's own.
 * All but the first take `arrays`, which the host keeps beside the buffers. */
#pragma once

#include "tools/observe/observer.h"

/* Each array has one item for each element of a buffer, and may be NULL. */
typedef struct {
    Element element;
    double *wide;          /* REPLAY_NOT_WIDE where only the buffer has the value */
    const uint8_t *wanted; /* these two are flags */
    uint8_t *used;
    int64_t *writers; /* (program number << REPLAY_SITE_BITS | site number) + 1, or as it was */
} ReplayArrays;

#define REPLAY_NOT_WIDE 0x7ff8dead00000000U
enum { REPLAY_SITE_BITS = 16 };

typedef struct {
    Observer base;
    const json_t *request;
    ReplayArrays *arrays; /* by buffer */
    json_t *answer;
} Replayer;

/* Where a run of the present access starts in the arrays. `arrays` is NULL unless they are of its type. */
typedef struct {
    const ReplayArrays *arrays;
    size_t first;
    uint32_t buffer;
} ReplayPlace;

ReplayPlace replay_place(const Replayer *replay, MemoryRun run);
/* Adds an object with the op's name and its line in the user's source to the answer's list `key`. */
json_t *replay_describe(Replayer *replay, const char *key, const char *name, const Location *location);
/* Runs the launch under an observer whose state starts with `replay`. `conclude` fills in the answer. */
bool replay_observe(Replayer *replay, const ObserverKind *kind, void (*conclude)(void *self),
                    Diagnostic *error);

bool replay_plainly(Launch *launch, Diagnostic *error);
bool replay_wide(const Replayer *replay, Diagnostic *error);
bool replay_sources(const Replayer *replay, Diagnostic *error);

/* The answer, or NULL if it fills in `error`. */
json_t *replay_launch(Launch *launch, const json_t *request, Diagnostic *error);
/* For each parameter, whether the kernel may read through it, and whether it may write. NULL if it fills in
 * `error`. */
json_t *replay_argument_uses(Session *session, Kernel *kernel, Diagnostic *error);
