/* Where each op of the literal kernel stands in the source, and which variables can be seen from there. */
#pragma once

#include "session/kernel.h"
#include "tools/debug/statements.h"

/* A list, newest first. Besides the source's names it has the IR's, which start with `%`. */
typedef struct Variable {
    const char *name;
    const IrValue *value; /* NULL if it is no single value of the IR */
    const struct Variable *older;
} Variable;

/* Ops within Triton's own library stand at the user's call. */
typedef struct Place {
    Location location; /* of the statement's first line */
    uint32_t last_line;
    const struct Call *call;
    const Variable *variables;
} Place;

typedef struct Call {
    const char *function;
    uint32_t first_line, depth;
    const Place *site;    /* NULL for the kernel itself */
    NamedTexts constants; /* what Triton knew while it compiled the function */
} Call;

typedef struct {
    const Call *call;
    const char *name;
    const IrValue *value;
} VariableBinding;

typedef struct {
    Table by_op;
    LIST(VariableBinding) bindings;
    LIST(const Place *) all; /* in the order of the kernel, with the sites of calls */
    Place start;             /* at the kernel's `def` */
    const Place *end;        /* after the last op; NULL if the kernel can return early */
    const char **names;      /* by value id: the first variable that it is assigned to */
} Places;

Places places_find(Arena *arena, const Kernel *kernel, const Plan *plan);
const Variable *places_find_variable(const Variable *newest, Text name);

static inline const Place *place_of(const Places *places, const IrOp *op) {
    return table_find(&places->by_op, (const void *)&op, sizeof op);
}
static inline bool same_statement(const Place *a, const Place *b) {
    return a->call == b->call && a->location.line == b->location.line;
}
/* The place itself, or the call that led there from `depth`. NULL if it is not that deep. */
static inline const Place *place_at_depth(const Place *place, uint32_t depth) {
    while (place && place->call->depth > depth)
        place = place->call->site;
    return place && place->call->depth == depth ? place : NULL;
}
