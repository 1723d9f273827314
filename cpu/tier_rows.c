/* Rows of memory into lanes and back. Memory may be misaligned, and nothing outside a row is touched. */
#include "cpu/formats.h"
#include "cpu/tier.h"

typedef uint8_t Stored8;
typedef uint16_t Stored16 __attribute__((aligned(1)));
typedef uint32_t Stored32 __attribute__((aligned(1)));
typedef uint64_t Stored64 __attribute__((aligned(1)));

/* Defines a function that converts `length` elements `x`, whole groups first. */
#define DEFINE_CONVERSION(name, To, From, expression)                                                        \
    ALWAYS_INLINE void name(void *to, const void *from, size_t length) {                                     \
        size_t i = 0;                                                                                        \
        for (; i + LANE_GROUP <= length; i += LANE_GROUP) {                                                  \
            FOR_GROUP (j) {                                                                                  \
                From x = ((const From *)from)[i + j];                                                        \
                ((To *)to)[i + j] = (To)(expression);                                                        \
            }                                                                                                \
        }                                                                                                    \
        for (; i < length; i++) {                                                                            \
            From x = ((const From *)from)[i];                                                                \
            ((To *)to)[i] = (To)(expression);                                                                \
        }                                                                                                    \
    }

typedef void Conversion(void *to, const void *from, size_t length);

ALWAYS_INLINE void load_rows(Rows rows, Conversion *widen) {
    for (size_t row = 0; row < rows.rows; row++)
        widen(rows.lanes + row * rows.lane_pitch, rows.memory + (ptrdiff_t)row * rows.memory_pitch,
              rows.length);
}

ALWAYS_INLINE void store_rows(Rows rows, Conversion *narrow) {
    for (size_t row = 0; row < rows.rows; row++)
        narrow(rows.memory + (ptrdiff_t)row * rows.memory_pitch, rows.lanes + row * rows.lane_pitch,
               rows.length);
}

#define NARROW_FLOAT(X, name, Stored)                                                                        \
    X(name, uint32_t, Stored, format_decode(FORMAT_##name, x), format_encode(FORMAT_##name, x))
/* X(element, lane type, stored type, lane from stored x, stored from lane x) */
#define CONVERSIONS(X)                                                                                       \
    X(I1, int32_t, Stored8, x ? -1 : 0, x & 1)                                                               \
    X(I8, int32_t, Stored8, (int8_t)x, x)                                                                    \
    X(I16, int32_t, Stored16, (int16_t)x, x)                                                                 \
    X(I32, uint32_t, Stored32, x, x)                                                                         \
    X(I64, uint64_t, Stored64, x, x)                                                                         \
    NARROW_FLOAT(X, E4M3, Stored8)                                                                           \
    NARROW_FLOAT(X, E5M2, Stored8)                                                                           \
    NARROW_FLOAT(X, E4M3_FNUZ, Stored8)                                                                      \
    NARROW_FLOAT(X, E5M2_FNUZ, Stored8)                                                                      \
    NARROW_FLOAT(X, F16, Stored16)                                                                           \
    NARROW_FLOAT(X, BF16, Stored16)

#define DEFINE(name, Lane, Stored, widened, narrowed)                                                        \
    DEFINE_CONVERSION(widen_##name, Lane, Stored, widened)                                                   \
    DEFINE_CONVERSION(narrow_##name, Stored, Lane, narrowed)                                                 \
    static void load_##name(const Rows *rows) { load_rows(*rows, widen_##name); }                            \
    static void store_##name(const Rows *rows) { store_rows(*rows, narrow_##name); }
CONVERSIONS(DEFINE)

#ifdef __F16C__
/* The hardware makes signalling NaNs quiet, so a row with any NaN is done again the exact way. */
ALWAYS_INLINE void widen_f16_in_hardware(void *to, const void *from, size_t length) {
    __m256 nans = _mm256_setzero_ps();
    size_t i = 0;
    for (; i + 8 <= length; i += 8) {
        __m256 values = _mm256_cvtph_ps(_mm_loadu_si128((const void *)((const Stored16 *)from + i)));
        nans = _mm256_or_ps(nans, _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
        _mm256_storeu_ps((float *)to + i, values);
    }
    i = _mm256_movemask_ps(nans) ? 0 : i;
    if (i < length)
        load_F16(&(Rows){(char *)from + 2 * i, 0, (char *)to + 4 * i, 0, 1, length - i});
}

ALWAYS_INLINE void narrow_f16_in_hardware(void *to, const void *from, size_t length) {
    __m256 nans = _mm256_setzero_ps();
    size_t i = 0;
    for (; i + 8 <= length; i += 8) {
        __m256 values = _mm256_loadu_ps((const float *)from + i);
        nans = _mm256_or_ps(nans, _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
        _mm_storeu_si128((void *)((Stored16 *)to + i), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    }
    i = _mm256_movemask_ps(nans) ? 0 : i;
    if (i < length)
        store_F16(&(Rows){(char *)to + 2 * i, 0, (char *)from + 4 * i, 0, 1, length - i});
}

static void load_f16_in_hardware(const Rows *rows) { load_rows(*rows, widen_f16_in_hardware); }
static void store_f16_in_hardware(const Rows *rows) { store_rows(*rows, narrow_f16_in_hardware); }
#endif

static void copy_like(Cpu *cpu, Element element, Element integer) {
    cpu->load[element] = cpu->load[integer];
    cpu->store[element] = cpu->store[integer];
}

void TIERED(fill_rows)(Cpu *cpu) {
#define FILL(name, ...)                                                                                      \
    cpu->load[ELEMENT_##name] = load_##name;                                                                 \
    cpu->store[ELEMENT_##name] = store_##name;
    CONVERSIONS(FILL)
    copy_like(cpu, ELEMENT_F32, ELEMENT_I32);
    copy_like(cpu, ELEMENT_F64, ELEMENT_I64);
    copy_like(cpu, ELEMENT_POINTER, ELEMENT_I64);
#ifdef __F16C__
    cpu->load[ELEMENT_F16] = load_f16_in_hardware;
    cpu->store[ELEMENT_F16] = store_f16_in_hardware;
#endif
}
