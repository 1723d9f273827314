/* What loads, stores and atomics share: finding the addresses of an access, and checking every one of them
 * against the launch's buffers before any is touched. */
#pragma once

#include "interp/memory/window.h"
#include "interp/structure/pieces.h"
#include "interp/structure/strided.h"

typedef struct Access {
    const AccessSite *site;
    Element element;
    unsigned element_bytes, lane_bytes;
    VaryingBits varying;
    uint32_t lanes;
    Dims dims;
    bool may_be_regular, has_mask, writes, is_observed;
    bool may_be_rows; /* see find_rows */
    bool looks_ahead; /* see steady_step */
    int provenance;
    View pointer, mask;
    const WindowUse *window; /* in place of those two */
    size_t part_bytes;       /* of each Room */
} Access;

/* The parts of a worker's scratch during an access. */
typedef enum {
    SCRATCH_ADDRESSES,
    SCRATCH_MASK,
    SCRATCH_SAFE,
    SCRATCH_VALUES,
    SCRATCH_MORE_VALUES,
    SCRATCH_STAGING,
    SCRATCH_MORE_STAGING,
    SCRATCH_PARTS
} ScratchPart;

static inline void *access_scratch(const Frame *frame, const Access *access, ScratchPart scratch) {
    return frame->scratch + scratch * access->part_bytes;
}

/* The memory that one run of an access may touch. */
typedef struct Reach {
    enum {
        REACH_NOTHING,
        REACH_BOX,      /* the addresses of `affine` within `box` */
        REACH_PIECES,   /* `pieces`, each of whose elements are `stride` apart */
        REACH_MASKED,   /* those of `affine` under `mask`, though all of them are safe to read */
        REACH_SCATTERED /* `addresses` under `mask` */
    } form;
    AddressRange range;
    Affine affine;
    BoxMask box;
    const MemoryRun *pieces; /* those that are not masked off */
    uint32_t piece_count;
    int64_t stride;
    const uint64_t *addresses;
    const int32_t *mask;
    const int32_t *safe; /* the scattered lanes that are in bounds */
} Reach;

/* Declares the address and mask of the planner's current op as inputs. `mask` and `data` may be NULL.
 * The access has a lane for each combination of their bits and those of `more`. */
Access plan_access(Planner *p, const IrValue *mask, const IrValue *data, VaryingBits more);
View access_view(Planner *p, const Access *access, Term term);

/* Lanes of a load that are out of bounds are masked off, with a warning. Returns false if the program must
 * stop. */
bool access_find_reach(Frame *frame, const Access *access, Reach *reach);
/* Only its first step, which fails rather than look at each lane. */
bool access_find_regular_reach(Frame *frame, const Access *access, Reach *reach);
/* Another such step, for addresses and a mask of any structured form. */
bool access_find_pieces(Frame *frame, const Access *access, Reach *reach);
/* Whichever of the two suits. */
bool access_find_structured_reach(Frame *frame, const Access *access, Reach *reach);
/* Spells the addresses and the mask out, whatever their form. It checks nothing. */
void access_list_lanes(Frame *frame, const Access *access, Reach *reach);
/* Visits the lanes that touch memory, in order. Without `joins`, each scattered one is a run of its own. */
void access_each_run(const Access *access, const Reach *reach, bool joins, RunVisitor *visit, void *context);
/* stretches.c: see event_each_stretch */
bool access_each_stretch(const Access *access, const Reach *reach, StretchVisitor *visit, void *context);
/* Gives their own copy to the live loads that point into `range`, which is about to change. */
void access_settle_borrowers(Frame *frame, const Instruction *instruction, AddressRange range);
void access_settle_borrower(Frame *frame, SlotId slot, AddressRange range);

/* out_of_bounds.c: the slow look at each lane, once a range has failed. */

typedef struct {
    uint32_t first_lane, count;
    AddressRange range;
    bool is_read_only;
} OutOfBounds;

/* Clears the mask of the lanes that are out of bounds. */
OutOfBounds access_find_out_of_bounds(const Frame *frame, const Access *access, const uint64_t *addresses,
                                      int32_t *mask);
void access_describe_out_of_bounds(const Frame *frame, const Access *access, const OutOfBounds *outside,
                                   uint64_t address, Diagnostic *report);

static inline bool buffer_holds(const Buffer *buffer, AddressRange range, unsigned element_bytes) {
    const uint64_t start = (uintptr_t)buffer->start;
    return buffer->bytes >= element_bytes && range.low >= start &&
           range.high - start <= buffer->bytes - element_bytes;
}
/* For an access whose provenance is known. */
static inline const Buffer *own_buffer(const LaunchParams *params, const Access *access) {
    return &params->buffers[params->arguments[access->provenance].buffer];
}
/* The buffer that holds all of `range`, of those that the access may use; or NULL. */
const Buffer *access_find_buffer(const LaunchParams *params, const Access *access, AddressRange range);

/* Whether the two may touch the same memory. */
bool access_sites_may_meet(const LaunchParams *params, const AccessSite *a, const AccessSite *b);

/* An access that has twice moved by the same step will likely do so again. Returns that step, or else 0. */
static inline int64_t steady_step(Frame *frame, const Access *access, uint64_t address) {
    Track *track = &frame->tracks[access->site->number];
    const int64_t step = (int64_t)address - track->address, last_step = track->step;
    if (step) /* a store may look twice */
        *track = (Track){(int64_t)address, step};
    return step == last_step && access->looks_ahead ? step : 0;
}

/* A shortcut of access_find_reach for the commonest access: every lane, in contiguous rows of one argument.
 */
ALWAYS_INLINE bool find_rows(Frame *frame, const Access *access, Rows *rows, AddressRange *range) {
    Strided pointer;
    if (!access->may_be_rows || !view_strided(frame, &access->pointer, &pointer) ||
        (access->has_mask && !view_is_full(frame, &access->mask)) ||
        (access->lanes > 1 && pointer.inner != access->element_bytes))
        return false;
    const Buffer *buffer = own_buffer(frame->run->params, access);
    *range = (AddressRange){(uint64_t)pointer.low, (uint64_t)pointer.high};
    if (pointer.low < 0 || !buffer_holds(buffer, *range, access->element_bytes) ||
        (access->writes && buffer->is_read_only))
        return false;
    const bool has_rows = access->dims.rank == 2 && pointer.outer != pointer.inner * access->dims.sides[1];
    const uint32_t count = has_rows ? access->dims.sides[0] : 1,
                   length = has_rows ? access->dims.sides[1] : access->lanes;
    *rows = (Rows){memory_at((uint64_t)pointer.base),
                   pointer.outer,
                   NULL,
                   (size_t)length * access->lane_bytes,
                   count,
                   length,
                   access->writes && plan_uses(frame->run->plan, FAST_PREFETCH)};
    const int64_t step = steady_step(frame, access, range->low);
    if (step && length > 1 && pointer.outer >= 0)
        prefetch_later(&frame->prefetcher, access->site->number, range->low + (uint64_t)step, pointer.outer,
                       count, length * access->element_bytes);
    return true;
}

/* planes.c: between lanes and memory, whichever way the access goes */
void access_move_box(Frame *frame, const Access *access, const Reach *reach, void *lanes);
void access_move_pieces(Frame *frame, const Access *access, const Reach *reach, void *lanes);
