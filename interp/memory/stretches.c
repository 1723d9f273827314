/* The addresses of an access as a few even stretches, for an observer that does not ask which lane has which.
 */
#include "interp/memory/access.h"

typedef struct {
    const Reach *reach;
    uint32_t outer[MAX_DIMS], outer_count; /* the dims that are not part of the stretch */
    int64_t offset;                        /* of its lowest address */
    MemoryStretch stretch;
    StretchVisitor *visit;
    void *context;
} StretchWalk;

static uint64_t size_of(int64_t stride) { return (uint64_t)(stride < 0 ? -stride : stride); }

/* Takes in the outer dim with the shortest stride, if that continues the stretch. */
static bool lengthen(StretchWalk *walk) {
    const Reach *reach = walk->reach;
    uint32_t *best = NULL;
    for (uint32_t *dim = walk->outer; dim < walk->outer + walk->outer_count; dim++)
        if (!reach->affine.parts[*dim].table &&
            (!best || size_of(reach->affine.parts[*dim].stride) < size_of(reach->affine.parts[*best].stride)))
            best = dim;
    if (!best)
        return false;
    const int64_t stride = reach->affine.parts[*best].stride;
    const uint32_t from = reach->box.from[*best], count = reach->box.to[*best] - from;
    if (walk->stretch.count == 1)
        walk->stretch.step = size_of(stride);
    else if (size_of(stride) != walk->stretch.step * walk->stretch.count)
        return false;
    walk->stretch.count *= count;
    walk->offset += stride * (stride < 0 ? from + count - 1 : from);
    *best = walk->outer[--walk->outer_count];
    return true;
}

static void walk_outer_dims(const StretchWalk *walk, uint32_t level, int64_t base) {
    if (level == walk->outer_count) {
        walk->visit(walk->context, (MemoryStretch){(uint64_t)base, walk->stretch.step, walk->stretch.count});
        return;
    }
    const uint32_t dim = walk->outer[level];
    for (uint32_t i = walk->reach->box.from[dim]; i < walk->reach->box.to[dim]; i++)
        walk_outer_dims(walk, level + 1, base + affine_part(&walk->reach->affine, dim, i));
}

static void each_stretch_in_box(const Access *access, const Reach *reach, StretchVisitor *visit,
                                void *context) {
    StretchWalk walk = {reach, .stretch = {.step = access->element_bytes, .count = 1}, visit, context};
    for (; walk.outer_count < access->dims.rank; walk.outer_count++)
        walk.outer[walk.outer_count] = walk.outer_count;
    while (lengthen(&walk))
        ;
    walk_outer_dims(&walk, 0, reach->affine.base + walk.offset);
}

bool access_each_stretch(const Access *access, const Reach *reach, StretchVisitor *visit, void *context) {
    if (reach->form == REACH_BOX)
        each_stretch_in_box(access, reach, visit, context);
    for (uint32_t i = 0; reach->form == REACH_PIECES && i < reach->piece_count; i++) {
        const MemoryRun piece = reach->pieces[i];
        const int64_t to_lowest = MIN(reach->stride, 0) * (piece.count - 1);
        visit(context,
              (MemoryStretch){piece.address + (uint64_t)to_lowest, size_of(reach->stride), piece.count});
    }
    return reach->form < REACH_MASKED;
}
