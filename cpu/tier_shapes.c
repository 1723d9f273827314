/* Loops that move lanes without changing them. */
#include "cpu/tier.h"

ALWAYS_INLINE void gather_group(void *out, const void *in, const uint32_t *indices, unsigned bytes) {
    for (size_t j = 0; j < LANE_GROUP; j++)
        write_lane(out, j, bytes, read_lane(in, indices[j], bytes));
}

/* Every index, with `shift` added, lies within the group at `in`. */
ALWAYS_INLINE void shuffle_group32(uint32_t *out, const uint32_t *in, const uint32_t *indices,
                                   uint32_t shift) {
#if defined(__AVX512F__)
    __m512i chosen = _mm512_add_epi32(_mm512_loadu_si512(indices), _mm512_set1_epi32((int)shift));
    _mm512_storeu_si512(out, _mm512_permutexvar_epi32(chosen, _mm512_loadu_si512(in)));
#elif defined(__AVX2__)
    __m256 low = _mm256_loadu_ps((const float *)in), high = _mm256_loadu_ps((const float *)in + 8);
    for (size_t j = 0; j < LANE_GROUP; j += 8) {
        __m256i chosen =
            _mm256_add_epi32(_mm256_loadu_si256((const void *)(indices + j)), _mm256_set1_epi32((int)shift));
        __m256 is_high = _mm256_castsi256_ps(_mm256_slli_epi32(chosen, 28));
        _mm256_storeu_ps((float *)out + j, _mm256_blendv_ps(_mm256_permutevar8x32_ps(low, chosen),
                                                            _mm256_permutevar8x32_ps(high, chosen), is_high));
    }
#else
    gather_group(out, in + shift, indices, 4);
#endif
}

/* Likewise within two groups. */
ALWAYS_INLINE void shuffle_two_groups32(uint32_t *out, const uint32_t *in, const uint32_t *indices,
                                        uint32_t shift) {
#if defined(__AVX512F__)
    __m512i chosen = _mm512_add_epi32(_mm512_loadu_si512(indices), _mm512_set1_epi32((int)shift));
    _mm512_storeu_si512(
        out, _mm512_permutex2var_epi32(_mm512_loadu_si512(in), chosen, _mm512_loadu_si512(in + LANE_GROUP)));
#elif defined(__AVX2__)
    uint32_t low[LANE_GROUP], high[LANE_GROUP]; /* these shuffles ignore an index's higher bits */
    shuffle_group32(low, in, indices, shift);
    shuffle_group32(high, in + LANE_GROUP, indices, shift);
    FOR_GROUP (j)
        out[j] = indices[j] + shift < LANE_GROUP ? low[j] : high[j];
#else
    gather_group(out, in + shift, indices, 4);
#endif
}

ALWAYS_INLINE size_t source_of(const Remap *remap, size_t lane) {
    size_t source = remap->offset;
    for (; lane; lane &= lane - 1)
        source += remap->strides[log2_of(lane)];
    return source;
}

ALWAYS_INLINE void remap_groups(char *out, const char *in, const Remap *remap, size_t first, size_t count,
                                unsigned bytes, int kind) {
    enum { PAIR = 2 * LANE_GROUP };
    size_t source = source_of(remap, first), group = first / LANE_GROUP;
    for (size_t i = 0; i < count; i += LANE_GROUP, out += (size_t)LANE_GROUP * bytes) {
        if (kind == REMAP_COPY)
            memcpy(out, in + source * bytes, (size_t)LANE_GROUP * bytes);
        else if (kind == REMAP_SPLAT)
            splat_lanes(out, bytes, read_lane(in, source, bytes));
        else if (kind == REMAP_EVERY_OTHER && bytes == 4)
            for (size_t j = 0; j < LANE_GROUP; j += VECTOR_LANES)
                *(Vector *)(out + 4 * j) = vector_of_every_other(in + 4 * (source + 2 * j));
        else if (kind == REMAP_SHUFFLE && bytes == 4)
            shuffle_group32((uint32_t *)out, (const uint32_t *)in + source / LANE_GROUP * LANE_GROUP,
                            remap->within_group, source % LANE_GROUP);
        else if (kind == REMAP_SHUFFLE_TWO && bytes == 4)
            shuffle_two_groups32((uint32_t *)out, (const uint32_t *)in + source / PAIR * PAIR,
                                 remap->within_group, source % PAIR);
        else
            gather_group(out, in + source * bytes, remap->within_group, bytes);
        source += (size_t)(ptrdiff_t)remap->next_group[log2_of(++group)];
    }
}

/* For a broadcast along rows of four groups or more. */
ALWAYS_INLINE void splat_rows(char *out, const char *in, const Remap *remap, size_t first, size_t count,
                              unsigned bytes) {
    enum { WAYS = 4, LANES = WAYS * LANE_GROUP };
    size_t source = source_of(remap, first), group = first / LANE_GROUP;
    for (size_t i = 0; i < count; i += LANES) {
        const int64_t lane = read_lane(in, source, bytes);
        for (size_t j = 0; j < LANES; j++)
            write_lane(out, i + j, bytes, lane);
        group += WAYS;
        source += (size_t)(ptrdiff_t)remap->next_group[log2_of(group)];
    }
}

ALWAYS_INLINE void remap_width(void *out, const void *in, const Remap *remap, size_t first, size_t count,
                               unsigned bytes) {
    if (remap->kind == REMAP_SPLAT && !remap->next_group[0] && !remap->next_group[1] &&
        (first | count) % (4 * LANE_GROUP) == 0) {
        splat_rows(out, in, remap, first, count, bytes);
        return;
    }
    switch (remap->kind) {
    case REMAP_COPY: remap_groups(out, in, remap, first, count, bytes, REMAP_COPY); break;
    case REMAP_SPLAT: remap_groups(out, in, remap, first, count, bytes, REMAP_SPLAT); break;
    case REMAP_EVERY_OTHER: remap_groups(out, in, remap, first, count, bytes, REMAP_EVERY_OTHER); break;
    case REMAP_SHUFFLE: remap_groups(out, in, remap, first, count, bytes, REMAP_SHUFFLE); break;
    case REMAP_SHUFFLE_TWO: remap_groups(out, in, remap, first, count, bytes, REMAP_SHUFFLE_TWO); break;
    default: remap_groups(out, in, remap, first, count, bytes, REMAP_GATHER);
    }
}

static void remap_lanes(void *out, const void *in, const Remap *remap, size_t first, size_t count) {
    if (remap->bytes == 4)
        remap_width(out, in, remap, first, count, 4);
    else
        remap_width(out, in, remap, first, count, 8);
}

#ifdef __AVX2__
/* Eight rows of four become four rows of eight. */
ALWAYS_INLINE void transpose_8x4(float *out, size_t out_pitch, const float *in, size_t in_pitch) {
    __m256 row[4];
    for (size_t i = 0; i < 4; i++)
        row[i] = _mm256_loadu2_m128(in + (i + 4) * in_pitch, in + i * in_pitch);
    __m256 low01 = _mm256_unpacklo_ps(row[0], row[1]), high01 = _mm256_unpackhi_ps(row[0], row[1]);
    __m256 low23 = _mm256_unpacklo_ps(row[2], row[3]), high23 = _mm256_unpackhi_ps(row[2], row[3]);
    _mm256_storeu_ps(out, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(out + out_pitch, _mm256_shuffle_ps(low01, low23, 0xee));
    _mm256_storeu_ps(out + 2 * out_pitch, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(out + 3 * out_pitch, _mm256_shuffle_ps(high01, high23, 0xee));
}
#endif

static void transpose(void *out, const void *in, size_t rows, size_t columns, unsigned bytes) {
#ifdef __AVX2__
    if (bytes == 4 && rows >= 8 && columns >= 4) {
        for (size_t column = 0; column < columns; column += 4)
            for (size_t row = 0; row < rows; row += 8)
                transpose_8x4((float *)out + column * rows + row, rows,
                              (const float *)in + row * columns + column, columns);
        return;
    }
#endif
    for (size_t column = 0; column < columns; column++)
        for (size_t row = 0; row < rows; row++)
            write_lane(out, column * rows + row, bytes, read_lane(in, row * columns + column, bytes));
}

/* A vector at a time; the last may overlap the one before it. */
#define DEFINE_RAMP(name, T)                                                                                 \
    ALWAYS_INLINE void name(T *out, T start, T step, size_t count) {                                         \
        typedef T Numbers __attribute__((vector_size(sizeof(Vector)), aligned(1), may_alias));               \
        enum { LANES = sizeof(Vector) / sizeof(T) };                                                         \
        if (count < LANES) {                                                                                 \
            for (size_t i = 0; i < count; i++)                                                               \
                out[i] = start + (T)i * step;                                                                \
            return;                                                                                          \
        }                                                                                                    \
        Numbers next = {0};                                                                                  \
        for (size_t j = 0; j < LANES; j++)                                                                   \
            next[j] = (T)j;                                                                                  \
        next = next * step + start;                                                                          \
        *(Numbers *)(out + count - LANES) = next + (T)(count - LANES) * step;                                \
        for (size_t i = 0; i + LANES < count; i += LANES, next += LANES * step)                              \
            *(Numbers *)(out + i) = next;                                                                    \
    }
DEFINE_RAMP(ramp32, uint32_t)
DEFINE_RAMP(ramp64, uint64_t)

static void ramp(void *out, int64_t start, int64_t step, size_t count, unsigned bytes) {
    if (bytes == 4)
        ramp32(out, (uint32_t)start, (uint32_t)step, count);
    else
        ramp64(out, (uint64_t)start, (uint64_t)step, count);
}

static void splat(void *lanes, unsigned bytes, int64_t value) {
    if (bytes == 4)
        splat_lanes(lanes, 4, value);
    else
        splat_lanes(lanes, 8, value);
}

void TIERED(cpu_fill_shapes)(Cpu *cpu) {
    cpu->splat = splat;
    cpu->remap = remap_lanes;
    cpu->transpose = transpose;
    cpu->ramp = ramp;
}
