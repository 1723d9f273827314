/* The observer that computes each float again in float64, with no narrowing. The program goes on with those
 * numbers, rounded to its types, so they decide its branches and feed the ops that float64 cannot follow.
 *
 * A request may also have:
 *   `rounds`      the ids of values that keep the error which their op really makes.
 *   `survey`      true: the answer's `values` describe each float; with `measures`, that error too.
 *   `tweak`       [id, factor, offset] to change one value.
 *   `join`        [id, operand, other id, stride, sign] to combine one operand of a value's op, or with -1
 * the value itself, with another value: `*`, `/`, `+` or `-`. Element i takes its element i / stride. `noise`
 * "ops" or "constants" to give those random errors as large as their rounding, from `seed`. Seeds 2n and 2n +
 * 1 mirror each other. No op's error is less than `least_roundoff`. */
#pragma once

#include "tools/explain/replay.h"
#include "tools/observe/shadows.h"

typedef struct {
    const IrValue *value; /* NULL unless a program has made it */
    double squared_error, squared_size, first;
    bool rounds, is_stored, is_unfollowed;
} WideValue;

typedef struct {
    Replayer replay;
    WideValue *values; /* by id */
    bool surveys, measures, disturbs_ops, disturbs_constants;
    uint64_t seed, draws;
    double least_roundoff;
    struct {
        int64_t id; /* or -1 */
        double factor, offset;
    } tweak;
    struct {
        int id, operand, other, stride; /* the id is -1 if there is none */
        const char *sign;
    } join;
} Wide;

static inline const Shadows *wide_shadows(const Wide *wide) { return wide->replay.base.program; }
/* A copy of the value's numbers, in scratch. */
double *wide_numbers(Wide *wide, const IrValue *value);
/* Gives each number a random error of up to `roundoff` of its size, if the request is for that. */
void wide_disturb(Wide *wide, double *numbers, uint32_t count, Element element, double roundoff);
/* Notes the error that an op really made in a value, and returns what the request wants kept of it. */
double wide_note_error(Wide *wide, const IrValue *value, double rounded, double exact);
/* Makes these the value's numbers, tweaked if the request is for that. */
void wide_define(Wide *wide, const IrValue *value, double *numbers);

/* wide_memory.c: before an access touches memory, and after */
void wide_access(Wide *wide);
void wide_finish_access(Wide *wide);
