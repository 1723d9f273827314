/* The commonest structured values have one or two dims and no tables, and the commonest masks are full. These
 * fit in registers, which matters most to small blocks. Whatever does not fit takes the general code. */
#pragma once

#include "interp/structure/structure.h"

/* An affine value whose last two dims have these strides. */
typedef struct {
    int64_t base, low, high, outer, inner;
} Strided;

ALWAYS_INLINE bool read_stride(const Affine *affine, int dim, int64_t *stride) {
    *stride = dim < 0 ? 0 : affine->parts[dim].stride;
    return dim < 0 || !affine->parts[dim].table;
}

/* Both take only a view that `is_short`. */
ALWAYS_INLINE bool view_strided(const Frame *frame, const View *view, Strided *strided) {
    if (view->is_scalar) {
        const int64_t value = scalar_in(frame, view->slot);
        *strided = (Strided){value, value, value, 0, 0};
        return is_small(value);
    }
    const Structure *structure = structure_in(frame, view->slot);
    if (structure->form != FORM_AFFINE)
        return false;
    strided->base = structure->affine.base;
    strided->low = structure->affine.low;
    strided->high = structure->affine.high;
    return read_stride(&structure->affine, view->outer, &strided->outer) &&
           read_stride(&structure->affine, view->inner, &strided->inner);
}

ALWAYS_INLINE bool view_is_full(const Frame *frame, const View *view) {
    if (view->is_scalar)
        return scalar_in(frame, view->slot);
    const Structure *structure = structure_in(frame, view->slot);
    return structure->form == FORM_BOX && structure->is_full;
}
