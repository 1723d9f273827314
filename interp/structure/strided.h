/* The commonest structured values have one or two dims and no tables, and the commonest masks are full. These
 * fit in registers, which matters most to small blocks. Whatever does not fit takes the general code. */
#pragma once

#include "interp/structure/structure.h"

/* A sum whose last two dims have these strides. */
typedef struct {
    int64_t base, low, high, outer, inner;
} Strided;

ALWAYS_INLINE bool read_stride(const Sum *sum, int dim, int64_t *stride) {
    *stride = dim < 0 ? 0 : sum->parts[dim].stride;
    return dim < 0 || !sum->parts[dim].table;
}

/* Both take only a view that `is_short`. */
ALWAYS_INLINE bool view_strided(const Frame *frame, const View *view, Strided *strided) {
    if (view->is_scalar) {
        const int64_t value = scalar_in(frame, view->slot);
        *strided = (Strided){value, value, value, 0, 0};
        return is_small(value);
    }
    const Structure *structure = structure_in(frame, view->slot);
    if (structure->form != FORM_SUM)
        return false;
    strided->base = structure->sum.base;
    strided->low = structure->sum.low;
    strided->high = structure->sum.high;
    return read_stride(&structure->sum, view->outer, &strided->outer) &&
           read_stride(&structure->sum, view->inner, &strided->inner);
}

ALWAYS_INLINE bool view_is_full(const Frame *frame, const View *view) {
    if (view->is_scalar)
        return scalar_in(frame, view->slot);
    const Structure *structure = structure_in(frame, view->slot);
    return structure->form == FORM_BOX && structure->is_full;
}
