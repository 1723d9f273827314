/* The launch's tensors as sheets of cells. A cell of a large tensor stands for a patch of elements, and shows
 * the one among them that most deserves a look, so that no flaw is sampled away. */
#include "tools/trace/trace.h"

enum { MOST_TENSORS = 64, MOST_PANELS = 256, LEAST_CELLS = 1 << 10, BYTES_PER_CELL = 8 };

/* In rising order of interest. */
typedef enum { MARK_NONE, MARK_ATOMIC, MARK_UNWRITTEN, MARK_TWICE, MARK_DIFFERS, MARK_COUNT } Mark;

typedef struct {
    Tracer *tracer;
    const Tensor *tensor;
    uint64_t rows, columns, row_step, column_step, cell_columns;
    uint64_t panel_rows; /* no cell reaches from one panel into the next */
    int64_t column_bytes;
    uint32_t cells;
    int64_t *marks, *picks; /* of each cell. A pick counts through its patch, row by row */
    uint64_t totals[MARK_COUNT];
} Sheet;

/* Listing */

static Tensor whole_buffer(const Launch *launch, uint32_t buffer, const char *name, Element element) {
    const uint64_t count = launch->buffers[buffer].bytes / ELEMENTS[element].bytes;
    return (Tensor){name, buffer, 0, element, .view = {true, 1, {(int64_t)count}, {1}}, count};
}

/* An expanded view has the same elements over and over. */
static Tensor without_repeats(const Launch *launch, Tensor tensor) {
    for (uint32_t axis = 0; tensor.count && axis < tensor.view.rank; axis++) {
        if (!tensor.view.strides[axis]) {
            tensor.count /= (uint64_t)tensor.view.shape[axis];
            tensor.view.shape[axis] = 1;
        }
    }
    const Tensor whole = whole_buffer(launch, tensor.buffer, tensor.name, tensor.element);
    return tensor.count > whole.count ? whole : tensor;
}

void tracer_list_tensors(Tracer *tracer) {
    const Launch *launch = tracer->base.launch;
    for (uint32_t i = 0; i < launch->argument_count && tracer->tensors.count < MOST_TENSORS; i++)
        if (is_tensor_type(launch_type(launch, i)))
            PUSH(&tracer->base.arena, tracer->tensors,
                 (ShownTensor){without_repeats(launch, launch_tensor(launch, i)), (int)i});
}

int tracer_find_tensor(Tracer *tracer, int provenance, uint64_t address, Element element) {
    const uint32_t buffer =
        provenance < 0 ? launch_buffer_of_address(tracer->base.launch, provenance, address) : NO_BUFFER;
    EACH (shown, tracer->tensors)
        if (provenance < 0 ? shown->tensor.buffer == buffer : shown->argument == provenance)
            return (int)(shown - tracer->tensors.items);
    if (buffer >= tracer->base.launch->buffer_count || tracer->tensors.count == MOST_TENSORS)
        return NO_TENSOR;
    const char *name = arena_format(&tracer->base.arena, "buffer%u", buffer);
    PUSH(&tracer->base.arena, tracer->tensors,
         (ShownTensor){whole_buffer(tracer->base.launch, buffer, name, element), PROVENANCE_UNKNOWN});
    return (int)tracer->tensors.count - 1;
}

/* Sheets */

static uint64_t cells_along(uint64_t side, uint64_t step) { return (side + step - 1) / step; }

/* The columns are the last axis that is longer than 1, and the rows are all the others. The last of those is
 * a panel, unless that makes too many. */
static Sheet lay_out(Tracer *tracer, const Tensor *tensor, uint64_t most_cells) {
    Sheet sheet = {tracer, tensor, .columns = 1, .row_step = 1, .column_step = 1};
    for (uint32_t axis = 0; axis < tensor->view.rank; axis++) {
        if (tensor->view.shape[axis] > 1) {
            sheet.panel_rows = sheet.columns;
            sheet.columns = (uint64_t)tensor->view.shape[axis];
            sheet.column_bytes = tensor->view.strides[axis] * ELEMENTS[tensor->element].bytes;
        }
    }
    sheet.rows = tensor->count / sheet.columns;
    if (!sheet.panel_rows || sheet.rows / sheet.panel_rows > MOST_PANELS)
        sheet.panel_rows = MAX(sheet.rows, 1U);
    const uint64_t panels = sheet.rows / sheet.panel_rows;
    uint64_t down = sheet.panel_rows, across = sheet.columns;
    while (panels * down * across > most_cells) {
        /* Patches stay square unless the panel is long and thin. */
        sheet.row_step *= down > 1 && 4 * down >= across ? 2 : 1;
        sheet.column_step *= across > 1 && 4 * across >= down ? 2 : 1;
        down = cells_along(sheet.panel_rows, sheet.row_step);
        across = cells_along(sheet.columns, sheet.column_step);
    }
    sheet.cell_columns = across;
    sheet.cells = (uint32_t)(panels * down * across);
    sheet.marks = NEW_ARRAY(&tracer->base.arena, int64_t, sheet.cells);
    sheet.picks = NEW_ARRAY(&tracer->base.arena, int64_t, sheet.cells);
    return sheet;
}

static bool is_atomic(WriteOrigin writer) { return writer.site && ir_has_trait(writer.site->op, IR_READS); }

/* The page knows a writer as 1 + program * sites + site, counting from the first program. */
static int64_t writer_number(const Tracer *tracer, WriteOrigin writer) {
    const uint64_t program = writer.program - tracer->first_program;
    return writer.site ? (int64_t)(1 + program * plan_sites(tracer->base.plan).count + writer.site->number)
                       : 0;
}

static Mark mark_of(Writers writers) {
    if (!writers.count)
        return MARK_UNWRITTEN;
    if (is_atomic(writers.last) || is_atomic(writers.earlier))
        return MARK_ATOMIC;
    return writers.count > 1 ? MARK_TWICE : MARK_NONE;
}

static void mark_columns(Sheet *sheet, uint64_t row, uint64_t first, uint64_t end, Mark mark) {
    sheet->totals[mark] += end - first;
    const uint64_t step = sheet->column_step, own_row = row % sheet->panel_rows;
    const uint64_t cell_row =
        row / sheet->panel_rows * cells_along(sheet->panel_rows, sheet->row_step) + own_row / sheet->row_step;
    for (uint64_t column = first; mark && column < end; column = (column / step + 1) * step) {
        const uint64_t cell = cell_row * sheet->cell_columns + column / step;
        if (sheet->marks[cell] < mark) {
            sheet->marks[cell] = mark;
            sheet->picks[cell] = (int64_t)(own_row % sheet->row_step * step + column % step);
        }
    }
}

static void mark_writes(Sheet *sheet) {
    const Tensor *tensor = sheet->tensor;
    for (uint64_t row = 0; row < sheet->rows; row++) {
        const size_t start = tensor_byte(tensor, row * sheet->columns);
        for (uint64_t column = 0, next; column < sheet->columns; column = next) {
            const uint64_t byte = start + column * (uint64_t)sheet->column_bytes;
            uint64_t end = sheet->tracer->base.launch->buffers[tensor->buffer].bytes;
            const Writers writers = write_log_find(&sheet->tracer->writes, tensor->buffer, byte, &end);
            next = column +
                   (sheet->column_bytes > 0 ? cells_along(end - byte, (uint64_t)sheet->column_bytes) : 1);
            next = MIN(next, sheet->columns);
            mark_columns(sheet, row, column, next, mark_of(writers));
        }
    }
}

/* NULL unless this tensor has failed a comparison with the user's reference. */
static const Mismatch *mismatch_of(const Sheet *sheet) {
    const Mismatch *mismatch = &sheet->tracer->base.launch->mismatch;
    const bool is_its = mismatch->wrong && mismatch->buffer == sheet->tensor->buffer &&
                        mismatch->element == sheet->tensor->element;
    return is_its ? mismatch : NULL;
}

/* A buffer is judged by one type, which need not be that of every view of it. */
static Judgement judgement_at(const Sheet *sheet, size_t byte) {
    const Tracer *tracer = sheet->tracer;
    const uint32_t buffer = sheet->tensor->buffer;
    const Mismatch *mismatch = mismatch_of(sheet);
    if (mismatch)
        return mismatch->wrong[byte / ELEMENTS[mismatch->element].bytes] ? JUDGED_WRONG : JUDGED_EQUAL;
    const size_t size = ELEMENTS[reference_judged_element(tracer->judged->reference, buffer)].bytes,
                 start = byte - byte % size;
    if (start + size > tracer->base.launch->buffers[buffer].bytes)
        return JUDGED_EQUAL;
    return reference_judge_element(tracer->judged->reference, buffer, start,
                                   observed_in(tracer->base.launch, &tracer->judged->recorded, buffer));
}

static void mark_differences(Sheet *sheet) {
    for (uint64_t row = 0; row < sheet->rows; row++) {
        const size_t start = tensor_byte(sheet->tensor, row * sheet->columns);
        for (uint64_t column = 0; column < sheet->columns; column++)
            if (judgement_at(sheet, start + column * (uint64_t)sheet->column_bytes) == JUDGED_WRONG)
                mark_columns(sheet, row, column, column + 1, MARK_DIFFERS);
    }
}

/* Where the element that each cell shows starts, in the buffer. */
static const size_t *find_bytes(const Sheet *sheet) {
    size_t *bytes = NEW_ARRAY(&sheet->tracer->base.arena, size_t, sheet->cells);
    for (uint64_t row = 0, cell = 0; row < sheet->rows;
         row += MIN(sheet->row_step, sheet->panel_rows - row % sheet->panel_rows)) {
        const size_t start = tensor_byte(sheet->tensor, row * sheet->columns);
        for (uint64_t column = 0; column < sheet->columns; column += sheet->column_step, cell++) {
            const uint64_t pick = (uint64_t)sheet->picks[cell], step = sheet->column_step;
            bytes[cell] =
                pick ? tensor_byte(sheet->tensor, (row + pick / step) * sheet->columns + column + pick % step)
                     : start + column * (uint64_t)sheet->column_bytes;
        }
    }
    return bytes;
}

/* As JSON */

static void add_plane(const Sheet *sheet, json_t *described, const char *key, const int64_t *numbers) {
    json_object_set_new(described, key, heap_add(sheet->tracer->heap, numbers, sheet->cells));
}

static void add_values(const Sheet *sheet, json_t *described, const char *key, const char *memory,
                       const size_t *bytes) {
    int64_t *lanes = NEW_ARRAY(&sheet->tracer->base.arena, int64_t, sheet->cells);
    for (uint32_t i = 0; i < sheet->cells; i++)
        lanes[i] = tensor_load(memory + bytes[i], sheet->tensor->element);
    add_plane(sheet, described, key, lanes);
}

static void add_writers(const Sheet *sheet, json_t *described, const size_t *bytes) {
    const uint32_t cells = sheet->cells;
    int64_t *last = NEW_ARRAY(&sheet->tracer->base.arena, int64_t, 4 * (size_t)cells);
    int64_t *earlier = last + cells, *counts = earlier + cells, *marks = counts + cells;
    for (uint32_t i = 0; i < cells; i++) {
        const Writers writers = write_log_find(&sheet->tracer->writes, sheet->tensor->buffer, bytes[i], NULL);
        last[i] = writer_number(sheet->tracer, writers.last);
        earlier[i] = writer_number(sheet->tracer, writers.earlier);
        counts[i] = writers.count;
        marks[i] = mark_of(writers);
    }
    add_plane(sheet, described, "lastWriters", last);
    add_plane(sheet, described, "earlierWriters", earlier);
    add_plane(sheet, described, "writeCounts", counts);
    add_plane(sheet, described, "marks", marks);
    json_object_set_new(described, "totals",
                        json_pack("{sI sI sI sI}", "differs", (json_int_t)sheet->totals[MARK_DIFFERS],
                                  "atomic", (json_int_t)sheet->totals[MARK_ATOMIC], "unwritten",
                                  (json_int_t)sheet->totals[MARK_UNWRITTEN], "twice",
                                  (json_int_t)sheet->totals[MARK_TWICE]));
}

static void add_judgements(const Sheet *sheet, json_t *described, const size_t *bytes) {
    Tracer *tracer = sheet->tracer;
    const uint32_t buffer = sheet->tensor->buffer;
    const Reference *reference = tracer->judged->reference;
    const bool has_allowances = reference_judged_element(reference, buffer) == sheet->tensor->element;
    int64_t *judgements = NEW_ARRAY(&tracer->base.arena, int64_t, 2 * (size_t)sheet->cells),
            *allowances = judgements + sheet->cells;
    for (uint32_t i = 0; i < sheet->cells; i++) {
        judgements[i] = judgement_at(sheet, bytes[i]);
        if (has_allowances && judgements[i] != JUDGED_EQUAL)
            allowances[i] =
                lane_from_double(ELEMENT_BF16, reference_allowance_of(reference, buffer, bytes[i]));
    }
    add_plane(sheet, described, "judgements", judgements);
    add_plane(sheet, described, "allowances", allowances);
    add_values(sheet, described, "recorded",
               observed_in(tracer->base.launch, &tracer->judged->recorded, buffer), bytes);
    add_values(sheet, described, "expected", tracer->base.launch->buffers[buffer].start, bytes);
}

static void add_mismatch(const Sheet *sheet, json_t *described, const size_t *bytes) {
    const Element element = sheet->tensor->element;
    int64_t *judgements = NEW_ARRAY(&sheet->tracer->base.arena, int64_t, 2 * (size_t)sheet->cells),
            *expected = judgements + sheet->cells;
    for (uint32_t i = 0; i < sheet->cells; i++) {
        const double number = mismatch_of(sheet)->expected[bytes[i] / ELEMENTS[element].bytes];
        judgements[i] = judgement_at(sheet, bytes[i]);
        expected[i] = element_is_float(element) ? lane_from_double(element, number)
                                                : (int64_t)MAX(MIN(number, 0x1p62), -0x1p62);
    }
    add_plane(sheet, described, "judgements", judgements);
    add_plane(sheet, described, "expected", expected);
}

static bool is_stored_to(const Tracer *tracer, int argument) {
    const AccessSites sites = plan_sites(tracer->base.plan);
    EACH (site, sites)
        if (argument >= 0 && (*site)->provenance == argument && ir_has_trait((*site)->op, IR_WRITES))
            return true;
    return false;
}

static void add_planes(Sheet *sheet, const ShownTensor *shown, json_t *described) {
    const Tracer *tracer = sheet->tracer;
    const Judged *judged = tracer->judged;
    const uint32_t buffer = shown->tensor.buffer;
    const bool is_named = is_stored_to(tracer, shown->argument), is_written = tracer->last_writes[buffer];
    const bool has_wrong =
        mismatch_of(sheet) || (judged->reference && judged->recorded.verdicts[buffer].counts[JUDGED_WRONG]);
    if (is_named || is_written || has_wrong)
        mark_writes(sheet);
    if (has_wrong)
        mark_differences(sheet);
    const size_t *bytes = find_bytes(sheet);
    add_plane(sheet, described, "picks", sheet->picks);
    add_values(sheet, described, "after", snapshot_buffer(&tracer->after, tracer->base.launch, buffer),
               bytes);
    if (!is_named && !sheet->totals[MARK_DIFFERS] &&
        !(is_written && sheet->totals[MARK_UNWRITTEN] < shown->tensor.count))
        return;
    add_values(sheet, described, "before", snapshot_buffer(&tracer->before, tracer->base.launch, buffer),
               bytes);
    add_writers(sheet, described, bytes);
    if (judged->reference)
        add_judgements(sheet, described, bytes);
    else if (mismatch_of(sheet))
        add_mismatch(sheet, described, bytes);
}

static json_t *describe_numbers(const int64_t *numbers, uint32_t count) {
    json_t *list = json_array();
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(numbers[i]));
    return list;
}

static void add_tensor(Tracer *tracer, const ShownTensor *shown, uint64_t most_cells, json_t *tensors) {
    const Tensor *tensor = &shown->tensor;
    const TensorView *view = &tensor->view;
    Sheet sheet = lay_out(tracer, tensor, most_cells);
    json_t *described =
        json_pack("{so ss sb si so so sI sI sI sI sI sI}", "name", report_json_text(tensor->name), "type",
                  ELEMENTS[tensor->element].user_name, "isUnsigned", tensor->is_unsigned, "elementBytes",
                  ELEMENTS[tensor->element].bytes, "shape", describe_numbers(view->shape, view->rank),
                  "strides", describe_numbers(view->strides, view->rank), "rows", (json_int_t)sheet.rows,
                  "panelRows", (json_int_t)sheet.panel_rows, "columns", (json_int_t)sheet.columns, "rowStep",
                  (json_int_t)sheet.row_step, "columnStep", (json_int_t)sheet.column_step, "reach",
                  (json_int_t)shown->reach);
    if (json_array_append_new(tensors, described) == 0 && sheet.cells)
        add_planes(&sheet, shown, described);
}

void tracer_describe_tensors(Tracer *tracer, json_t *tensors) {
    const Launch *launch = tracer->base.launch;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (tracer->last_writes[i])
            tracer_find_tensor(tracer, PROVENANCE_UNKNOWN, (uintptr_t)launch->buffers[i].start,
                               tracer->last_writes[i]->block->element);
    const uint64_t cell_bytes = tracer->judged->reference ? 2 * BYTES_PER_CELL : BYTES_PER_CELL;
    const uint64_t most_cells = tracer->budget / 2 / cell_bytes / MAX(tracer->tensors.count, 3U);
    EACH (shown, tracer->tensors)
        add_tensor(tracer, shown, MAX(most_cells, (uint64_t)LEAST_CELLS), tensors);
}
