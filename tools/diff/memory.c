/* Error bounds through memory. */
#include "session/tensor.h"
#include "support/os.h"
#include "tools/diff/bounds.h"

#include <stdlib.h>

void reference_plan_memories(Reference *r) {
    const Launch *launch = r->base.launch;
    const AccessSites sites = plan_sites(r->base.plan);
    r->writes = write_log_create(&r->base, false);
    r->memories = NEW_ARRAY(&r->base.arena, Memory, launch->buffer_count);
    for (uint32_t buffer = 0; buffer < launch->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        const BufferInfo *info = &launch->buffer_info[buffer];
        *memory = (Memory){info->element == ELEMENT_COUNT ? ELEMENT_I8 : info->element, info->is_unsigned};
        EACH (site, sites) {
            const int provenance = (*site)->provenance;
            r->has_atomics |= ir_has_trait((*site)->op, IR_READS) && ir_has_trait((*site)->op, IR_WRITES);
            if (!ir_has_trait((*site)->op, IR_WRITES) ||
                (provenance >= 0 && launch->arguments[provenance].buffer != buffer))
                continue;
            if (!memory->is_written &&
                (provenance >= 0 || info->element == ELEMENT_COUNT || ELEMENTS[info->element].bytes == 1))
                memory->element = provenance >= 0 ? tensor_element(launch_type(launch, (uint32_t)provenance))
                                                  : (*site)->block->element;
            memory->is_unsigned |= provenance >= 0 && launch->argument_info[provenance].is_unsigned;
            memory->is_written = true;
        }
        if (launch->buffers[buffer].bytes % ELEMENTS[memory->element].bytes)
            memory->element = ELEMENT_I8;
        write_log_set_unit(&r->writes, buffer, ELEMENTS[memory->element].bytes);
    }
}

/* One run of the present access. */
typedef struct {
    Reference *r;
    const AccessSite *site;
    const double *data_bounds, *data;
    double *loaded; /* the result's bounds, once any is not 0 */
    double least;   /* of every bound that is written */
    bool adds;
    bool is_unordered; /* an atomic whose updates of one place may come in any order */
} MemoryVisit;

/* Faulting in small pages would take longer than a simple kernel's bounds. */
double *reference_allocate_bounds(const Reference *r, uint32_t buffer) {
    const size_t count =
        r->base.launch->buffers[buffer].bytes / ELEMENTS[r->memories[buffer].element].bytes + 1;
    double *bounds = calloc(count, sizeof *bounds);
    if (bounds)
        os_prefer_huge_pages(bounds, count * sizeof *bounds);
    return bounds;
}

static double *open_bounds(Reference *r, uint32_t buffer) {
    Memory *memory = &r->memories[buffer], *shared = &r->leader->memories[buffer];
    if (memory->bounds)
        return memory->bounds;
#pragma omp critical(tilesim_diff_bounds)
    {
        if (!shared->shared_bounds)
            shared->shared_bounds = reference_allocate_bounds(r, buffer);
        memory->bounds = shared->shared_bounds;
    }
    if (!memory->bounds)
        arena_throw(&r->base.arena, "out-of-memory", NULL, "there is not enough memory for the allowances");
    return memory->bounds;
}

/* For memory that is read or written as another type than it is judged by. */
static double convert_bound(double bound, const char *memory, Element from, Element to) {
    if (bound == 0 || from == to)
        return bound;
    if (ELEMENTS[from].bytes != ELEMENTS[to].bytes || element_is_float(from) == element_is_float(to))
        return INFINITY;
    const Element real = element_is_float(from) ? from : to;
    return (real == from ? bound_in_steps
                         : bound_from_steps)(bound, lane_to_double(real, tensor_load(memory, real)), real);
}

static double *open_loaded(MemoryVisit *visit) {
    if (!visit->loaded)
        visit->loaded = memset(bound_open(visit->r, ir_result(visit->site->op)), 0,
                               visit->site->block->count * sizeof(double));
    return visit->loaded;
}

/* The common case of read_run: float32 that was written as such. */
VECTORIZED static void read_bounds(double *out, const char *memory, const double *bounds, double reordering,
                                   size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = bounds[i] + reordering * size_of(float_at(memory, i));
}

static void read_run(void *context, MemoryRun run) {
    MemoryVisit *visit = context;
    Reference *r = visit->r;
    const uint32_t buffer = launch_buffer_of_address(r->base.launch, visit->site->provenance, run.address);
    const Memory *memory = &r->memories[buffer];
    const Element element = visit->site->block->element;
    /* What programs add up under a lock comes in any order. */
    const bool may_be_locked =
        r->has_atomics && memory->is_written && !ir_has_trait(visit->site->op, IR_WRITES);
    const double reordering = may_be_locked ? 2 * unit_roundoff(element) : 0;
    /* Without atomics, no program may count on another's writes. */
    const bool is_unstable =
        memory->is_unstable && (r->has_atomics || memory->unstable_in == r->base.event->number);
    if (!memory->bounds && !is_unstable && reordering == 0)
        return;
    const size_t start = run.address - (uintptr_t)r->base.launch->buffers[buffer].start,
                 size = ELEMENTS[element].bytes;
    const unsigned shift = log2_of(ELEMENTS[memory->element].bytes);
    double *out = open_loaded(visit) + run.index;
    if (element == ELEMENT_F32 && memory->element == element && !is_unstable) {
        read_bounds(out, memory_at(run.address),
                    memory->bounds ? memory->bounds + (start >> shift) : r->zeros, reordering, run.count);
        return;
    }
    for (size_t i = 0; i < run.count; i++) {
        const char *at = memory_at(run.address + i * size);
        double bound = is_unstable ? INFINITY : 0;
        for (size_t place = (start + i * size) >> shift;
             memory->bounds && place << shift < start + (i + 1) * size; place++)
            bound = MAX(bound, memory->bounds[place]);
        out[i] =
            convert_bound(bound, at, memory->element, element) +
            (reordering == 0 ? 0 : reordering * size_of(lane_to_double(element, tensor_load(at, element))));
    }
}

/* Each side rounds once, by at most u (|old| + |term|), and may flush a subnormal. The first addition to a
 * zero is exact. */
static inline double bound_after_addition(Element element, double old, double old_bound, double term) {
    const double rounding = 2 * unit_roundoff(element) * (size_of(old) + size_of(term)) + least_gap(element);
    return fabs(old) + old_bound == 0 ? 0 : old_bound + rounding;
}

static int atomic_kind(const IrOp *op) {
    return op->code == IR_ATOMIC_CAS ? IR_ATOMIC_EXCHANGE : ir_choice(op, "kind", IR_ATOMIC_KINDS);
}

static double bound_after_update(const MemoryVisit *visit, double old_bound, double bound, const char *at,
                                 double operand) {
    const Element element = visit->site->block->element;
    const int kind = atomic_kind(visit->site->op);
    if (kind == IR_ATOMIC_EXCHANGE)
        return visit->is_unordered ? INFINITY : old_bound + bound;
    if (kind >= IR_ATOMIC_MAX)
        return MAX(old_bound, bound);
    if (kind < IR_ATOMIC_ADD)
        return old_bound + bound == 0 ? 0 : INFINITY;
    const double old = element_is_float(element) ? lane_to_double(element, tensor_load(at, element)) : 0;
    return bound_after_addition(element, old, old_bound, operand) + bound;
}

/* The same for a run of float32 additions, which are most updates. */
VECTORIZED static void add_bounds(double *bounds, const char *memory, const double *terms,
                                  const double *inherited, size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        bounds[i] =
            bound_after_addition(ELEMENT_F32, float_at(memory, i), bounds[i], terms[i]) + inherited[i];
}

static void write_bounds(const MemoryVisit *visit, MemoryRun run, uint32_t buffer, size_t start) {
    Reference *r = visit->r;
    const Memory *memory = &r->memories[buffer];
    const Element element = visit->site->block->element;
    const size_t size = ELEMENTS[element].bytes;
    const unsigned shift = log2_of(ELEMENTS[memory->element].bytes);
    const bool updates = ir_has_trait(visit->site->op, IR_READS);
    double *bounds = open_bounds(r, buffer);
    if (element == memory->element && !updates && visit->least == 0) {
        memcpy(bounds + (start >> shift), visit->data_bounds + run.index, run.count * sizeof *bounds);
        return;
    }
    if (element == ELEMENT_F32 && memory->element == element && visit->adds && visit->least == 0) {
        add_bounds(bounds + (start >> shift), memory_at(run.address), visit->data + run.index,
                   visit->data_bounds + run.index, run.count);
        return;
    }
    for (size_t i = 0; i < run.count; i++) {
        char stored[sizeof(int64_t)] = {0};
        if (element != memory->element)
            tensor_store(stored, element,
                         event_lane(r->base.event, visit->site->data, run.index + (uint32_t)i));
        const double own = convert_bound(MAX(visit->data_bounds[run.index + i], visit->least), stored,
                                         element, memory->element);
        const bool fills_places = size >= ELEMENTS[memory->element].bytes;
        for (size_t place = (start + i * size) >> shift; place << shift < start + (i + 1) * size; place++) {
            if (updates)
                bounds[place] = bound_after_update(
                    visit, bounds[place], own, memory_at(run.address + i * size), visit->data[run.index + i]);
            else
                bounds[place] = fills_places ? own : MAX(own, bounds[place]);
        }
    }
}

static void write_run(void *context, MemoryRun run) {
    const MemoryVisit *visit = context;
    Reference *r = visit->r;
    const uint32_t buffer = launch_buffer_of_address(r->base.launch, visit->site->provenance, run.address);
    Memory *memory = &r->memories[buffer];
    const size_t start = run.address - (uintptr_t)r->base.launch->buffers[buffer].start;
    const size_t end = start + (size_t)run.count * ELEMENTS[visit->site->block->element].bytes;
    write_log_note(&r->writes, run);
    if (end <= r->base.launch->buffers[buffer].bytes &&
        (memory->bounds || visit->data_bounds != r->zeros || visit->least != 0 || visit->data))
        write_bounds(visit, run, buffer, start);
}

/* A write whose address is in doubt could go anywhere that its pointer may lead. */
static void doubt_buffers(Reference *r, const AccessSite *site) {
    for (uint32_t buffer = 0; buffer < r->base.launch->buffer_count; buffer++) {
        Memory *memory = &r->memories[buffer];
        if (site->provenance < 0 ? memory->is_written
                                 : r->base.launch->arguments[site->provenance].buffer == buffer) {
            memory->is_unstable = true;
            memory->unstable_in = r->base.event->number;
        }
    }
}

/* A write whose mask could flip may or may not happen. */
static void doubt_address(Reference *r, uint64_t address) {
    for (uint32_t buffer = 0; buffer < r->base.launch->buffer_count; buffer++) {
        const Buffer *own = &r->base.launch->buffers[buffer];
        const size_t byte = address - (uintptr_t)own->start;
        if (byte < own->bytes)
            open_bounds(r, buffer)[byte / ELEMENTS[r->memories[buffer].element].bytes] = INFINITY;
    }
}

/* For an inexact operand that decides where the access goes, or whether it does. */
static void apply_doubts(MemoryVisit *visit, const IrValue *operand, const int32_t *mask) {
    Reference *r = visit->r;
    const AccessSite *site = visit->site;
    const bool writes = ir_has_trait(site->op, IR_WRITES), is_mask = operand == site->mask,
               is_per_lane = ir_element_count(operand) == site->block->count;
    const uint64_t *addresses = writes && is_mask ? observer_addresses(&r->base) : NULL;
    const double everywhere = is_per_lane ? 0 : bound_largest(r, operand), *bounds = bounds_of(r, operand);
    for (uint32_t i = 0; i < site->block->count; i++) {
        if ((is_per_lane ? bounds[i] : everywhere) == 0 || (!is_mask && mask && !mask[i]))
            continue;
        if (site->op->results.count)
            open_loaded(visit)[i] = INFINITY;
        if (addresses)
            doubt_address(r, addresses[i]);
        else if (writes)
            doubt_buffers(r, site);
    }
}

static void follow_other_operands(MemoryVisit *visit) {
    Reference *r = visit->r;
    const AccessSite *site = visit->site;
    const IrOp *op = site->op;
    const IrValue *other = op->code == IR_LOAD && op->operands.count > 2 ? ir_operand(op, 2) : NULL;
    const int32_t *mask = observer_mask(&r->base);
    for (uint32_t i = 0; mask && other && i < site->block->count; i++)
        if (!mask[i])
            open_loaded(visit)[i] = bounds_of(r, other)[i];
    EACH (operand, op->operands)
        if (*operand != site->data && *operand != other && is_inexact(r, *operand) &&
            (op->code != IR_ATOMIC_CAS || *operand == ir_operand(op, 0)))
            apply_doubts(visit, *operand, mask);
}

static int compare_addresses(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Whether two lanes of the present access go to one place. No schedule changes their order, but a GPU may. */
static bool has_colliding_lanes(Reference *r) {
    const uint32_t lanes = r->base.event->site->block->count;
    const uint64_t *addresses = observer_addresses(&r->base);
    const int32_t *mask = observer_mask(&r->base);
    uint64_t *sorted = observer_scratch(&r->base, lanes);
    uint32_t count = 0;
    for (uint32_t i = 0; i < lanes; i++)
        if (!mask || mask[i])
            sorted[count++] = addresses[i];
    qsort(sorted, count, sizeof *sorted, compare_addresses);
    for (uint32_t i = 1; i < count; i++)
        if (sorted[i] == sorted[i - 1])
            return true;
    return false;
}

static void begin_atomic(MemoryVisit *visit) {
    Reference *r = visit->r;
    const IrOp *op = visit->site->op;
    const bool is_used = op->results.count && r->is_used[ir_result(op)->id],
               is_trusted = r->variation.trusts_atomics;
    const int kind = atomic_kind(op);
    visit->data = observer_numbers(&r->base, visit->site->data);
    visit->adds = op->code == IR_ATOMIC_RMW && kind == IR_ATOMIC_FADD;
    visit->is_unordered = !is_trusted || ((is_used || kind == IR_ATOMIC_EXCHANGE) && has_colliding_lanes(r));
    if (is_trusted && visit->is_unordered && !r->unbounded_op)
        r->unbounded_op = op;
    if (is_used && !visit->is_unordered) {
        event_each_run(r->base.event, read_run, visit);
    } else if (is_used) { /* what it returns depends on who came first */
        double *returned = open_loaded(visit);
        for (uint32_t i = 0; i < visit->site->block->count; i++)
            returned[i] = INFINITY;
    }
}

void bound_access(Reference *r) {
    const AccessSite *site = r->base.event->site;
    const IrOp *op = site->op;
    MemoryVisit visit = {r, site, .least = r->program->has_diverged ? INFINITY : 0};
    if (op->results.count)
        bound_clear(r, ir_result(op));
    if (!ir_has_trait(op, IR_WRITES)) {
        event_each_run(r->base.event, read_run, &visit);
    } else {
        if (ir_has_trait(op, IR_READS))
            begin_atomic(&visit);
        write_log_begin(&r->writes);
        visit.data_bounds = bounds_of(r, site->data);
        event_each_run(r->base.event, write_run, &visit);
    }
    bool has_doubts = false;
    EACH (operand, op->operands)
        has_doubts |= *operand != site->data && is_inexact(r, *operand);
    if (has_doubts)
        follow_other_operands(&visit);
}
