#include "support/targets.h"

#include <stdlib.h>
#include <strings.h>

static const Target TARGETS[] = {
#define TARGET(number, shared, threads, programs, generation, ...)                                           \
    {.capability = number,                                                                                   \
     .shared_kib = shared,                                                                                   \
     .threads_per_multiprocessor = threads,                                                                  \
     .programs_per_multiprocessor = programs,                                                                \
     generation,                                                                                             \
     .card = {__VA_ARGS__}},
#include "support/targets.def"
};

const Target *target_named(const char *name) {
    char *end = NULL;
    const unsigned long number = starts_with(name, "sm_") ? strtoul(name + strlen("sm_"), &end, 10) : 0;
    const bool is_number = end && (!*end || same_text(end, "a"));
    for (const Target *target = TARGETS; target < TARGETS + COUNT_OF(TARGETS); target++)
        if (is_number ? target->capability == number
                      : target->card.alias && strcasecmp(name, target->card.alias) == 0)
            return target;
    return NULL;
}

const Target *target_default(void) { return target_named("h100"); }

const Target *target_of_capability(unsigned capability) {
    for (size_t i = COUNT_OF(TARGETS); i-- > 0;)
        if (TARGETS[i].capability <= capability)
            return &TARGETS[i];
    return NULL;
}
