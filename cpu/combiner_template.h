/* A reduction and a scan. The includer defines T, the lane type, and NAMED(x), which makes a name unique.
 * `combine` is always a constant, so each use compiles to a loop of its own. */

typedef T NAMED(Combine)(T, T, T);

/* Three halvings in one pass, pairing lanes as they would be one halving at a time. */
ALWAYS_INLINE void NAMED(take_eighths)(T *out, const T *in, size_t part, NAMED(Combine) * combine) {
    for (size_t i = 0; i < part; i += LANE_GROUP) {
        const T *p = in + i;
        FOR_GROUP (j) {
            T even =
                combine(combine(p[j], p[j + 4 * part], 0), combine(p[j + 2 * part], p[j + 6 * part], 0), 0);
            T odd = combine(combine(p[j + part], p[j + 5 * part], 0),
                            combine(p[j + 3 * part], p[j + 7 * part], 0), 0);
            out[i + j] = combine(even, odd, 0);
        }
    }
}

ALWAYS_INLINE void NAMED(take_halves)(T *out, const T *in, size_t part, NAMED(Combine) * combine) {
    for (size_t i = 0; i < part; i += LANE_GROUP)
        FOR_GROUP (j)
            out[i + j] = combine(in[i + j], in[part + i + j], 0);
}

/* Halves `count` lanes until `wanted` are left, which is a group or more. */
ALWAYS_INLINE void NAMED(shrink)(T *out, const T *in, size_t count, size_t wanted, T *scratch,
                                 NAMED(Combine) * combine) {
    for (; count > wanted; in = scratch) {
        bool by_eight = count >= 8 * wanted;
        count /= by_eight ? 8 : 2;
        if (by_eight)
            NAMED(take_eighths)(count == wanted ? out : scratch, in, count, combine);
        else
            NAMED(take_halves)(count == wanted ? out : scratch, in, count, combine);
    }
}

/* Halves rows shorter than a group. With `half` constant, the compiler does several rows with shuffles. */
ALWAYS_INLINE void NAMED(halve_rows)(T *restrict out, const T *restrict in, size_t rows, size_t half,
                                     NAMED(Combine) * combine) {
    for (size_t row = 0; row < rows; row++)
        for (size_t j = 0; j < half; j++)
            out[row * half + j] = combine(in[2 * row * half + j], in[(2 * row + 1) * half + j], 0);
}

ALWAYS_INLINE void NAMED(reduce)(T *out, const T *in, AxisSplit split, T *scratch, NAMED(Combine) * combine) {
    size_t row = split.length * split.inner, wanted = MAX(split.inner, (size_t)LANE_GROUP);
    if (row > wanted) {
        T *shrunk = wanted == split.inner ? out : scratch;
        for (size_t i = 0; i < split.outer; i++)
            NAMED(shrink)
        (shrunk + i * wanted, in + i * row, row, wanted, scratch + split.outer * row / 2, combine);
        in = shrunk;
        scratch += split.outer * wanted;
        row = wanted;
    }
    for (row /= 2; row >= split.inner; row /= 2) {
        T *halved = row == split.inner ? out : scratch;
        switch (row) {
        case 8: NAMED(halve_rows)(halved, in, split.outer, 8, combine); break;
        case 4: NAMED(halve_rows)(halved, in, split.outer, 4, combine); break;
        case 2: NAMED(halve_rows)(halved, in, split.outer, 2, combine); break;
        default: NAMED(halve_rows)(halved, in, split.outer, 1, combine);
        }
        in = halved;
        scratch += split.outer * row;
    }
}

/* Each step waits for the one before, so several rows go side by side. */
ALWAYS_INLINE void NAMED(scan_rows)(T *out, const T *in, size_t rows, size_t length, bool reverse,
                                    NAMED(Combine) * combine) {
    T running[SCANNED_ROWS];
    ptrdiff_t at = reverse ? (ptrdiff_t)length - 1 : 0;
    for (size_t row = 0; row < rows; row++)
        running[row] = out[row * length + at] = in[row * length + at];
    for (size_t i = 1; i < length; i++) {
        at += reverse ? -1 : 1;
        for (size_t row = 0; row < rows; row++)
            out[row * length + at] = running[row] = combine(running[row], in[row * length + at], 0);
    }
}

ALWAYS_INLINE void NAMED(scan)(T *out, const T *in, AxisSplit split, bool reverse, NAMED(Combine) * combine) {
    const ptrdiff_t inner = (ptrdiff_t)split.inner, step = reverse ? -inner : inner;
    const size_t length = split.length;
    size_t row = 0;
    for (; inner == 1 && row + SCANNED_ROWS <= split.outer; row += SCANNED_ROWS)
        NAMED(scan_rows)(out + row * length, in + row * length, SCANNED_ROWS, length, reverse, combine);
    for (; inner == 1 && row < split.outer; row++)
        NAMED(scan_rows)(out + row * length, in + row * length, 1, length, reverse, combine);
    for (; row < split.outer; row++) {
        ptrdiff_t at = (ptrdiff_t)(row * length + (reverse ? length - 1 : 0)) * inner;
        memcpy(out + at, in + at, split.inner * sizeof(T));
        for (size_t i = 1; i < length; i++) {
            at += step;
#pragma omp simd
            for (ptrdiff_t j = 0; j < inner; j++)
                out[at + j] = combine(out[at - step + j], in[at + j], 0);
        }
    }
}

#undef T
#undef NAMED
