/* Memory that is reached through one address per lane. Elements travel packed, as they are stored. */
#include "cpu/lanewise.h"
#include "cpu/tier.h"

/* Each lane of a group keeps its own extremes, as signed numbers: AVX2 has no others of 64 bits. */
static AddressRange find_range(const uint64_t *addresses, const int32_t *mask, size_t count) {
    int64_t lows[LANE_GROUP], highs[LANE_GROUP];
    size_t done = 0;
    AddressRange range = {UINT64_MAX, 0};
    FOR_GROUP (j) {
        lows[j] = INT64_MAX;
        highs[j] = INT64_MIN;
    }
    for (; done + LANE_GROUP <= count; done += LANE_GROUP) {
        FOR_GROUP (j) {
            const int64_t keep = mask[done + j], address = (int64_t)addresses[done + j];
            lows[j] = MIN(lows[j], (address | ~keep) ^ INT64_MIN);
            highs[j] = MAX(highs[j], (address & keep) ^ INT64_MIN);
        }
    }
    for (size_t j = 0; done && j < LANE_GROUP; j++)
        range = (AddressRange){MIN(range.low, (uint64_t)(lows[j] ^ INT64_MIN)),
                               MAX(range.high, (uint64_t)(highs[j] ^ INT64_MIN))};
    for (; done < count; done++)
        if (mask[done])
            range = (AddressRange){MIN(range.low, addresses[done]), MAX(range.high, addresses[done])};
    return range;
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
#ifdef __AVX2__
    if (count == LANE_GROUP)
        return (unsigned)(_mm256_movemask_ps(_mm256_loadu_ps((const float *)mask)) |
                          _mm256_movemask_ps(_mm256_loadu_ps((const float *)mask + 8)) << 8);
#endif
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
    const uint64_t span = is_full ? addresses[LANE_GROUP - 1] - addresses[0] : 1;
    if (span == (uint64_t)(LANE_GROUP - 1) * bytes && has_step(addresses, bytes)) {
        move_bytes(packed, addresses[0], (size_t)LANE_GROUP * bytes, is_store);
        return true;
    }
    if (!is_store && span == 0 && has_step(addresses, 0)) {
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
        if (active == (1U << LANE_GROUP) - 1) {
#pragma GCC unroll 16
            for (size_t j = 0; j < LANE_GROUP; j++)
                move_bytes(packed + j * bytes, addresses[j], bytes, is_store);
            continue;
        }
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

/* Both return how many elements they moved. The gap after the last element may not be memory. */
ALWAYS_INLINE size_t load_every_other(char *restrict packed, const char *restrict memory, size_t count,
                                      unsigned bytes) {
    size_t done = 0;
    for (; bytes == 4 && done + VECTOR_LANES <= count; done += VECTOR_LANES)
        *(Vector *)(packed + 4 * done) = vector_of_every_other(memory + 8 * done);
    for (; bytes == 2 && done + LANE_GROUP < count; done += LANE_GROUP) {
        uint32_t pairs[LANE_GROUP];
        memcpy(pairs, memory + 4 * done, sizeof pairs);
        FOR_GROUP (j)
            memcpy(packed + 2 * (done + j), &(uint16_t){(uint16_t)pairs[j]}, 2);
    }
    return done;
}

/* The gaps may be another thread's, so only a masked store will do. */
ALWAYS_INLINE size_t store_every_other(const char *packed, char *memory, size_t count, unsigned bytes) {
    size_t done = 0;
#ifdef __AVX512F__
    for (; bytes == 4 && done + 8 <= count; done += 8)
        _mm512_mask_storeu_epi32(
            memory + 8 * done, 0x5555,
            _mm512_cvtepu32_epi64(_mm256_loadu_si256((const void *)(packed + 4 * done))));
    for (; bytes == 2 && done + 16 <= count; done += 16)
        _mm512_mask_storeu_epi16(
            memory + 4 * done, 0x55555555,
            _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)(packed + 2 * done))));
#else
    (void)packed, (void)memory, (void)count, (void)bytes;
#endif
    return done;
}

ALWAYS_INLINE void move_spaced_width(Spaced s, unsigned bytes, bool is_store) {
    size_t i = 0;
    if (s.finds_runs && s.stride == 2 * (ptrdiff_t)bytes)
        i = is_store ? store_every_other(s.packed, s.memory, s.count, bytes)
                     : load_every_other(s.packed, s.memory, s.count, bytes);
    uint64_t address = (uintptr_t)s.memory + i * (uint64_t)s.stride;
#pragma GCC unroll 8
    for (; i < s.count; i++, address += (uint64_t)s.stride)
        move_bytes(s.packed + i * bytes, address, bytes, is_store);
}

ALWAYS_INLINE void move_spaced(const Spaced *spaced, bool is_store) {
    switch (spaced->bytes) {
    case 1: move_spaced_width(*spaced, 1, is_store); break;
    case 2: move_spaced_width(*spaced, 2, is_store); break;
    case 4: move_spaced_width(*spaced, 4, is_store); break;
    default: move_spaced_width(*spaced, 8, is_store);
    }
}

static void load_spaced(const Spaced *spaced) { move_spaced(spaced, false); }
static void store_spaced(const Spaced *spaced) { move_spaced(spaced, true); }

ALWAYS_INLINE void interleave_width(char *restrict memory, const char *restrict even,
                                    const char *restrict odd, size_t count, size_t bytes) {
    for (size_t i = 0; i < count; i++) {
        memcpy(memory + 2 * i * bytes, even + i * bytes, bytes);
        memcpy(memory + (2 * i + 1) * bytes, odd + i * bytes, bytes);
    }
}

static void interleave(char *memory, const char *even, const char *odd, size_t count, unsigned bytes) {
    switch (bytes) {
    case 1: interleave_width(memory, even, odd, count, 1); break;
    case 2: interleave_width(memory, even, odd, count, 2); break;
    case 4: interleave_width(memory, even, odd, count, 4); break;
    default: interleave_width(memory, even, odd, count, 8);
    }
}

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
    cpu->load_spaced = load_spaced;
    cpu->store_spaced = store_spaced;
    cpu->interleave = interleave;
    cpu->gather = gather;
    cpu->scatter = scatter;
}
