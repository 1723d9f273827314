/* A small generator of random numbers (SplitMix64), which gives the same ones everywhere. */
#pragma once

#include <stdint.h>

static inline uint64_t random_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* In [0, 1). */
static inline double random_fraction(uint64_t *state) { return (double)(random_bits(state) >> 11) * 0x1p-53; }
