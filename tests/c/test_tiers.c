/* Each loop of each vector tier against the portable one, on ordinary, special and arbitrary bits. */
#include "cpu/formats.h"
#include "support/random.h"
#include "tests/c/harness.h"

enum { LANES = 2048 };

typedef struct {
    _Alignas(64) uint64_t words[LANES];
} Block;

static Cpu plain, fast;
static Block inputs[MAX_LOOP_OPERANDS], expected, actual, scratch;

static void fill(Block *block, unsigned bytes, uint64_t seed) {
    static const double special[] = {0,      -0.0,    1,     -1,     0.5,      2.5,       448, 65520,
                                     0x1p31, -0x1p63, 1e-40, 1e-310, INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < LANES; i++) {
        const uint64_t bits = random_bits(&seed);
        const Element element = bytes == 8 ? ELEMENT_F64 : ELEMENT_F32;
        const int64_t choices[] = {(int64_t)bits, (int64_t)(bits % 80) - 8,
                                   lane_from_double(element, special[bits % COUNT_OF(special)]),
                                   lane_from_double(element, 20 * random_fraction(&seed) - 10)};
        write_lane(block, i, bytes, choices[random_bits(&seed) % COUNT_OF(choices)]);
    }
}

static bool is_nan(int64_t lane, unsigned bytes) {
    return isnan(lane_to_double(bytes == 8 ? ELEMENT_F64 : ELEMENT_F32, lane));
}

static void expect_same_lanes(size_t count, unsigned bytes, bool are_floats, const char *what) {
    for (size_t i = 0; i < count; i++) {
        const int64_t a = read_lane(&expected, i, bytes), b = read_lane(&actual, i, bytes);
        if (a != b && !(are_floats && is_nan(a, bytes) && is_nan(b, bytes)))
            ck_abort_msg("%s, lane %zu: portable gives %lx, and %s %lx", what, i, a, fast.name, b);
    }
}

static void choose_tiers(int tier) {
    cpu_select(&plain, TIER_PORTABLE);
    cpu_select(&fast, (Tier)tier);
}

START_TEST(elementwise_loops_agree) {
    choose_tiers(_i);
    for (LoopId loop = 0; loop < LOOP_COUNT; loop++) {
        const LoopInfo *info = &CPU_LOOPS[loop];
        Lanes operands[MAX_LOOP_OPERANDS];
        for (unsigned i = 0; i < info->arity; i++) {
            fill(&inputs[i], info->operand_bytes[i], 4U * loop + i);
            operands[i] = all_lanes(&inputs[i]);
        }
        for (size_t i = 0; (loop == LOOP_ADDPTR32 || loop == LOOP_ADDPTR64) && i < LANES; i++)
            inputs[2].words[i] %= 4; /* the log2 of an element's size */
        plain.loops[loop](&expected, operands, LANES);
        fast.loops[loop](&actual, operands, LANES);
        expect_same_lanes(LANES, info->result_bytes, loop >= LOOP_FADD32, info->name);
    }
}
END_TEST

START_TEST(reductions_and_scans_agree) {
    static const AxisSplit splits[] = {{1, 2048, 1}, {64, 32, 1}, {256, 8, 1},
                                       {4, 8, 64},   {16, 32, 4}, {1, 2, 8}};
    choose_tiers(_i);
    for (LoopId loop = 0; loop < LOOP_COUNT; loop++) {
        const unsigned bytes = CPU_LOOPS[loop].result_bytes;
        for (size_t i = 0; plain.reductions[loop] && i < COUNT_OF(splits); i++) {
            const AxisSplit split = splits[i];
            uint64_t seed = i;
            for (size_t lane = 0; lane < LANES; lane++) /* finite, or one NaN would hide the order */
                write_lane(
                    inputs, lane, bytes,
                    lane_from_double(bytes == 8 ? ELEMENT_F64 : ELEMENT_F32, 0.5 + random_fraction(&seed)));
            plain.reductions[loop](&expected, inputs, split, &scratch);
            fast.reductions[loop](&actual, inputs, split, &scratch);
            expect_same_lanes(split.outer * split.inner, bytes, false, CPU_LOOPS[loop].name);
            plain.scans[loop](&expected, inputs, split, i % 2);
            fast.scans[loop](&actual, inputs, split, i % 2);
            expect_same_lanes(split.outer * split.length * split.inner, bytes, false, CPU_LOOPS[loop].name);
        }
    }
}
END_TEST

/* Any bits in memory come back from a load and a store, and the bytes after a row stay as they were. */
START_TEST(rows_agree_and_come_back_whole) {
    static const size_t lengths[] = {1, 7, 16, 17, 1000};
    choose_tiers(_i);
    fill(inputs, 8, 1);
    for (Element element = ELEMENT_I8; element < ELEMENT_COUNT; element++) {
        for (size_t i = 0; i < COUNT_OF(lengths); i++) {
            Rows row = {
                .memory = (char *)inputs + 1, .lanes = (char *)&expected, .rows = 1, .length = lengths[i]};
            plain.load[element](&row);
            row.lanes = (char *)&actual;
            fast.load[element](&row);
            ck_assert_mem_eq(&expected, &actual, row.length * lane_bytes(element));
            const size_t bytes = row.length * ELEMENTS[element].bytes;
            row.memory = memset(&scratch, 0x5a, sizeof scratch);
            fast.store[element](&row);
            ck_assert_mem_eq(row.memory, (char *)inputs + 1, bytes);
            ck_assert_int_eq(row.memory[bytes], 0x5a);
        }
    }
}
END_TEST

START_TEST(dots_agree) {
    choose_tiers(_i);
    uint64_t seed = 0;
    Prefetcher prefetcher = {.waiting = 0};
    for (size_t i = 0; i < (size_t)3 * LANES; i++)
        ((float *)&inputs[i / LANES])[i % LANES] = (float)random_fraction(&seed) - 0.5F;
    for (size_t rows = 1; rows <= 32; rows *= 2) {
        for (size_t columns = 1; columns <= 128 && rows * columns <= LANES; columns *= 2) {
            Dot dot = {&expected,  all_lanes(&inputs[0]), &inputs[1], &inputs[2], rows, columns, 16, &scratch,
                       &prefetcher};
            plain.dot_f32(&dot);
            dot.out = &actual;
            fast.dot_f32(&dot);
            expect_same_lanes(rows * columns, 4, false, "dot");
        }
    }
}
END_TEST

void add_tests(TCase *tests) {
    const TTest *each[] = {elementwise_loops_agree, reductions_and_scans_agree,
                           rows_agree_and_come_back_whole, dots_agree};
    for (size_t i = 0; i < COUNT_OF(each); i++)
        for (int tier = 0; tier < TIER_COUNT; tier++)
            if (cpu_has_tier((Tier)tier))
                tcase_add_loop_test(tests, each[i], tier, tier + 1);
}
