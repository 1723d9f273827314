/* Python's `print` in a kernel: text as it is, and a block as NumPy shows an array. */
#include "interp/plan/lower.h"
#include "support/number.h"

#include <inttypes.h>
#include <math.h>

enum { CELL_BYTES = 40, LINE_WIDTH = 75, MOST_ELEMENTS = 1000, EDGE_ELEMENTS = 3 };

/* It goes over the block twice: to measure, and then to write. */
typedef struct {
    Frame *frame;
    const IrType *type;
    Term term;
    bool is_signed, is_writing;
    int before_point, after_point; /* the widest of each */
    size_t column;
} ArrayPrinter;

static void put(ArrayPrinter *printer, const char *text) {
    const LaunchParams *params = printer->frame->run->params;
    if (printer->is_writing && params->print)
        params->print(params->context, text);
    printer->column += strlen(text);
}

static void break_line(ArrayPrinter *printer, uint32_t lines, uint32_t indent) {
    while (lines--)
        put(printer, "\n");
    printer->column = 0;
    while (indent--)
        put(printer, " ");
}

/* With the fewest digits that tell it from its neighbours. */
static void write_float(char *cell, Element element, int64_t lane) {
    const double value = lane_to_double(element, lane);
    const int whole_digits = fabs(value) >= 1 && fabs(value) < 1e8 ? (int)log10(fabs(value)) + 1 : 1;
    const char *end;
    for (int digits = whole_digits; digits <= 17; digits++) {
        number_write_rounded(cell, CELL_BYTES, isnan(value) ? NAN : value, digits);
        if (lane_to_double(element, lane_from_double(element, number_read_double(cell, &end))) == value)
            break;
    }
    if (!strpbrk(cell, ".en"))
        text_append(cell, CELL_BYTES, ".");
}

static void write_cell(const ArrayPrinter *printer, char *cell, uint32_t index) {
    const Element element = printer->type->element;
    const int64_t lane = term_lane(printer->frame, printer->term, index);
    if (element_is_float(element))
        write_float(cell, element, lane);
    else if (element == ELEMENT_I1)
        snprintf(cell, CELL_BYTES, "%s", lane ? "True" : "False");
    else if (element == ELEMENT_POINTER)
        snprintf(cell, CELL_BYTES, "0x%" PRIx64, lane_to_bits(element, lane));
    else if (printer->is_signed)
        snprintf(cell, CELL_BYTES, "%" PRId64, lane);
    else
        snprintf(cell, CELL_BYTES, "%" PRIu64, lane_to_bits(element, lane));
}

static void put_element(ArrayPrinter *printer, uint32_t index) {
    char cell[CELL_BYTES], padded[3 * CELL_BYTES];
    write_cell(printer, cell, index);
    const int before = (int)strcspn(cell, "."), after = (int)strlen(cell) - before;
    printer->before_point = MAX(printer->before_point, before);
    printer->after_point = MAX(printer->after_point, after);
    snprintf(padded, sizeof padded, "%*s%s%*s", printer->before_point - before, "", cell,
             printer->after_point - after, "");
    put(printer, padded);
}

static void put_gap(ArrayPrinter *printer, uint32_t axis) {
    const uint32_t rank = printer->type->rank;
    const size_t next = 1 + (size_t)(printer->before_point + printer->after_point);
    if (axis + 1 < rank)
        break_line(printer, rank - axis - 1, axis + 1);
    else if (printer->column + next + rank > LINE_WIDTH)
        break_line(printer, 1, rank);
    else
        put(printer, " ");
}

/* `index` counts the rows of this axis that come before. */
static void put_axis(ArrayPrinter *printer, uint32_t axis, uint32_t index) {
    if (axis == printer->type->rank) {
        put_element(printer, index);
        return;
    }
    const uint32_t side = printer->type->shape[axis];
    const bool is_cut = printer->type->count > MOST_ELEMENTS && side > 2 * EDGE_ELEMENTS;
    put(printer, "[");
    for (uint32_t i = 0; i < side; i++) {
        if (is_cut && i == EDGE_ELEMENTS) {
            put_gap(printer, axis);
            put(printer, "...");
            i = side - EDGE_ELEMENTS;
        }
        if (i)
            put_gap(printer, axis);
        put_axis(printer, axis + 1, index * side + i);
    }
    put(printer, "]");
}

bool frame_print_as_array(Frame *frame, const Instruction *instruction) {
    const IrOp *op = instruction->op;
    const IrAttribute *signs = ir_attribute(op, "isSigned");
    put(&(ArrayPrinter){frame, .is_writing = true}, ir_text(op, "prefix") + strlen(PRINT_AS_ARRAY));
    for (uint32_t i = 0; i < op->operands.count; i++) {
        ArrayPrinter printer = {frame, ir_operand(op, i)->type, ((const Term *)instruction->detail)[i],
                                .is_signed = signs && i < signs->integers.count && signs->integers.items[i]};
        put_axis(&printer, 0, 0);
        printer.is_writing = true;
        printer.column = 0;
        put_axis(&printer, 0, 0);
    }
    return !frame_should_stop(frame) || frame_halt(frame, PROGRAM_STOPPED);
}
