#include "session/gpu/log.h"

#include "gpu/layout.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_LINES = 1 << 20, LINE_BYTES = 2048 };

size_t device_size_log(const GpuProgram *program, GpuRun *run) {
    EACH (op, program->reporters)
        if ((*op)->code == IR_PRINT)
            run->log_capacity = MOST_LINES;
    return program->reporters.count ? sizeof(GpuLog) + run->log_capacity * sizeof(GpuRecord) : 0;
}

bool device_open_log(Gpu *gpu, const GpuProgram *program, GpuRun *run, Diagnostic *error) {
    const size_t bytes = device_size_log(program, run);
    return !bytes || gpu_allocate(gpu, bytes, &run->log, error);
}

static bool fetch(Gpu *gpu, void *bytes, uint64_t address, size_t size, Diagnostic *error) {
    return gpu ? gpu_download(gpu, bytes, address, size, error)
               : memcpy(bytes, memory_at(address), size) != NULL;
}

static void place_in_grid(const GpuRun *run, uint64_t number, uint32_t program[3]) {
    for (size_t axis = 0; axis < 3; number /= run->grid[axis++])
        program[axis] = (uint32_t)(number % run->grid[axis]);
}

static int compare_records(const void *left, const void *right) {
    const GpuRecord *a = left, *b = right;
    const uint64_t keys[][2] = {{a->program, b->program},
                                {a->iteration, b->iteration},
                                {a->operand, b->operand},
                                {a->index, b->index}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static void append_index(char *line, const IrType *type, uint32_t index) {
    text_append(line, LINE_BYTES, " idx (");
    for (uint32_t axis = 0; axis < type->rank; axis++)
        text_append(line, LINE_BYTES, "%s%*u", axis ? ", " : "",
                    snprintf(NULL, 0, "%u", type->shape[axis] - 1),
                    (index & layout_bits_of_axis(type, axis)) >> layout_first_bit_of_axis(type, axis));
    text_append(line, LINE_BYTES, ")");
}

static void append_bits(char *line, const IrOp *op, uint32_t operand, uint64_t bits) {
    const Element element = ir_operand(op, operand)->type->element;
    const IrAttribute *signs = ir_attribute(op, "isSigned");
    const bool is_signed =
        element != ELEMENT_I1 && signs && operand < signs->integers.count && signs->integers.items[operand];
    if (op->operands.count > 1)
        text_append(line, LINE_BYTES, "(operand %u) ", operand);
    if (element == ELEMENT_POINTER || ir_integer(op, "hex", false))
        text_append(line, LINE_BYTES, "0x%0*" PRIx64,
                    element == ELEMENT_POINTER ? 0 : ELEMENTS[element].bits / 4, bits);
    else if (element_is_float(element))
        text_append(line, LINE_BYTES, "%f", lane_to_double(element, lane_from_bits(element, bits)));
    else if (is_signed)
        text_append(line, LINE_BYTES, "%" PRId64, lane_from_bits(element, bits));
    else
        text_append(line, LINE_BYTES, "%" PRIu64, bits);
}

static void print_record(const Session *session, const GpuProgram *program, const GpuRun *run,
                         const GpuRecord *record) {
    /* A kernel that writes out of bounds may have written here. */
    const IrOp *op =
        record->reporter < program->reporters.count ? program->reporters.items[record->reporter] : NULL;
    if (!op || op->code != IR_PRINT || record->operand >= MAX(op->operands.count, 1U))
        return;
    uint32_t place[3];
    place_in_grid(run, record->program, place);
    char line[LINE_BYTES + 1];
    snprintf(line, LINE_BYTES, "pid (%u, %u, %u)", place[0], place[1], place[2]);
    if (op->operands.count)
        append_index(line, ir_operand(op, record->operand)->type, record->index);
    text_append(line, LINE_BYTES, "%s", ir_text(op, "prefix"));
    if (op->operands.count)
        append_bits(line, op, record->operand, record->bits);
    text_append(line, sizeof line, "\n");
    session_print(session, line);
}

static bool print_records(const Session *session, Gpu *gpu, const GpuProgram *program, const GpuRun *run,
                          uint64_t total, Diagnostic *error) {
    const size_t count = MIN(total, run->log_capacity);
    GpuRecord *records = calloc(count + 1, sizeof *records);
    if (!records)
        return out_of_memory(error);
    const bool ok = fetch(gpu, records, run->log + sizeof(GpuLog), count * sizeof *records, error);
    qsort(records, count, sizeof *records, compare_records);
    for (size_t i = 0; ok && i < count; i++)
        print_record(session, program, run, &records[i]);
    free(records);
    if (total > count) {
        char note[100];
        snprintf(note, sizeof note, "tilesim: the GPU printed %" PRIu64 " more lines than it can keep\n",
                 total - count);
        session_report(session, note);
    }
    return ok;
}

static void describe_failure(const GpuProgram *program, const GpuRun *run, uint64_t failure,
                             Diagnostic *error) {
    const uint32_t reporter = failure >> GPU_INDEX_BITS & bit_range(0, GPU_REPORTER_BITS);
    const IrOp *op = program->reporters.items[MIN(reporter, program->reporters.count - 1)];
    const char *message = ir_text(op, "message");
    if (op->code == IR_FOR)
        diagnostic_set(error, SEVERITY_FAULT, "endless-loop", op->location,
                       "the step of this loop is not positive, so it never ends");
    else
        diagnostic_set(error, SEVERITY_FAULT, "assert", op->location, "assertion failed%s%s",
                       *message ? ": " : "", message);
    if (op->code == IR_ASSERT && ir_operand(op, 0)->type->rank)
        diagnostic_add_detail(error, "lane %u of %u is the first that fails",
                              (uint32_t)failure & bit_range(0, GPU_INDEX_BITS),
                              ir_operand(op, 0)->type->count);
    error->in_program = true;
    place_in_grid(run, failure >> (GPU_INDEX_BITS + GPU_REPORTER_BITS), error->program);
}

bool device_read_log(const Session *session, Gpu *gpu, const GpuProgram *program, const GpuRun *run,
                     Diagnostic *error) {
    GpuLog log = {0};
    if (run->log && (!fetch(gpu, &log, run->log, sizeof log, error) ||
                     !print_records(session, gpu, program, run, log.count, error)))
        return false;
    if (log.failure)
        describe_failure(program, run, ~log.failure, error);
    return !log.failure;
}
