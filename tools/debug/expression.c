/* Expressions as NumPy would read them: names, slices, arithmetic, comparisons and a few functions. */
#include "tools/debug/array.h"

#include "support/number.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    Debugger *debugger;
    const char *at;
    unsigned depth;
} ExpressionReader;

typedef enum {
    OR,
    AND,
    LE,
    GE,
    EQ,
    NE,
    LT,
    GT,
    BIT_OR,
    BIT_AND,
    ADD,
    SUB,
    MUL,
    FLOOR_DIV,
    DIV,
    MOD
} Operator;
enum { NOT_LEVEL = 3, UNARY_LEVEL = 8, MAX_DEPTH = 64 };

static const struct {
    const char *text;
    unsigned level;
} OPERATORS[] = {{"or", 1}, {"and", 2}, {"<=", 3}, {">=", 3}, {"==", 3}, {"!=", 3}, {"<", 3}, {">", 3},
                 {"|", 4},  {"&", 5},   {"+", 6},  {"-", 6},  {"*", 7},  {"//", 7}, {"/", 7}, {"%", 7}};

typedef enum { ABS, ISNAN, ISINF, ANY, ALL, SUM, MINIMUM, MAXIMUM } Function;
static const char *const FUNCTIONS[] = {"abs", "isnan", "isinf", "any", "all", "sum", "min", "max"};

static bool accept(ExpressionReader *reader, const char *token) {
    reader->at = skip_blanks(reader->at);
    const bool is_word = text_length(statement_leading_name(token)) > 0;
    if (is_word ? !text_is(statement_leading_name(reader->at), token) : !starts_with(reader->at, token))
        return false;
    reader->at += strlen(token);
    return true;
}

static _Noreturn void expected(const ExpressionReader *reader, const char *what) {
    if (*reader->at)
        COMPLAIN(reader->debugger, "expected %s before `%s`", what, reader->at);
    COMPLAIN(reader->debugger, "expected %s at the end", what);
}

/* Computing. Every int64 and every double is a long double. */

typedef long double Number;

static Number number_at(const ExpressionReader *reader, const Array *array, uint64_t position) {
    position = array->rank ? position : 0;
    if (element_is_float(array->element) || array->is_unsigned || array->element == ELEMENT_I1)
        return array_number(reader->debugger, array, position);
    return (Number)array_lane(reader->debugger, array, position);
}

static int64_t lane_of(const ExpressionReader *reader, Element element, Number number) {
    if (element == ELEMENT_I64 && !(number >= (Number)INT64_MIN && number < -(Number)INT64_MIN))
        COMPLAIN(reader->debugger, "the result is no 64-bit integer");
    return element == ELEMENT_F64  ? lane_from_double(element, (double)number)
           : element == ELEMENT_I1 ? lane_from_bits(element, number != 0)
                                   : (int64_t)number;
}

static Array scalar(const ExpressionReader *reader, Element element, Number number) {
    const int64_t lane = lane_of(reader, element, number);
    return (Array){ARRAY_COMPUTED, element,
                   .lanes = arena_copy(&reader->debugger->scratch, &lane, sizeof lane)};
}

static Array shaped_like(const ExpressionReader *reader, const Array *model, Element element,
                         int64_t **lanes) {
    *lanes = NEW_ARRAY(&reader->debugger->scratch, int64_t, array_count(model));
    Array array = {ARRAY_COMPUTED, element, .rank = model->rank, .lanes = *lanes};
    int64_t stride = 1;
    for (uint32_t axis = model->rank; axis-- > 0; stride *= model->shape[axis]) {
        array.shape[axis] = model->shape[axis];
        array.strides[axis] = stride;
    }
    return array;
}

static void need_elements(const ExpressionReader *reader, const Array *array) {
    if (array->kind == ARRAY_TEXT || is_window(array))
        COMPLAIN(reader->debugger, "%s has no elements; it can only be printed",
                 is_window(array) ? "a block pointer or a descriptor" : array->text);
}

static Number combine(Operator operation, Number a, Number b) {
    switch (operation) {
    case OR: return a != 0 || b != 0;
    case AND: return a != 0 && b != 0;
    case LE: return a <= b;
    case GE: return a >= b;
    case EQ: return a == b;
    case NE: return a != b;
    case LT: return a < b;
    case GT: return a > b;
    case BIT_OR: return (Number)((int64_t)a | (int64_t)b);
    case BIT_AND: return (Number)((int64_t)a & (int64_t)b);
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case FLOOR_DIV: return floorl(a / b);
    case DIV: return a / b;
    default: return a - b * floorl(a / b);
    }
}

static Element result_element(const ExpressionReader *reader, Operator operation, const Array *a,
                              const Array *b) {
    const bool has_float = element_is_float(a->element) || element_is_float(b->element);
    const bool is_bitwise = operation == BIT_OR || operation == BIT_AND;
    if (is_bitwise && has_float)
        COMPLAIN(reader->debugger, "`%s` needs integers; put comparisons in brackets",
                 OPERATORS[operation].text);
    if (operation < BIT_OR || (is_bitwise && a->element == ELEMENT_I1 && b->element == ELEMENT_I1))
        return ELEMENT_I1;
    return has_float || operation == DIV ? ELEMENT_F64 : ELEMENT_I64;
}

/* As in NumPy, a plain number is first rounded to the float type of the other side. */
static Array rounded_like(const ExpressionReader *reader, const Array *number, const Array *other) {
    if (number->kind != ARRAY_COMPUTED || number->rank || !element_is_float(other->element))
        return *number;
    const int64_t lane = lane_from_double(other->element, (double)number_at(reader, number, 0));
    return scalar(reader, ELEMENT_F64, lane_to_double(other->element, lane));
}

static Array apply(const ExpressionReader *reader, Operator operation, Array a, Array b) {
    need_elements(reader, &a);
    need_elements(reader, &b);
    if (a.rank && b.rank && (a.rank != b.rank || memcmp(a.shape, b.shape, a.rank * sizeof *a.shape) != 0))
        COMPLAIN(reader->debugger, "the two sides of `%s` differ in shape", OPERATORS[operation].text);
    int64_t *lanes;
    const Array result =
        shaped_like(reader, a.rank ? &a : &b, result_element(reader, operation, &a, &b), &lanes);
    if (result.element == ELEMENT_I1)
        b = rounded_like(reader, &b, &a);
    for (uint64_t i = 0, count = array_count(&result); i < count; i++)
        lanes[i] = lane_of(reader, result.element,
                           combine(operation, number_at(reader, &a, i), number_at(reader, &b, i)));
    return result;
}

static Array reduce(const ExpressionReader *reader, Function function, const Array *array) {
    const Element element = function <= ALL                    ? ELEMENT_I1
                            : element_is_float(array->element) ? ELEMENT_F64
                                                               : ELEMENT_I64;
    Number total = function == ALL ? 1 : function == MINIMUM ? INFINITY : function == MAXIMUM ? -INFINITY : 0;
    for (uint64_t i = 0, count = array_count(array); i < count; i++) {
        const Number next = number_at(reader, array, i);
        if (function <= SUM)
            total = combine(function == ANY ? OR : function == ALL ? AND : ADD, total, next);
        else if (isnan(next) || combine(function == MINIMUM ? LT : GT, next, total) != 0)
            total = next;
    }
    return scalar(reader, element, total);
}

static Array call(const ExpressionReader *reader, Function function, const Array *array) {
    need_elements(reader, array);
    if (function >= ANY)
        return reduce(reader, function, array);
    const Element element = function != ABS                    ? ELEMENT_I1
                            : element_is_float(array->element) ? ELEMENT_F64
                                                               : ELEMENT_I64;
    int64_t *lanes;
    const Array result = shaped_like(reader, array, element, &lanes);
    for (uint64_t i = 0, count = array_count(array); i < count; i++) {
        const Number own = number_at(reader, array, i);
        lanes[i] = lane_of(reader, element,
                           function == ABS     ? fabsl(own)
                           : function == ISNAN ? isnan(own)
                                               : isinf(own));
    }
    return result;
}

/* Reading */

static Array read_level(ExpressionReader *reader, unsigned level);

/* Leaves `*index` as it is if the slice omits it. */
static bool read_index(ExpressionReader *reader, int64_t *index) {
    reader->at = skip_blanks(reader->at);
    if (strchr(":,]", *reader->at))
        return false;
    const Array array = read_level(reader, 1);
    need_elements(reader, &array);
    if (array.rank || !element_is_integer(array.element))
        COMPLAIN(reader->debugger, "an index must be one whole number");
    *index = array_lane(reader->debugger, &array, 0);
    return true;
}

static int64_t clamp_index(int64_t index, int64_t side, bool descends) {
    index += index < 0 ? side : 0;
    return MAX(MIN(index, side - descends), -(int64_t)descends);
}

/* Reads what is chosen along one axis of `from`, and adds it to `to`. */
static void read_slice(ExpressionReader *reader, const Array *from, uint32_t axis, Array *to) {
    const int64_t side = from->shape[axis];
    int64_t start = 0, stop = 0, step = 1;
    const bool has_start = read_index(reader, &start);
    if (!accept(reader, ":")) {
        if (!has_start)
            expected(reader, "an index");
        if (start < -side || start >= side)
            COMPLAIN(reader->debugger, "index %lld is outside axis %u, whose length is %lld",
                     (long long)start, axis, (long long)side);
        to->first += (start < 0 ? start + side : start) * from->strides[axis];
        return;
    }
    const bool has_stop = read_index(reader, &stop);
    if (accept(reader, ":") && read_index(reader, &step) && !step)
        COMPLAIN(reader->debugger, "the step of a slice cannot be 0");
    step = MAX(MIN(step, INT64_MAX / 2), -INT64_MAX / 2); /* so that adding a length cannot overflow */
    start = clamp_index(has_start ? start : step < 0 ? side : 0, side, step < 0);
    stop = clamp_index(has_stop ? stop : step < 0 ? -side - 1 : side, side, step < 0);
    to->first += start * from->strides[axis];
    to->shape[to->rank] = MAX((stop - start + step - (step < 0 ? -1 : 1)) / step, 0);
    to->strides[to->rank] = to->shape[to->rank] > 1 ? step * from->strides[axis] : 0;
    to->rank++;
}

static void keep_axes(const Array *from, uint32_t first, uint32_t end, Array *to) {
    for (uint32_t axis = first; axis < end; axis++) {
        to->shape[to->rank] = from->shape[axis];
        to->strides[to->rank++] = from->strides[axis];
    }
}

static Array read_subscripts(ExpressionReader *reader, Array from) {
    while (accept(reader, "[")) {
        need_elements(reader, &from);
        Array to = from;
        uint32_t axis = to.rank = 0;
        do {
            if (accept(reader, "...")) {
                uint32_t end = from.rank;
                for (const char *at = reader->at; *at && *at != ']' && end > axis; at++)
                    end -= *at == ',';
                keep_axes(&from, axis, end, &to);
                axis = end;
            } else if (axis < from.rank) {
                read_slice(reader, &from, axis++, &to);
            } else {
                COMPLAIN(reader->debugger, "too many indices: it has %u ax%cs", from.rank,
                         from.rank == 1 ? 'i' : 'e');
            }
        } while (accept(reader, ","));
        if (!accept(reader, "]"))
            expected(reader, "`]`");
        keep_axes(&from, axis, from.rank, &to);
        from = to;
    }
    return from;
}

static Array read_bracketed(ExpressionReader *reader) {
    const Array inner = read_level(reader, 1);
    if (!accept(reader, ")"))
        expected(reader, "`)`");
    return inner;
}

static Array read_number(ExpressionReader *reader) {
    const char *start = reader->at;
    const double value = number_read_double(start, &reader->at);
    char *whole_end;
    const long long whole = strtoll(start, &whole_end, starts_with(start, "0x") ? 16 : 10);
    if (reader->at == start)
        expected(reader, "a name or a number");
    return whole_end == reader->at ? scalar(reader, ELEMENT_I64, (Number)whole)
                                   : scalar(reader, ELEMENT_F64, value);
}

static Array read_primary(ExpressionReader *reader) {
    if (accept(reader, "("))
        return read_bracketed(reader);
    Text name = statement_leading_name(reader->at);
    if (*name.start == '%')
        name.end += strcspn(name.start, " [],:)");
    if (text_is(name, "True") || text_is(name, "False")) {
        reader->at = name.end;
        return scalar(reader, ELEMENT_I1, *name.start == 'T');
    }
    if (!text_length(name) || text_is(name, "inf") || text_is(name, "nan"))
        return read_number(reader);
    reader->at = name.end;
    if (!accept(reader, "("))
        return array_named(reader->debugger, name, *reader->at == '[');
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++) {
        if (text_is(name, FUNCTIONS[i])) {
            const Array argument = read_bracketed(reader);
            return call(reader, (Function)i, &argument);
        }
    }
    COMPLAIN(reader->debugger, "there is no function `%.*s`; `help print` lists them", (int)text_length(name),
             name.start);
}

static Array read_operand(ExpressionReader *reader) {
    if (accept(reader, "not"))
        return apply(reader, EQ, read_level(reader, NOT_LEVEL), scalar(reader, ELEMENT_I64, 0));
    if (accept(reader, "-"))
        return apply(reader, MUL, read_level(reader, UNARY_LEVEL), scalar(reader, ELEMENT_I64, -1));
    return read_subscripts(reader, read_primary(reader));
}

static Array read_level(ExpressionReader *reader, unsigned level) {
    if (++reader->depth > MAX_DEPTH)
        COMPLAIN(reader->debugger, "the expression nests more than %d deep", MAX_DEPTH);
    Array left = read_operand(reader);
    for (size_t i = 0; i < COUNT_OF(OPERATORS);) {
        if (OPERATORS[i].level >= level && accept(reader, OPERATORS[i].text)) {
            left = apply(reader, (Operator)i, left, read_level(reader, OPERATORS[i].level + 1));
            i = 0;
        } else {
            i++;
        }
    }
    reader->depth--;
    return left;
}

static Array read_to_end(ExpressionReader *reader, Array array) {
    if (*(reader->at = skip_blanks(reader->at)))
        expected(reader, "an operator");
    return array;
}

Array debug_evaluate(Debugger *debugger, const char *text) {
    ExpressionReader reader = {debugger, text};
    return read_to_end(&reader, read_level(&reader, 1));
}

Array debug_evaluate_tensor(Debugger *debugger, const char *text) {
    const Launch *launch = debugger->subject.launch;
    const Text name = statement_leading_name(text);
    const int argument = debug_tensor_named(launch, name);
    if (argument < 0)
        COMPLAIN(debugger, "`%s` has no tensor `%.*s`", launch->kernel->original->name,
                 (int)text_length(name), name.start);
    ExpressionReader reader = {debugger, name.end};
    return read_to_end(&reader, read_subscripts(&reader, array_of_tensor(launch, (uint32_t)argument)));
}

bool array_has_true_element(Debugger *debugger, const Array *array) {
    return *call(&(ExpressionReader){debugger}, ANY, array).lanes != 0;
}
