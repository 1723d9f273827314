/* What an expression stands for: part of a block, part of a tensor, or numbers computed from them. */
#pragma once

#include "tools/debug/debugger.h"

typedef enum { ARRAY_COMPUTED, ARRAY_BLOCK, ARRAY_TENSOR, ARRAY_TEXT } ArrayKind;

typedef struct {
    ArrayKind kind;
    Element element;
    bool is_unsigned;
    uint32_t rank;
    int64_t first, shape[IR_MAX_RANK], strides[IR_MAX_RANK]; /* in elements of the source */
    const int64_t *lanes;                                    /* the source, by kind */
    const IrValue *value;
    uint32_t argument;
    const char *memory; /* the tensor's first element */
    const char *text;   /* of a constant; all that there is to one that is no number */
} Array;

typedef enum { LANE_PLAIN, LANE_MASKED, LANE_UNDEFINED } LaneMark;

/* array.c */
Array array_of_block(const Debugger *debugger, const IrValue *value);
Array array_of_tensor(const Launch *launch, uint32_t argument);
/* The position of the tensor argument with that name, or -1. */
int debug_tensor_named(const Launch *launch, Text name);
/* The variable that the chosen frame sees, or else a constant or a tensor argument. An `indexed` pointer with
 * the name of a tensor stands for the tensor. */
Array array_named(Debugger *debugger, Text name, bool is_indexed);
uint64_t array_count(const Array *array);
/* Where in the source the element is that is `position`th in row-major order. */
int64_t array_place(const Array *array, uint64_t position);
int64_t array_lane(const Debugger *debugger, const Array *array, uint64_t position);
double array_number(const Debugger *debugger, const Array *array, uint64_t position);
LaneMark array_mark(const Debugger *debugger, const Array *array, uint64_t position);
/* Whether an element of a buffer still holds the filler. */
bool array_is_unwritten(const Launch *launch, uint32_t buffer, const char *memory, size_t bytes);
static inline bool is_window(const Array *array) {
    return array->value && array->value->type->kind != IR_BLOCK;
}

/* expression.c */
Array debug_evaluate(Debugger *debugger, const char *text);
/* A tensor argument with an optional index. */
Array debug_evaluate_tensor(Debugger *debugger, const char *text);
bool array_has_true_element(Debugger *debugger, const Array *array);

/* print.c */
void array_save(Debugger *debugger, const Array *array, const char *path);
/* Whether any of its elements is true. */
bool debug_condition_holds(Debugger *debugger, const char *text);

/* show.c */
typedef struct {
    char type[256];
    char values[1024]; /* the first few */
} ArrayGlance;

ArrayGlance array_glance(const Debugger *debugger, const Array *array);
void array_show(Debugger *debugger, const char *name, const Array *array);
void array_show_briefly(Debugger *debugger, const char *name, const Array *array);
