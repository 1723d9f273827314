/* An element is tainted when it comes from something that is a bug only if it is used. */
#pragma once

#include "ir/ir.h"

/* It has a byte for each kind, which numbers the Source where it arose, or is 0. */
typedef uint32_t Taint;
typedef enum { TAINT_UNDEFINED, TAINT_WRAPPED, TAINT_NAN, TAINT_SUSPECT, TAINT_KINDS } TaintKind;
enum { MAX_SOURCES = 255, MAX_QUOTED_OPERANDS = 3 };

static inline Taint taint_of_kind(TaintKind kind) { return 0xffU << 8 * kind; }

/* Each belongs to one kind; see TAINT_CAUSES. */
typedef enum {
    CAUSE_MASKED_OFF,
    CAUSE_NEVER_WRITTEN,
    CAUSE_PAST_SHAPE,
    CAUSE_PADDING, /* a masked-off lane that has an `other` */
    CAUSE_SIGNED_WRAP,
    CAUSE_UNSIGNED_WRAP,
    CAUSE_BELOW_ZERO, /* an unsigned difference, which a later sum may put right */
    CAUSE_NAN,
    CAUSE_BAD_DIVISION,
    CAUSE_LONG_SHIFT, /* to the right, which a GPU clamps to give what arithmetic would */
    CAUSE_INFINITY,
    CAUSE_NEGATIVE_QUOTIENT,
    CAUSE_ADDRESS,
    CAUSE_SUMMED_PADDING,
    CAUSE_COUNT
} Cause;

typedef struct {
    TaintKind kind;
    const char *finding;
} CauseInfo;

extern const CauseInfo TAINT_CAUSES[CAUSE_COUNT];

/* What a masked-off lane, which a GPU sets to zero, has done to an element. Any other taint is HARM_DONE. */
typedef enum {
    HARM_DONE,
    HARM_PENDING, /* the element is padding itself */
    HARM_NONE,    /* it is real, and would be the same without that lane */
    HARM_COUNT
} Harm;

/* Where a taint arose. Where taints meet, a copy of one stands for all. */
typedef struct {
    const IrOp *op;
    Cause cause;
    bool is_ignored;
    bool is_garbage; /* some member may be any bits, so no use of it is harmless */
    Harm harm;
    uint8_t twins[HARM_COUNT];                 /* the numbers of the same source with another harm, or 0 */
    uint64_t members[(MAX_SOURCES + 63) / 64]; /* a bit for each single source that it stands for */
    /* Of a single source: for each tainted lane of the op's result, what a report quotes. */
    int64_t (*evidence)[MAX_QUOTED_OPERANDS];
    uint32_t usual_lane; /* the one to quote if it is not known which matters */
} Source;
