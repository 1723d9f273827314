#include "tools/debug/array.h"

#include "ir/dependence.h"
#include "support/number.h"

/* The IR's integers have no sign, so this judges by the op that made the value. */
static bool looks_unsigned(const Debugger *debugger, const IrValue *value) {
    const Launch *launch = debugger->subject.launch;
    const IrOp *op = value->definition;
    while (op && (ir_family(op) == IR_MOVE || op->code == IR_ADDPTR || op->code == IR_LOAD))
        op = (value = ir_operand(op, 0))->definition;
    const IrValueList arguments = ir_entry(&plan_function(debugger->subject.plan)->body)->arguments;
    for (uint32_t i = 0; !op && i < arguments.count; i++)
        if (arguments.items[i] == value)
            return launch->argument_info[i].is_unsigned;
    return op &&
           (op->code == IR_DIVUI || op->code == IR_REMUI || op->code == IR_SHRUI || op->code == IR_MINUI ||
            op->code == IR_MAXUI || op->code == IR_MULHIUI || op->code == IR_FPTOUI);
}

Array array_of_block(const Debugger *debugger, const IrValue *value) {
    const IrType *type = value->type;
    Array array = {ARRAY_BLOCK, type->element, .rank = type->rank, .value = value};
    array.is_unsigned = element_is_integer(type->element) && looks_unsigned(debugger, value);
    int64_t stride = 1;
    for (uint32_t axis = type->rank; axis-- > 0; stride *= type->shape[axis]) {
        array.shape[axis] = type->shape[axis];
        array.strides[axis] = stride;
    }
    return array;
}

Array array_of_tensor(const Launch *launch, uint32_t argument) {
    const Tensor tensor = launch_tensor(launch, argument);
    Array array = {ARRAY_TENSOR,         tensor.element,
                   tensor.is_unsigned,   tensor.view.rank,
                   .argument = argument, .memory = launch->buffers[tensor.buffer].start + tensor.offset};
    memcpy(array.shape, tensor.view.shape, sizeof tensor.view.shape);
    memcpy(array.strides, tensor.view.strides, sizeof tensor.view.strides);
    return array;
}

int debug_tensor_named(const Launch *launch, Text name) {
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (is_tensor_type(launch_type(launch, i)) && text_is(name, launch_name(launch, i)))
            return (int)i;
    return -1;
}

static Array constant_array(Debugger *debugger, const char *text) {
    int64_t *lane = NEW(&debugger->scratch, int64_t);
    Array array = {ARRAY_COMPUTED, ELEMENT_I64, .lanes = lane, .text = text};
    const char *end;
    const double number = number_read_double(text, &end);
    if (same_text(text, "True") || same_text(text, "False")) {
        array.element = ELEMENT_I1;
        *lane = lane_from_bits(ELEMENT_I1, *text == 'T');
    } else if (end == text || *end) {
        array = (Array){ARRAY_TEXT, .text = text};
    } else if (!number_read_integer(text, 64, lane)) {
        array.element = ELEMENT_F64;
        *lane = lane_from_double(ELEMENT_F64, number);
    }
    return array;
}

static _Noreturn void complain_of_name(Debugger *debugger, Text name) {
    const Subject *subject = &debugger->subject;
    const int length = (int)text_length(name);
    if (!subject->frame)
        COMPLAIN(debugger,
                 "the launch is over, and `%.*s` is none of its arguments; `back` goes into it again", length,
                 name.start);
    EACH (place, subject->places.all)
        if ((*place)->call == subject->frame->call && places_find_variable((*place)->variables, name))
            COMPLAIN(debugger, "`%.*s` has no value here, but it has at line %u", length, name.start,
                     (*place)->location.line);
    COMPLAIN(debugger, "there is no variable `%.*s` here; `locals` lists those that there are", length,
             name.start);
}

static const Call *chosen_call(const Subject *subject) {
    return (subject->frame ? subject->frame : &subject->places.start)->call;
}

static const NamedText *find_constant(const Call *call, Text name) {
    EACH (constant, call->constants)
        if (text_is(name, constant->name))
            return constant;
    return NULL;
}

Array array_named(Debugger *debugger, Text name, bool is_indexed) {
    const Subject *subject = &debugger->subject;
    const Launch *launch = subject->launch;
    const Variable *variable = subject->frame ? places_find_variable(subject->frame->variables, name) : NULL;
    const IrValue *value = variable ? variable->value : NULL;
    const NamedText *constant = value ? NULL : find_constant(chosen_call(subject), name);
    if (constant)
        return constant_array(debugger, constant->text);
    const IrValueList arguments = ir_entry(&plan_function(subject->plan)->body)->arguments;
    for (uint32_t i = 0; i < arguments.count; i++) {
        const bool is_named = !variable && text_is(name, launch_name(launch, i));
        if ((is_named || value == arguments.items[i]) && is_tensor_type(launch_type(launch, i)))
            return array_of_tensor(launch, i);
        if (is_named && !chosen_call(subject)->site)
            return (Array){ARRAY_COMPUTED, launch_type(launch, i)->element,
                           launch->argument_info[i].is_unsigned, .lanes = &launch->arguments[i].lane};
    }
    const int tensor = debug_tensor_named(launch, name);
    if (value && is_indexed && tensor >= 0 && is_tensor_type(value->type) && value->type->count == 1)
        return array_of_tensor(launch, (uint32_t)tensor);
    if (value)
        return array_of_block(debugger, value);
    if (variable)
        COMPLAIN(debugger, "`%s` was settled while Triton compiled the kernel, and the IR does not say how",
                 variable->name);
    complain_of_name(debugger, name);
}

VariableNames debug_variable_names(Debugger *debugger) {
    const Launch *launch = debugger->subject.launch;
    const Place *frame = debugger->subject.frame;
    VariableNames names = {0}, newest_first = {0};
    Table seen = {0};
    for (const Variable *variable = frame ? frame->variables : NULL; variable; variable = variable->older) {
        void **known = table_place(&debugger->scratch, &seen, variable->name, strlen(variable->name));
        if (*known)
            continue;
        *known = (void *)variable;
        if (variable->value && *variable->name != '%')
            PUSH(&debugger->scratch, newest_first, variable->name);
    }
    EACH (constant, chosen_call(&debugger->subject)->constants) {
        const Variable *hiding = table_find(&seen, constant->name, strlen(constant->name));
        if (!hiding || !hiding->value)
            PUSH(&debugger->scratch, names, constant->name);
    }
    for (uint32_t i = 0; !frame && i < launch->argument_count; i++)
        PUSH(&debugger->scratch, names, launch_name(launch, i));
    while (newest_first.count)
        PUSH(&debugger->scratch, names, newest_first.items[--newest_first.count]);
    return names;
}

uint64_t array_count(const Array *array) {
    uint64_t count = 1;
    for (uint32_t axis = 0; axis < array->rank; axis++)
        count *= (uint64_t)array->shape[axis];
    return count;
}

int64_t array_place(const Array *array, uint64_t position) {
    int64_t place = array->first;
    for (uint32_t axis = array->rank; axis-- > 0; position /= (uint64_t)array->shape[axis])
        place += (int64_t)(position % (uint64_t)array->shape[axis]) * array->strides[axis];
    return place;
}

int64_t array_lane(const Debugger *debugger, const Array *array, uint64_t position) {
    const int64_t place = array_place(array, position);
    if (array->kind == ARRAY_BLOCK)
        return event_lane(&debugger->pass.event, array->value, (uint32_t)place);
    if (array->kind == ARRAY_TENSOR)
        return tensor_load(array->memory + place * ELEMENTS[array->element].bytes, array->element);
    return array->lanes[place];
}

double array_number(const Debugger *debugger, const Array *array, uint64_t position) {
    return tensor_lane_as_number(array->element, array->is_unsigned, array_lane(debugger, array, position));
}

static bool was_masked_off(const Debugger *debugger, IrElement element) {
    for (const IrOp *op;
         (op = element.value->definition) && (ir_family(op) == IR_MOVE || ir_has_trait(op, IR_CONVERTS));)
        element = ir_sources(element, 0).first;
    const int32_t *masked = shadows_read(&debugger->pass.program->masked, element.value);
    return masked && masked[element.index];
}

bool array_is_unwritten(const Launch *launch, uint32_t buffer, const char *memory, size_t bytes) {
    const uint64_t filler =
        UNWRITTEN_BITS >> 8 * ((size_t)(memory - launch->buffers[buffer].start) % sizeof filler);
    return launch->buffer_info[buffer].is_fresh && bytes > 1 && memcmp(memory, &filler, bytes) == 0;
}

static bool was_never_written(const Debugger *debugger, const Array *array, int64_t place) {
    const Launch *launch = debugger->subject.launch;
    const size_t bytes = ELEMENTS[array->element].bytes;
    return array_is_unwritten(launch, launch->arguments[array->argument].buffer,
                              array->memory + place * (int64_t)bytes, bytes);
}

LaneMark array_mark(const Debugger *debugger, const Array *array, uint64_t position) {
    const int64_t place = array_place(array, position);
    if (array->kind == ARRAY_TENSOR)
        return was_never_written(debugger, array, place) ? LANE_UNDEFINED : LANE_PLAIN;
    if (array->kind != ARRAY_BLOCK)
        return LANE_PLAIN;
    if (checker_is_undefined(debugger->pass.checker, &debugger->pass.event, array->value, (uint32_t)place))
        return LANE_UNDEFINED;
    return was_masked_off(debugger, (IrElement){array->value, (uint32_t)place}) ? LANE_MASKED : LANE_PLAIN;
}
