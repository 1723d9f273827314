/* Arrays as text, laid out as NumPy does it. */
#include "tools/debug/array.h"

#include <math.h>

enum {
    CELL_BYTES = 160,
    LINE_BYTES = 1024,
    COLUMNS = 100,
    MOST_SHOWN_WHOLE = 256,
    EDGE = 3,
    BRIEF_COLUMNS = 50
};

static void append_cell(char *text, size_t size, const Debugger *debugger, const Array *array,
                        uint64_t position) {
    const LaneMark mark = array_mark(debugger, array, position);
    const int64_t lane = array_lane(debugger, array, position);
    text_append(text, size, "%s", mark == LANE_UNDEFINED ? "?" : mark == LANE_MASKED ? "(" : "");
    if (mark == LANE_UNDEFINED)
        return;
    if (array->value && array->value->type->pointee)
        tensor_append_value(text, size, debugger->subject.launch, array->value->type, lane);
    else
        tensor_append_lane(text, size, array->element, array->is_unsigned, lane);
    text_append(text, size, "%s", mark == LANE_MASKED ? ")" : "");
}

static void append_type(char *text, size_t size, const Array *array) {
    const IrType *pointee = array->value ? array->value->type->pointee : NULL;
    text_append(text, size, "%s%s",
                pointee                                              ? "*"
                : array->is_unsigned && array->element != ELEMENT_I1 ? "u"
                                                                     : "",
                ELEMENTS[pointee ? pointee->element : array->element].user_name);
    if (array->rank)
        tensor_append_numbers(text, size, "", array->shape, array->rank);
}

static void append_window(char *text, size_t size, const Debugger *debugger, const IrValue *value) {
    const Window *window = event_window(&debugger->pass.event, value);
    const uint32_t rank = value->type->rank;
    text_append(text, size, "%s at ", value->type->kind == IR_DESCRIPTOR ? "descriptor" : "block pointer");
    tensor_append_value(text, size, debugger->subject.launch,
                        &(IrType){.element = ELEMENT_POINTER, .pointee = value->type}, window->base);
    tensor_append_numbers(text, size, ", shape ", window->shape, rank);
    tensor_append_numbers(text, size, ", strides ", window->strides, rank);
    if (value->type->kind == IR_BLOCK_POINTER)
        tensor_append_numbers(text, size, ", offsets ", window->offsets, rank);
}

ArrayGlance array_glance(const Debugger *debugger, const Array *array) {
    ArrayGlance glance = {0};
    if (array->text) {
        text_append(glance.type, sizeof glance.type, "constexpr");
        text_append(glance.values, sizeof glance.values, "%s", array->text);
        return glance;
    }
    append_type(glance.type, sizeof glance.type, array);
    if (is_window(array))
        append_window(glance.values, sizeof glance.values, debugger, array->value);
    const uint64_t count = is_window(array) ? 0 : array_count(array);
    uint64_t shown = 0;
    for (; shown < count && strlen(glance.values) < BRIEF_COLUMNS; shown++) {
        text_append(glance.values, sizeof glance.values, "%s", shown ? ", " : "");
        append_cell(glance.values, sizeof glance.values, debugger, array, shown);
    }
    text_append(glance.values, sizeof glance.values, "%s", shown < count ? ", ..." : "");
    return glance;
}

void array_show_briefly(Debugger *debugger, const char *name, const Array *array) {
    const ArrayGlance glance = array_glance(debugger, array);
    const char *between = is_window(array) ? " " : " = ";
    debug_say(debugger, "%.200s: %s%s%s\n", name, glance.type, *glance.values ? between : "", glance.values);
}

/* The values are walked twice: to find the widest, and to print. */
typedef struct {
    const Debugger *debugger;
    const Array *array;
    bool is_measuring;
    int64_t edge; /* how many are shown at each end of a long axis */
    size_t width;
    char line[LINE_BYTES];
} Grid;

static void end_line(Grid *grid, uint32_t indent) {
    if (!grid->is_measuring)
        debug_say(grid->debugger, "%s\n", grid->line);
    snprintf(grid->line, sizeof grid->line, "%*s", (int)indent, "");
}

static void add_cell(Grid *grid, uint64_t position) {
    char cell[CELL_BYTES] = "";
    append_cell(cell, sizeof cell, grid->debugger, grid->array, position);
    grid->width = MAX(grid->width, strlen(cell));
    text_append(grid->line, sizeof grid->line, "%*s", (int)grid->width, cell);
}

static void add_separator(Grid *grid, uint32_t axis) {
    text_append(grid->line, sizeof grid->line, ",");
    if (axis + 1 < grid->array->rank || strlen(grid->line) + grid->width + 2 > COLUMNS)
        end_line(grid, axis + 1);
    else
        text_append(grid->line, sizeof grid->line, " ");
}

static void add_axis(Grid *grid, uint32_t axis, uint64_t outer) {
    const int64_t side = grid->array->shape[axis];
    text_append(grid->line, sizeof grid->line, "[");
    for (int64_t i = 0; i < side; i++) {
        if (i)
            add_separator(grid, axis);
        if (i == grid->edge && side > 2 * grid->edge) {
            text_append(grid->line, sizeof grid->line, "...");
            i = side - grid->edge - 1;
        } else if (axis + 1 < grid->array->rank) {
            add_axis(grid, axis + 1, outer * (uint64_t)side + (uint64_t)i);
        } else {
            add_cell(grid, outer * (uint64_t)side + (uint64_t)i);
        }
    }
    text_append(grid->line, sizeof grid->line, "]");
}

typedef struct {
    uint64_t marked[3], nans, numbers; /* the first by LaneMark */
    uint64_t lowest, highest;          /* positions */
    double low, high, sum;
} Summary;

static Summary summarize(const Debugger *debugger, const Array *array) {
    Summary summary = {0};
    for (uint64_t i = 0, count = array_count(array); i < count; i++) {
        const LaneMark mark = array_mark(debugger, array, i);
        const double number = array_number(debugger, array, i);
        summary.marked[mark]++;
        summary.nans += mark == LANE_PLAIN && isnan(number);
        if (mark != LANE_PLAIN || isnan(number))
            continue;
        if (!summary.numbers || number < summary.low)
            summary.lowest = i, summary.low = number;
        if (!summary.numbers++ || number > summary.high)
            summary.highest = i, summary.high = number;
        summary.sum += number;
    }
    return summary;
}

static void say_summary(const Debugger *debugger, const Array *array, const Summary *summary) {
    char low[CELL_BYTES] = "", high[CELL_BYTES] = "";
    append_cell(low, sizeof low, debugger, array, summary->lowest);
    append_cell(high, sizeof high, debugger, array, summary->highest);
    if (array->element == ELEMENT_I1)
        debug_say(debugger, "%.0f of %llu are True\n", summary->sum, (unsigned long long)summary->numbers);
    else if (array->element == ELEMENT_POINTER)
        debug_say(debugger, "from %s to %s\n", low, high);
    else
        debug_say(debugger, "min %s, max %s, mean %.6g\n", low, high,
                  summary->sum / (double)summary->numbers);
}

static void append_count(char *line, uint64_t count, const char *what) {
    if (count)
        text_append(line, LINE_BYTES, ", %llu %s", (unsigned long long)count, what);
}

void array_show(Debugger *debugger, const char *name, const Array *array) {
    const uint64_t most_elements = (uint64_t)1 << 32;
    if (is_window(array) || !array->rank || !array_count(array)) {
        array_show_briefly(debugger, name, array);
        return;
    }
    char line[LINE_BYTES] = "";
    text_append(line, sizeof line, "%.200s: ", name);
    append_type(line, sizeof line, array);
    if (array_count(array) > most_elements)
        COMPLAIN(debugger, "`%s` has too many elements; print a slice of it", name);
    const Summary summary = summarize(debugger, array);
    append_count(line, summary.marked[LANE_MASKED], "masked off (in brackets)");
    append_count(line, summary.marked[LANE_UNDEFINED], "undefined (?)");
    append_count(line, summary.nans, "NaN");
    debug_say(debugger, "%s\n", line);
    const bool is_large = array_count(array) > MOST_SHOWN_WHOLE;
    Grid grid = {debugger, array, true, is_large ? EDGE : MOST_SHOWN_WHOLE};
    if (array->rank <= MAX_VIEW_RANK || !is_large) {
        add_axis(&grid, 0, 0);
        end_line(&grid, 0);
        grid.is_measuring = false;
        add_axis(&grid, 0, 0);
        end_line(&grid, 0);
    }
    if (is_large && summary.numbers)
        say_summary(debugger, array, &summary);
}
