/* Moves a box of memory to or from lanes, a plane of its two innermost dims at a time. */
#include "interp/memory/access.h"

/* One axis of a plane, cut to the box. */
typedef struct {
    int64_t stride;
    const int64_t *table;
    uint32_t from, count, side;
} Axis;

typedef struct {
    const Cpu *cpu;
    const Access *access;
    RowCopy *copy;
    bool is_store, prefetches, finds_runs;
    char *staging;
    Axis rows, columns;
} Mover;

static inline int64_t offset_of(const Axis *axis, uint32_t i) {
    return axis->table ? axis->table[axis->from + i] : axis->stride * (axis->from + i);
}

static inline char *memory_of(int64_t base, int64_t offset) { return memory_at((uint64_t)(base + offset)); }

/* `lanes` has a row of `along->side` for each index of `across`, and memory is contiguous along `along`. */
static void move_contiguous(const Mover *m, int64_t base, char *lanes, const Axis *across,
                            const Axis *along) {
    const size_t bytes = m->access->lane_bytes, pitch = along->side * bytes;
    Rows rows = {memory_of(base, offset_of(across, 0) + offset_of(along, 0)),
                 across->stride,
                 lanes + across->from * pitch + along->from * bytes,
                 pitch,
                 across->count,
                 along->count,
                 m->is_store && m->prefetches};
    if (!across->table) {
        m->copy(&rows);
        return;
    }
    rows.rows = 1;
    for (uint32_t i = 0, ahead = m->prefetches ? 0 : across->count; i < across->count;
         i++, rows.lanes += pitch) {
        for (; ahead < MIN(i + ROWS_AHEAD, across->count); ahead++)
            prefetch_row((uint64_t)(base + offset_of(across, ahead) + offset_of(along, 0)),
                         along->count * m->access->element_bytes);
        rows.memory = memory_of(base, offset_of(across, i) + offset_of(along, 0));
        m->copy(&rows);
    }
}

static void move_transposed(const Mover *m, int64_t base, char *lanes) {
    if (m->is_store)
        m->cpu->transpose(m->staging, lanes, m->rows.side, m->columns.side, m->access->lane_bytes);
    move_contiguous(m, base, m->staging, &m->columns, &m->rows);
    if (!m->is_store)
        m->cpu->transpose(lanes, m->staging, m->columns.side, m->rows.side, m->access->lane_bytes);
}

ALWAYS_INLINE void move_listed(char *packed, int64_t base, Axis axis, size_t bytes, bool is_store) {
    for (size_t i = 0; i < axis.count; i++)
        move_bytes(packed + i * bytes, (uint64_t)(base + axis.table[axis.from + i]), bytes, is_store);
}

ALWAYS_INLINE void move_spaced(const Mover *m, char *packed, int64_t base, bool is_store) {
    const unsigned bytes = m->access->element_bytes;
    if (!m->columns.table) {
        const Spaced spaced = {packed,
                               memory_of(base, offset_of(&m->columns, 0)),
                               m->columns.stride,
                               m->columns.count,
                               bytes,
                               m->finds_runs};
        (is_store ? m->cpu->store_spaced : m->cpu->load_spaced)(&spaced);
        return;
    }
    switch (bytes) {
    case 1: move_listed(packed, base, m->columns, 1, is_store); break;
    case 2: move_listed(packed, base, m->columns, 2, is_store); break;
    case 4: move_listed(packed, base, m->columns, 4, is_store); break;
    default: move_listed(packed, base, m->columns, 8, is_store);
    }
}

static void move_one_by_one(const Mover *m, int64_t base, char *lanes) {
    const size_t bytes = m->access->lane_bytes;
    const bool converts = m->access->element_bytes != bytes;
    for (uint32_t i = 0; i < m->rows.count; i++) {
        char *row = lanes + ((size_t)(m->rows.from + i) * m->columns.side + m->columns.from) * bytes;
        const Rows staged = {.memory = m->staging, .lanes = row, .rows = 1, .length = m->columns.count};
        if (!m->is_store)
            move_spaced(m, converts ? m->staging : row, base + offset_of(&m->rows, i), false);
        if (converts)
            m->copy(&staged);
        if (m->is_store)
            move_spaced(m, converts ? m->staging : row, base + offset_of(&m->rows, i), true);
    }
}

/* Each row is one element again and again. */
static void load_repeated(const Mover *m, int64_t base, char *lanes) {
    const unsigned bytes = m->access->lane_bytes;
    for (uint32_t i = 0; i < m->rows.count; i++) {
        char *row = lanes + ((size_t)(m->rows.from + i) * m->columns.side + m->columns.from) * bytes;
        m->copy(
            &(Rows){.memory = memory_of(base, offset_of(&m->rows, i)), .lanes = row, .rows = 1, .length = 1});
        m->cpu->ramp(row, read_lane(row, 0, bytes), 0, m->columns.count, bytes);
    }
}

static void move_plane(const Mover *m, int64_t base, char *lanes) {
    enum { LEAST_TRANSPOSED_SIDE = 8 };
    const int64_t size = m->access->element_bytes;
    /* Where lanes of a store collide, the last must win. */
    const bool keeps_order = !m->is_store || m->columns.stride >= m->rows.count * size;
    if (m->columns.stride == size)
        move_contiguous(m, base, lanes, &m->rows, &m->columns);
    else if (!m->is_store && !m->columns.stride && !m->columns.table)
        load_repeated(m, base, lanes);
    else if (m->rows.stride == size && m->rows.side >= LEAST_TRANSPOSED_SIDE && keeps_order)
        move_transposed(m, base, lanes);
    else
        move_one_by_one(m, base, lanes);
}

/* Over the `count` axes that are outside the plane. */
static void move_planes(const Mover *m, const Axis *outer, uint32_t count, int64_t base, char *lanes,
                        size_t size) {
    if (!count) {
        move_plane(m, base, lanes);
        return;
    }
    size /= outer->side;
    for (uint32_t i = 0; i < outer->count; i++)
        move_planes(m, outer + 1, count - 1, base + offset_of(outer, i), lanes + (outer->from + i) * size,
                    size);
}

/* Whole rows that continue one another are one long row. Returns whether `outer` took `inner` in. */
ALWAYS_INLINE bool join_axes(Axis *outer, Axis inner) {
    if (outer->table || inner.table || inner.count < inner.side || outer->stride != inner.stride * inner.side)
        return false;
    *outer = (Axis){inner.stride, NULL, outer->from * inner.side, outer->count * inner.side,
                    outer->side * inner.side};
    return true;
}

ALWAYS_INLINE Axis axis_at(const Access *access, const Reach *reach, uint32_t dim) {
    const uint32_t from = reach->box.from[dim];
    return (Axis){reach->affine.parts[dim].stride, reach->affine.parts[dim].table, from,
                  reach->box.to[dim] - from, access->dims.sides[dim]};
}

/* For a plane of one element. */
ALWAYS_INLINE void prepare_mover(Mover *m, Frame *frame, const Access *access) {
    m->cpu = frame->cpu;
    m->access = access;
    m->copy = (access->writes ? frame->cpu->store : frame->cpu->load)[access->element];
    m->is_store = access->writes;
    m->prefetches = plan_uses(frame->run->plan, FAST_PREFETCH);
    m->finds_runs = plan_uses(frame->run->plan, FAST_RUNS);
    m->staging = access_scratch(frame, access, SCRATCH_STAGING);
    m->rows = m->columns = (Axis){.stride = access->element_bytes, .count = 1, .side = 1};
}

void access_move_box(Frame *frame, const Access *access, const Reach *reach, void *lanes) {
    Mover m;
    Axis outer[MAX_DIMS];
    uint32_t count = 0;
    prepare_mover(&m, frame, access);
    for (uint32_t dim = 0; dim < access->dims.rank; dim++) {
        const Axis axis = axis_at(access, reach, dim);
        if (dim && join_axes(&m.columns, axis))
            continue;
        if (m.rows.side > 1)
            outer[count++] = m.rows;
        if (dim)
            m.rows = m.columns;
        m.columns = axis;
    }
    move_planes(&m, outer, count, reach->affine.base, lanes, (size_t)access->lanes * access->lane_bytes);
}

/* As many pieces as are equally long and equally far apart, in memory and in lanes. */
ALWAYS_INLINE Rows rows_of_pieces(const Mover *m, const MemoryRun *first, const MemoryRun *end, char *lanes) {
    const MemoryRun *next = first + 1;
    const uint64_t pitch = next < end ? next->address - first->address : 0;
    while (next < end && next->count == first->count && next->index == next[-1].index + first->count &&
           next->address - next[-1].address == pitch)
        next++;
    const size_t bytes = m->access->lane_bytes;
    return (Rows){memory_at(first->address),
                  (ptrdiff_t)pitch,
                  lanes + first->index * bytes,
                  first->count * bytes,
                  (size_t)(next - first),
                  first->count,
                  m->prefetches};
}

static void move_contiguous_pieces(const Mover *m, const MemoryRun *piece, const MemoryRun *end,
                                   char *lanes) {
    for (const MemoryRun *ahead = m->prefetches ? piece : end; piece < end;) {
        for (ahead = MAX(ahead, piece); ahead < end && ahead - piece < ROWS_AHEAD; ahead++)
            prefetch_row(ahead->address, ahead->count * m->access->element_bytes);
        const Rows rows = rows_of_pieces(m, piece, end, lanes);
        m->copy(&rows);
        piece += rows.rows;
    }
}

void access_move_pieces(Frame *frame, const Access *access, const Reach *reach, void *lanes) {
    Mover m;
    prepare_mover(&m, frame, access);
    const MemoryRun *const end = reach->pieces + reach->piece_count;
    if (reach->stride == access->element_bytes) {
        move_contiguous_pieces(&m, reach->pieces, end, lanes);
        return;
    }
    for (const MemoryRun *piece = reach->pieces; piece < end; piece++) {
        m.columns = (Axis){.stride = reach->stride, .count = piece->count, .side = piece->count};
        move_plane(&m, (int64_t)piece->address, (char *)lanes + (size_t)piece->index * access->lane_bytes);
    }
}
