#include "interp/memory/access.h"

Access plan_access(Planner *p, const IrValue *mask, const IrValue *data, VaryingBits more) {
    const IrValue *address = ir_operand(p->op, 0);
    const IrType *block = (p->op->results.count ? ir_result(p->op) : data)->type;
    const bool is_window = address->type->kind != IR_BLOCK;
    Access access = {.element = block->element,
                     .element_bytes = ELEMENTS[block->element].bytes,
                     .lane_bytes = lane_bytes(block->element),
                     .varying = is_window || is_observed(p) ? varying_all(block)
                                                            : term_of(p, address).varying | more,
                     .has_mask = mask != NULL,
                     .writes = ir_has_trait(p->op, IR_WRITES),
                     .is_observed = is_observed(p),
                     .provenance = p->bindings[address->id].provenance};
    access.looks_ahead = plan_uses(p->plan, FAST_PREFETCH);
    EACH (earlier, p->plan->sites) /* its stream does for both */
        access.looks_ahead &=
            ir_operand((*earlier)->op, 0) != address || address->type->kind == IR_DESCRIPTOR;
    access.site = DETAIL(p, AccessSite, p->op, block, mask, data, access.provenance, p->plan->sites.count);
    PUSH(p->arena, p->plan->sites, access.site);
    plan_keep_for_observer(p);
    access.varying |= (mask ? term_of(p, mask).varying : 0) | (data ? term_of(p, data).varying : 0);
    access.lanes = varying_lanes(access.varying);
    access.window = is_window ? plan_window_use(p, block) : NULL;
    access.may_be_regular =
        dims_find(is_window ? access.window->type : block, access.varying, &access.dims) &&
        plan_uses(p->plan, FAST_STRUCTURE);
    if (!access.may_be_regular)
        access.dims.rank = 0;
    if (!is_window)
        access.pointer = access_view(p, &access, term_of(p, address));
    if (mask)
        access.mask = access_view(p, &access, term_of(p, mask));
    access.may_be_rows = access.may_be_regular && !access.is_observed && access.provenance >= 0 &&
                         access.pointer.is_short && (!mask || access.mask.is_short);
    access.part_bytes =
        MAX((padded_lanes(access.lanes) + LANE_GROUP) * sizeof(uint64_t), pieces_scratch_bytes(&access.dims));
    plan_need_scratch(p, SCRATCH_PARTS * access.part_bytes);
    return access;
}

View access_view(Planner *p, const Access *access, Term term) {
    plan_input(p, term);
    return view_make(p, term, access->varying, &access->dims);
}

const Buffer *access_find_buffer(const LaunchParams *params, const Access *access, AddressRange range) {
    if (access->provenance >= 0) {
        const Buffer *own = own_buffer(params, access);
        return buffer_holds(own, range, access->element_bytes) ? own : NULL;
    }
    for (const Buffer *buffer = params->buffers; buffer < params->buffers + params->buffer_count; buffer++)
        if (buffer_holds(buffer, range, access->element_bytes))
            return buffer;
    return NULL;
}

bool access_sites_may_meet(const LaunchParams *params, const AccessSite *a, const AccessSite *b) {
    if (a->provenance < 0 || b->provenance < 0)
        return true;
    const Buffer *one = &params->buffers[params->arguments[a->provenance].buffer],
                 *other = &params->buffers[params->arguments[b->provenance].buffer];
    return (uintptr_t)one->start < (uintptr_t)other->start + other->bytes &&
           (uintptr_t)other->start < (uintptr_t)one->start + one->bytes;
}

static bool is_allowed(const Frame *frame, const Access *access, AddressRange range) {
    const Buffer *buffer =
        range.low <= range.high ? access_find_buffer(frame->run->params, access, range) : NULL;
    return buffer && !(access->writes && buffer->is_read_only);
}

static AddressRange range_within(const Affine *affine, const BoxMask *box, const Dims *dims) {
    int64_t low = affine->base, high = low;
    for (uint32_t dim = 0; dim < dims->rank; dim++) {
        int64_t first = affine_part(affine, dim, box->from[dim]),
                last = affine_part(affine, dim, box->to[dim] - 1);
        int64_t least = MIN(first, last), most = MAX(first, last);
        const int64_t *table = affine->parts[dim].table;
        for (uint32_t i = box->from[dim]; table && i < box->to[dim]; i++) {
            least = MIN(least, table[i]);
            most = MAX(most, table[i]);
        }
        low += least;
        high += most;
    }
    return (AddressRange){(uint64_t)low, (uint64_t)high};
}

static void expect_next(Frame *frame, const Access *access, const Reach *reach) {
    const int64_t step = steady_step(frame, access, reach->range.low);
    if (!step || !access->dims.rank)
        return;
    const uint64_t span = reach->range.high - reach->range.low + access->element_bytes;
    if (span <= (uint64_t)2 * access->lanes * access->element_bytes) { /* it wants most lines in its range */
        prefetch_later(&frame->prefetcher, access->site->number, reach->range.low + (uint64_t)step, 0, 1,
                       (uint32_t)span);
        return;
    }
    if (access->dims.rank != 2)
        return;
    const uint32_t along = reach->affine.parts[1].stride == access->element_bytes, across = 1 - along;
    const int64_t pitch = reach->affine.parts[across].stride;
    if (reach->affine.parts[along].stride == access->element_bytes && pitch > 0)
        prefetch_later(&frame->prefetcher, access->site->number, reach->range.low + (uint64_t)step, pitch,
                       reach->box.to[across] - reach->box.from[across],
                       (reach->box.to[along] - reach->box.from[along]) * access->element_bytes);
}

bool access_find_regular_reach(Frame *frame, const Access *access, Reach *reach) {
    const Dims *dims = &access->dims;
    bool has_sum, has_box = true;
    if (access->window) {
        has_sum = has_box = window_describe(frame, access->window, &reach->affine, &reach->box);
    } else {
        has_sum = view_affine(frame, &access->pointer, dims, &reach->affine,
                              access_scratch(frame, access, SCRATCH_ADDRESSES));
        has_box = access->has_mask && view_box(frame, &access->mask, dims, &reach->box);
    }
    if (has_box && reach->box.is_empty) {
        reach->form = REACH_NOTHING;
        return true;
    }
    reach->form = !has_box && access->has_mask ? REACH_MASKED : REACH_BOX;
    if (!has_sum || (reach->form == REACH_MASKED && (access->writes || access->is_observed)))
        return false;
    if (!has_box)
        box_make_full(&reach->box, dims);
    reach->range = range_within(&reach->affine, &reach->box, dims);
    expect_next(frame, access, reach);
    if (reach->form == REACH_MASKED)
        reach->mask =
            view_lanes(frame, &access->mask, access->lanes, access_scratch(frame, access, SCRATCH_MASK));
    return is_allowed(frame, access, reach->range);
}

/* Sets the reach's range, and returns the end of the list. */
static MemoryRun *list_pieces(Reach *reach, MemoryRun *next, Pieces pointer, const Piece *choice,
                              uint32_t lanes) {
    AddressRange range = {UINT64_MAX, 0};
    const Piece *address = pointer.items;
    for (uint32_t first = 0, end; first < lanes; first = end) {
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the last piece has the last lane
        end = MIN(address->end, choice->end);
        const uint64_t start = (uint64_t)(address->base + pointer.stride * first),
                       last = (uint64_t)(address->base + pointer.stride * (end - 1));
        if (choice->base) {
            *next++ = (MemoryRun){start, first, end - first};
            range = (AddressRange){MIN(range.low, MIN(start, last)), MAX(range.high, MAX(start, last))};
        }
        if (end < choice->end) { /* as a branch, so that the next piece need not wait for this one */
            address++;
            continue;
        }
        address += address->end == end;
        choice++;
    }
    reach->range = range;
    return next;
}

bool access_find_pieces(Frame *frame, const Access *access, Reach *reach) {
    const Piece everywhere = {-1, access->lanes};
    Pieces pointer, mask = {.items = &everywhere};
    if (!pieces_of(frame, &access->pointer, &access->dims, &pointer,
                   access_scratch(frame, access, SCRATCH_STAGING)) ||
        (access->has_mask && !pieces_of(frame, &access->mask, &access->dims, &mask,
                                        access_scratch(frame, access, SCRATCH_MORE_STAGING))) ||
        mask.stride)
        return false;
    MemoryRun *const list = access_scratch(frame, access, SCRATCH_SAFE);
    const MemoryRun *next = list_pieces(reach, list, pointer, mask.items, access->lanes);
    reach->stride = pointer.stride;
    reach->mask = NULL;
    if (access->is_observed && (mask.count > 1 || !mask.items->base))
        reach->mask =
            view_lanes(frame, &access->mask, access->lanes, access_scratch(frame, access, SCRATCH_MASK));
    reach->pieces = list;
    reach->piece_count = (uint32_t)(next - list);
    reach->form = next == list ? REACH_NOTHING : REACH_PIECES;
    return next == list || is_allowed(frame, access, reach->range);
}

bool access_find_structured_reach(Frame *frame, const Access *access, Reach *reach) {
    const bool has_pieces = !access->window && (is_in_pieces(frame, access->pointer.slot) ||
                                                (access->has_mask && is_in_pieces(frame, access->mask.slot)));
    return (has_pieces && access_find_pieces(frame, access, reach)) ||
           access_find_regular_reach(frame, access, reach);
}

static void list_lanes(Frame *frame, const Access *access, Reach *reach) {
    uint64_t *addresses = access_scratch(frame, access, SCRATCH_ADDRESSES);
    int32_t *mask = access_scratch(frame, access, SCRATCH_MASK);
    reach->addresses = addresses;
    reach->mask = mask;
    if (access->window) {
        window_spell_out(frame, access->window, addresses, mask);
        pad_lanes(mask, access->lanes, sizeof *mask);
        return;
    }
    reach->addresses = view_lanes(frame, &access->pointer, access->lanes, addresses);
    /* Another thread could change borrowed addresses after they are checked. */
    if (reach->addresses != addresses && reach->addresses != own_lanes(frame, access->pointer.slot))
        reach->addresses = memcpy(addresses, reach->addresses, access->lanes * sizeof *addresses);
    if (access->has_mask)
        reach->mask = view_lanes(frame, &access->mask, access->lanes, mask);
    else
        memset(mask, -1, padded_lanes(access->lanes) * sizeof *mask);
}

void access_list_lanes(Frame *frame, const Access *access, Reach *reach) {
    list_lanes(frame, access, reach);
    reach->form = REACH_SCATTERED;
    reach->safe = reach->mask;
}

static bool tell_access(Frame *frame, const Access *access, const Reach *reach, const Diagnostic *fault,
                        uint32_t lane) {
    return !access->is_observed ||
           frame_tell(frame, &(Event){EVENT_ACCESS, access->site->op, .fault = fault, .fault_index = lane,
                                      .site = access->site, .access = access, .reach = reach});
}

static bool leave_out_strays(Frame *frame, const Access *access, Reach *reach) {
    if (frame->run->plan->programs_per_frame > 1) /* each program will report for itself */
        return frame_halt(frame, PROGRAM_STOPPED);
    frame->has_strayed = true;
    int32_t *safe = access_scratch(frame, access, SCRATCH_SAFE);
    reach->safe = memcpy(safe, reach->mask, access->lanes * sizeof *safe);
    const OutOfBounds outside = access_find_out_of_bounds(frame, access, reach->addresses, safe);
    if (!outside.count)
        return tell_access(frame, access, reach, NULL, 0);
    if (!access->writes && !access->is_observed && !frame_would_warn(frame, access->site->op->location))
        return true;
    Diagnostic report;
    access_describe_out_of_bounds(frame, access, &outside, reach->addresses[outside.first_lane], &report);
    if (access->is_observed)
        return tell_access(frame, access, reach, &report, outside.first_lane);
    return frame_survive(frame, access->site->op, &report, 0);
}

bool access_find_reach(Frame *frame, const Access *access, Reach *reach) {
    if (!access->may_be_regular || !access_find_structured_reach(frame, access, reach)) {
        access_list_lanes(frame, access, reach);
        reach->range = frame->cpu->find_range(reach->addresses, reach->mask, access->lanes);
        if (reach->range.low > reach->range.high)
            reach->form = REACH_NOTHING;
        else if (!is_allowed(frame, access, reach->range))
            return leave_out_strays(frame, access, reach);
    }
    return tell_access(frame, access, reach, NULL, 0);
}

typedef struct {
    const Access *access;
    const Reach *reach;
    RunVisitor *visit;
    void *context;
} BoxWalk;

static void each_run_in_box(const BoxWalk *walk, uint32_t dim, int64_t base, uint32_t lane, uint32_t count) {
    const Reach *reach = walk->reach;
    if (dim == walk->access->dims.rank) {
        walk->visit(walk->context, (MemoryRun){(uint64_t)base, lane, 1});
        return;
    }
    const uint32_t from = reach->box.from[dim], to = reach->box.to[dim],
                   pitch = count / walk->access->dims.sides[dim];
    if (pitch == 1 && reach->affine.parts[dim].stride == walk->access->element_bytes) {
        walk->visit(walk->context, (MemoryRun){(uint64_t)(base + affine_part(&reach->affine, dim, from)),
                                               lane + from, to - from});
        return;
    }
    for (uint32_t i = from; i < to; i++)
        each_run_in_box(walk, dim + 1, base + affine_part(&reach->affine, dim, i), lane + i * pitch, pitch);
}

static void each_run_in_pieces(const Access *access, const Reach *reach, RunVisitor *visit, void *context) {
    for (const MemoryRun *piece = reach->pieces; piece < reach->pieces + reach->piece_count; piece++) {
        if (reach->stride == access->element_bytes) {
            visit(context, *piece);
            continue;
        }
        for (uint32_t i = 0; i < piece->count; i++)
            visit(context, (MemoryRun){piece->address + (uint64_t)reach->stride * i, piece->index + i, 1});
    }
}

void access_each_run(const Access *access, const Reach *reach, bool joins, RunVisitor *visit, void *context) {
    if (reach->form == REACH_PIECES)
        each_run_in_pieces(access, reach, visit, context);
    if (reach->form == REACH_BOX)
        each_run_in_box(&(BoxWalk){access, reach, visit, context}, 0, reach->affine.base, 0, access->lanes);
    for (uint32_t lane = 0, end; reach->form == REACH_SCATTERED && lane < access->lanes; lane = end) {
        end = lane + 1;
        if (!reach->safe[lane])
            continue;
        while (joins && end < access->lanes && reach->safe[end] &&
               reach->addresses[end] == reach->addresses[end - 1] + access->element_bytes)
            end++;
        visit(context, (MemoryRun){reach->addresses[lane], lane, end - lane});
    }
}

void access_settle_borrower(Frame *frame, SlotId slot, AddressRange range) {
    void *own = own_lanes(frame, slot);
    const uint64_t start = (uintptr_t)frame->lanes[slot];
    const size_t size = (size_t)frame->slots[slot].lanes * frame->slots[slot].bytes;
    const bool overlaps = range.low < start + size && start - sizeof(uint64_t) < range.high;
    if (frame->lanes[slot] != own && overlaps)
        frame->lanes[slot] = memcpy(own, frame->lanes[slot], size);
}

void access_settle_borrowers(Frame *frame, const Instruction *instruction, AddressRange range) {
    EACH (slot, instruction->borrowers)
        access_settle_borrower(frame, *slot, range);
}
