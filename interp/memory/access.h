/* What loads, stores and atomics share: finding the addresses of an access, and checking every one of them
 * against the launch's buffers before any is touched. */
#pragma once

#include "interp/structure/strided.h"
#include "interp/memory/window.h"

typedef struct Access {
    const AccessSite *site;
    Element element;
    unsigned element_bytes, lane_bytes;
    Layout layout;
    uint32_t lanes;
    Dims dims;
    bool may_be_regular, has_mask, writes, is_observed;
    bool may_be_rows; /* see find_rows */
    int origin;
    View pointer, mask;
    const WindowUse *window; /* in place of those two */
    size_t room_bytes;       /* of each Room */
} Access;

/* The parts of a worker's scratch during an access. */
typedef enum {
    ROOM_ADDRESSES,
    ROOM_MASK,
    ROOM_SAFE,
    ROOM_VALUES,
    ROOM_MORE_VALUES,
    ROOM_STAGING,
    ROOM_MORE_STAGING,
    ROOM_COUNT
} Room;

static inline void *room_for(const Frame *frame, const Access *access, Room room) {
    return frame->scratch + room * access->room_bytes;
}

/* The memory that one run of an access may touch. */
typedef struct Reach {
    enum {
        REACH_NOTHING,
        REACH_BOX,      /* the addresses of `sum` within `box` */
        REACH_MASKED,   /* those of `sum` under `mask`, though all of them are safe to read */
        REACH_SCATTERED /* `addresses` under `mask` */
    } form;
    AddressRange range;
    Sum sum;
    Box box;
    const uint64_t *addresses;
    const int32_t *mask;
    const int32_t *safe; /* the scattered lanes that do not stray */
} Reach;

/* Declares the address and mask of the planner's current op as inputs. `mask` and `data` may be NULL.
 * The access has a lane for each combination of their bits and those of `more`. */
Access plan_access(Planner *p, const IrValue *mask, const IrValue *data, Layout more);
View view_for_access(Planner *p, const Access *access, Term term);

/* Lanes of a load that stray are masked off, with a warning. Returns false if the program must stop. */
bool find_reach(Frame *frame, const Access *access, Reach *reach);
/* Only its first step, which fails rather than look at each lane. */
bool find_regular_reach(Frame *frame, const Access *access, Reach *reach);
/* Visits the lanes that touch memory, in order. Without `joins`, each scattered one is a run of its own. */
void each_run(const Access *access, const Reach *reach, bool joins, RunVisitor *visit, void *context);
/* Gives their own copy to the live loads that point into `range`, which is about to change. */
void settle_borrowers(Frame *frame, const Instruction *instruction, AddressRange range);

/* strays.c: the slow look at each lane, once a range has failed. */

typedef struct {
    uint32_t first_lane, count;
    AddressRange range;
    bool is_read_only;
} Strays;

/* Clears the mask of the lanes that stray. */
Strays find_strays(const Frame *frame, const Access *access, const uint64_t *addresses, int32_t *mask);
void describe_strays(const Frame *frame, const Access *access, const Strays *strays, uint64_t address,
                     Diagnostic *report);

static inline bool buffer_holds(const Buffer *buffer, AddressRange range, unsigned element_bytes) {
    const uint64_t start = (uintptr_t)buffer->start;
    return buffer->bytes >= element_bytes && range.low >= start &&
           range.high - start <= buffer->bytes - element_bytes;
}
/* For an access whose origin is known. */
static inline const Buffer *own_buffer(const Launch *launch, const Access *access) {
    return &launch->buffers[launch->arguments[access->origin].buffer];
}
/* The buffer that holds all of `range`, of those that the access may use; or NULL. */
const Buffer *find_buffer(const Launch *launch, const Access *access, AddressRange range);

/* An access that has twice moved by the same step will likely do so again. Returns that step, or else 0. */
static inline int64_t steady_step(Frame *frame, const Access *access, uint64_t address) {
    Track *track = &frame->tracks[access->site->number];
    const int64_t step = (int64_t)address - track->address, last_step = track->step;
    if (step) /* a store may look twice */
        *track = (Track){(int64_t)address, step};
    return step == last_step && plan_uses(frame->run->plan, FAST_PREFETCH) ? step : 0;
}

/* A shortcut of find_reach for the commonest access: every lane, in contiguous rows of one argument. */
ALWAYS_INLINE bool find_rows(Frame *frame, const Access *access, Rows *rows, AddressRange *range) {
    Strided pointer;
    if (!access->may_be_rows || !view_strided(frame, &access->pointer, &pointer) ||
        (access->has_mask && !view_is_full(frame, &access->mask)) ||
        (access->lanes > 1 && pointer.inner != access->element_bytes))
        return false;
    const Buffer *buffer = own_buffer(frame->run->launch, access);
    *range = (AddressRange){(uint64_t)pointer.low, (uint64_t)pointer.high};
    if (pointer.low < 0 || !buffer_holds(buffer, *range, access->element_bytes) ||
        (access->writes && buffer->is_read_only))
        return false;
    const uint32_t count = access->dims.rank == 2 ? access->dims.sides[0] : 1,
                   length = access->dims.rank == 2 ? access->dims.sides[1] : access->lanes;
    *rows = (Rows){memory_at((uint64_t)pointer.base),   pointer.outer, NULL,
                   (size_t)length * access->lane_bytes, count,         length};
    const int64_t step = steady_step(frame, access, range->low);
    if (step && length > 1 && pointer.outer >= 0)
        prefetch_later(&frame->prefetcher, access->site->number, range->low + (uint64_t)step, pointer.outer,
                       count, length * access->element_bytes);
    return true;
}

/* planes.c: between lanes and a box of memory */
void load_box(Frame *frame, const Access *access, const Reach *reach, void *lanes);
void store_box(Frame *frame, const Access *access, const Reach *reach, const void *lanes);
