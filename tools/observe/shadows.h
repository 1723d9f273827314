/* What a tool keeps beside each element of each value of one program. A value whose shadow is all zeros costs
 * nothing. */
#pragma once

#include "ir/dependence.h"
#include "tools/observe/observer.h"

typedef struct {
    void *elements; /* allocated when first needed */
    bool is_set;
} Shadow;

typedef struct {
    Shadow *of;     /* by value id */
    unsigned bytes; /* of an element: 4 or 8 */
} Shadows;

Shadows shadows_create(Observer *observer, unsigned bytes);
/* NULL stands for zeros. */
static inline const void *shadows_read(const Shadows *shadows, const IrValue *value) {
    return shadows->of[value->id].is_set ? shadows->of[value->id].elements : NULL;
}
static inline void shadows_clear(const Shadows *shadows, const IrValue *value) {
    shadows->of[value->id].is_set = false;
}
/* Where the caller must write all of the value's, unless they were set before. */
void *shadows_open(Observer *observer, const Shadows *shadows, const IrValue *value);
/* Likewise, but what was not set is zeroed. */
void *shadows_edit(Observer *observer, const Shadows *shadows, const IrValue *value);
bool shadows_in_operands(const Shadows *shadows, const IrOp *op);
/* Gives the result of an IR_MOVE the shadows of its sources, of which some must be set. */
void shadows_move(Observer *observer, const Shadows *shadows, const IrValue *result);
/* Follows the present EVENT_PASS. */
void shadows_pass(Observer *observer, const Shadows *shadows);
