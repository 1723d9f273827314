/* Memory that is reached through one address per lane. Elements travel packed, as they are stored. */
#include "cpu/lanewise.h"
#include "cpu/tier.h"

static AddressRange find_range(const uint64_t *addresses, const int32_t *mask, size_t count) {
    uint64_t low = UINT64_MAX, high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (size_t i = 0; i < count; i++) {
        uint64_t keep = (uint64_t)(int64_t)mask[i];
        low = MIN(low, addresses[i] | ~keep);
        high = MAX(high, addresses[i] & keep);
    }
    return (AddressRange){low, high};
}

ALWAYS_INLINE bool has_step(const uint64_t *addresses, unsigned step) {
    uint64_t strays = 0;
#pragma omp simd reduction(| : strays)
    for (size_t j = 0; j < LANE_GROUP; j++)
        strays |= addresses[j] - addresses[0] - j * step;
    return !strays;
}

/* A bit for each lane of a group. */
ALWAYS_INLINE unsigned active_lanes(const int32_t *mask, size_t count) {
#ifdef __AVX512F__
    return _mm512_movepi32_mask(_mm512_maskz_loadu_epi32((__mmask16)((1U << count) - 1), mask));
#else
    unsigned active = 0;
    for (size_t j = 0; j < count; j++)
        active |= (unsigned)mask[j] & 1U << j;
    return active;
#endif
}

/* Returns false unless the group's lanes are neighbours, or all load one element. */
ALWAYS_INLINE bool move_together(char *packed, const uint64_t *addresses, unsigned active, unsigned bytes,
                                 bool is_store) {
    const bool is_full = active == (1U << LANE_GROUP) - 1;
    if (is_full && addresses[1] != addresses[0] && has_step(addresses, bytes)) {
        move_bytes(packed, addresses[0], (size_t)LANE_GROUP * bytes, is_store);
        return true;
    }
    if (is_full && !is_store && addresses[1] == addresses[0] && has_step(addresses, 0)) {
        char element[sizeof(uint64_t)];
        move_bytes(element, addresses[0], bytes, false);
        for (size_t j = 0; j < LANE_GROUP; j++)
            memcpy(packed + j * bytes, element, bytes);
        return true;
    }
    return false;
}

ALWAYS_INLINE void move_width(Scattered s, unsigned bytes, bool is_store) {
    for (size_t first = 0; first < s.count; first += LANE_GROUP) {
        const uint64_t *addresses = s.addresses + first;
        char *packed = s.packed + first * bytes;
        unsigned active = active_lanes(s.mask + first, MIN(LANE_GROUP, s.count - first));
        if (s.finds_runs && move_together(packed, addresses, active, bytes, is_store))
            continue;
        if (!is_store)
            memset(packed, 0, (size_t)LANE_GROUP * bytes);
        for (; active; active &= active - 1)
            move_bytes(packed + (size_t)log2_of(active) * bytes, addresses[log2_of(active)], bytes, is_store);
    }
}

ALWAYS_INLINE void move(const Scattered *scattered, bool is_store) {
    switch (scattered->bytes) {
    case 1: move_width(*scattered, 1, is_store); break;
    case 2: move_width(*scattered, 2, is_store); break;
    case 4: move_width(*scattered, 4, is_store); break;
    default: move_width(*scattered, 8, is_store);
    }
}

static void gather(const Scattered *scattered) { move(scattered, false); }
static void scatter(const Scattered *scattered) { move(scattered, true); }

#define UPDATES(X)                                                                                           \
    X(ATOMIC_FADD32, F32)                                                                                    \
    X(FADD64, F64)                                                                                           \
    X(ADD32, U32) X(ADD64, U64) X(MAXS32, I32) X(MINS32, I32) X(MAXU32, U32) X(MINU32, U32) X(OR32, U32)

#define DEFINE(name, Type)                                                                                   \
    static void update_##name(void *old, const uint64_t *addresses, const int32_t *mask, const void *values, \
                              size_t count) {                                                                \
        for (size_t i = 0; i < count; i++) {                                                                 \
            if (!mask[i])                                                                                    \
                continue;                                                                                    \
            Type value;                                                                                      \
            memcpy(&value, memory_at(addresses[i]), sizeof value);                                           \
            ((Type *)old)[i] = value;                                                                        \
            value = lane_##name(value, ((const Type *)values)[i], 0);                                        \
            memcpy(memory_at(addresses[i]), &value, sizeof value);                                           \
        }                                                                                                    \
    }
UPDATES(DEFINE)

void TIERED(cpu_fill_scattered)(Cpu *cpu) {
#define FILL(name, Type) cpu->updates[LOOP_##name] = update_##name;
    UPDATES(FILL)
    cpu->find_range = find_range;
    cpu->gather = gather;
    cpu->scatter = scatter;
}
