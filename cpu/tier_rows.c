/* Rows of memory into lanes and back. Memory may be misaligned, and nothing outside a row is touched. */
#include "cpu/formats.h"
#include "cpu/tier.h"

/* Compilers vectorize a loop at the width that suits its narrowest type. So a group first changes size, with
 * no other work, and is then converted in whole lanes. */

ALWAYS_INLINE void extend_group(uint32_t *codes, const char *memory, unsigned bytes) {
#if defined(__AVX512F__)
    _mm512_storeu_si512(codes, bytes == 1 ? _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)memory))
                                          : _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)memory)));
#elif defined(__AVX2__)
    for (size_t j = 0; j < LANE_GROUP; j += 8)
        _mm256_storeu_si256((void *)(codes + j),
                            bytes == 1
                                ? _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(memory + j)))
                                : _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)(memory + 2 * j))));
#else
    uint16_t halves[LANE_GROUP];
    memcpy(halves, memory, (size_t)LANE_GROUP * bytes);
    FOR_GROUP (j)
        codes[j] = bytes == 1 ? ((const uint8_t *)halves)[j] : halves[j];
#endif
}

/* Each code fits in `bytes`. */
ALWAYS_INLINE void shrink_group(char *memory, const uint32_t *codes, unsigned bytes) {
#if defined(__AVX512F__)
    if (bytes == 1)
        _mm_storeu_si128((void *)memory, _mm512_cvtepi32_epi8(_mm512_loadu_si512(codes)));
    else
        _mm256_storeu_si256((void *)memory, _mm512_cvtepi32_epi16(_mm512_loadu_si512(codes)));
#elif defined(__AVX2__)
    const __m256i mixed = _mm256_packus_epi32(_mm256_loadu_si256((const void *)codes),
                                              _mm256_loadu_si256((const void *)(codes + 8)));
    const __m256i halves = _mm256_permute4x64_epi64(mixed, 0xd8);
    if (bytes == 1)
        _mm_storeu_si128((void *)memory, _mm_packus_epi16(_mm256_castsi256_si128(halves),
                                                          _mm256_extracti128_si256(halves, 1)));
    else
        _mm256_storeu_si256((void *)memory, halves);
#else
    for (size_t j = 0; j < LANE_GROUP; j++)
        memcpy(memory + j * bytes, &codes[j], bytes);
#endif
}

typedef void GroupCopy(char *to, const char *from);

/* The end of a long row is a group that overlaps the last one. A short row goes through a buffer. */
ALWAYS_INLINE void copy_row(char *to, size_t to_bytes, const char *from, size_t from_bytes, size_t length,
                            GroupCopy *copy) {
    if (length < LANE_GROUP) {
        _Alignas(64) char in[LANE_GROUP * sizeof(uint64_t)] = {0}, out[LANE_GROUP * sizeof(uint64_t)];
        memcpy(in, from, length * from_bytes);
        copy(out, in);
        memcpy(to, out, length * to_bytes);
        return;
    }
    const size_t last = length - LANE_GROUP;
    for (size_t i = 0; i < last; i += LANE_GROUP)
        copy(to + i * to_bytes, from + i * from_bytes);
    copy(to + last * to_bytes, from + last * from_bytes);
}

ALWAYS_INLINE void copy_short_row(char *to, const char *from, size_t bytes, size_t length) {
    if (length == 1)
        memcpy(to, from, bytes);
    else
        memcpy(to, from, bytes * length);
}

ALWAYS_INLINE void prefetch_row_start(const char *row, size_t bytes) {
    for (size_t done = 0; done < MIN(bytes, 8 * CACHE_LINE_BYTES); done += CACHE_LINE_BYTES)
        __builtin_prefetch(row + done);
}

ALWAYS_INLINE void copy_rows(Rows rows, size_t bytes, GroupCopy *copy, bool is_store) {
    for (size_t row = 0; row < rows.rows;
         row++, rows.memory += rows.memory_pitch, rows.lanes += rows.lane_pitch) {
        char *to = is_store ? rows.memory : rows.lanes, *from = is_store ? rows.lanes : rows.memory;
        if (rows.prefetches && row + ROWS_AHEAD < rows.rows)
            prefetch_row_start(rows.memory + ROWS_AHEAD * rows.memory_pitch, rows.length * bytes);
        if (bytes >= 4 && rows.length < LANE_GROUP)
            copy_short_row(to, from, bytes, rows.length);
        else
            copy_row(to, is_store ? bytes : MAX(bytes, 4), from, is_store ? MAX(bytes, 4) : bytes,
                     rows.length, copy);
    }
}

#define DEFINE_ROWS(name, bytes, widen, narrow)                                                              \
    static void load_##name(const Rows *rows) { copy_rows(*rows, bytes, widen, false); }                     \
    static void store_##name(const Rows *rows) { copy_rows(*rows, bytes, narrow, true); }

#define NARROW_FLOAT(X, name, bytes)                                                                         \
    X(name, bytes, format_decode(FORMAT_##name, x), format_encode(FORMAT_##name, x))
/* X(element, its bytes, the lane for a code x, the code for a lane x) */
#define CONVERSIONS(X)                                                                                       \
    X(I1, 1, x ? ~0U : 0, x & 1)                                                                             \
    X(I8, 1, (x ^ 0x80) - 0x80, x & 0xff)                                                                    \
    X(I16, 2, (x ^ 0x8000) - 0x8000, x & 0xffff)                                                             \
    NARROW_FLOAT(X, E4M3, 1)                                                                                 \
    NARROW_FLOAT(X, E5M2, 1)                                                                                 \
    NARROW_FLOAT(X, E4M3_FNUZ, 1)                                                                            \
    NARROW_FLOAT(X, E5M2_FNUZ, 1)                                                                            \
    NARROW_FLOAT(X, F16, 2)                                                                                  \
    NARROW_FLOAT(X, BF16, 2)

#define DEFINE(name, bytes, widened, narrowed)                                                               \
    ALWAYS_INLINE void widen_##name(char *lanes, const char *memory) {                                       \
        uint32_t codes[LANE_GROUP];                                                                          \
        extend_group(codes, memory, bytes);                                                                  \
        FOR_GROUP (j) {                                                                                      \
            const uint32_t x = codes[j];                                                                     \
            ((uint32_t *)lanes)[j] = widened;                                                                \
        }                                                                                                    \
    }                                                                                                        \
    ALWAYS_INLINE void narrow_##name(char *memory, const char *lanes) {                                      \
        uint32_t codes[LANE_GROUP];                                                                          \
        FOR_GROUP (j) {                                                                                      \
            const uint32_t x = ((const uint32_t *)lanes)[j];                                                 \
            codes[j] = narrowed;                                                                             \
        }                                                                                                    \
        shrink_group(memory, codes, bytes);                                                                  \
    }                                                                                                        \
    DEFINE_ROWS(name, bytes, widen_##name, narrow_##name)
CONVERSIONS(DEFINE)

ALWAYS_INLINE void copy_group32(char *to, const char *from) {
    for (size_t j = 0; j < LANE_GROUP; j += VECTOR_LANES)
        *(Vector *)(to + 4 * j) = *(const Vector *)(from + 4 * j);
}

ALWAYS_INLINE void copy_group64(char *to, const char *from) {
    copy_group32(to, from);
    copy_group32(to + 4 * LANE_GROUP, from + 4 * LANE_GROUP);
}

DEFINE_ROWS(32, 4, copy_group32, copy_group32)
DEFINE_ROWS(64, 8, copy_group64, copy_group64)

#ifdef HAS_HALVES
/* The hardware makes signalling NaNs quiet, so a group with any NaN is done again the exact way. */
ALWAYS_INLINE void widen_f16_in_hardware(char *lanes, const char *memory) {
    bool has_nan = false;
    for (size_t j = 0; j < LANE_GROUP; j += VECTOR_LANES)
        has_nan |= vector_has_nan(*(Vector *)(lanes + 4 * j) =
                                      vector_from_halves(*(const Halves *)(memory + 2 * j)));
    if (__builtin_expect(has_nan, false))
        widen_F16(lanes, memory);
}

ALWAYS_INLINE void narrow_f16_in_hardware(char *memory, const char *lanes) {
    bool has_nan = false;
    for (size_t j = 0; j < LANE_GROUP; j += VECTOR_LANES) {
        const Vector values = *(const Vector *)(lanes + 4 * j);
        has_nan |= vector_has_nan(values);
        *(Halves *)(memory + 2 * j) = vector_to_halves(values);
    }
    if (__builtin_expect(has_nan, false))
        narrow_F16(memory, lanes);
}

DEFINE_ROWS(f16_in_hardware, 2, widen_f16_in_hardware, narrow_f16_in_hardware)
#endif

void TIERED(cpu_fill_rows)(Cpu *cpu) {
    for (Element element = 0; element < ELEMENT_COUNT; element++) {
        cpu->load[element] = lane_bytes(element) == 8 ? load_64 : load_32;
        cpu->store[element] = lane_bytes(element) == 8 ? store_64 : store_32;
    }
#define FILL(name, ...)                                                                                      \
    cpu->load[ELEMENT_##name] = load_##name;                                                                 \
    cpu->store[ELEMENT_##name] = store_##name;
    CONVERSIONS(FILL)
#ifdef HAS_HALVES
    cpu->load[ELEMENT_F16] = load_f16_in_hardware;
    cpu->store[ELEMENT_F16] = store_f16_in_hardware;
#endif
}
