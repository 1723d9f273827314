/* The element types of blocks and buffers, and what each format calls them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    ELEMENT_I1,
    ELEMENT_I8,
    ELEMENT_I16,
    ELEMENT_I32,
    ELEMENT_I64,
    ELEMENT_E4M3,
    ELEMENT_E5M2,
    ELEMENT_E4M3_FNUZ,
    ELEMENT_E5M2_FNUZ,
    ELEMENT_F16,
    ELEMENT_BF16,
    ELEMENT_F32,
    ELEMENT_F64,
    ELEMENT_POINTER,
    ELEMENT_COUNT
} Element;

typedef struct {
    const char *ir_name;     /* as TTIR spells it */
    const char *triton_name; /* as a launch signature spells it */
    const char *user_name;   /* as PyTorch spells it, for reports */
    uint8_t bits;
    uint8_t bytes; /* in memory */
    /* The rest is 0 unless it is a float type. */
    double unit_roundoff; /* half the gap between 1 and the next value */
    double least_subnormal, least_normal, largest_finite;
} ElementInfo;

extern const ElementInfo ELEMENTS[ELEMENT_COUNT];

static inline bool element_is_integer(Element element) { return element <= ELEMENT_I64; }
static inline bool element_is_float(Element element) {
    return element > ELEMENT_I64 && element < ELEMENT_POINTER;
}

/* The low `bits` bits of `value`, read as a signed number. */
static inline int64_t sign_extend(uint64_t value, unsigned bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}
static inline uint64_t zero_extend(uint64_t value, unsigned bits) {
    return value & (UINT64_MAX >> (64 - bits));
}
