/* Each loop of each vector tier against the portable one, on ordinary, special and arbitrary bits. */
#include "cpu/formats.h"
#include "support/random.h"
#include "tests/c/harness.h"

#include <stdlib.h>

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

/* Those loops take a positive divisor, and then its reciprocal. */
static void make_reciprocals(void) {
    for (size_t i = 0; i < LANES; i++) {
        const int64_t divisor = MAX(read_lane(&inputs[1], i, 4), (int64_t)1);
        write_lane(&inputs[1], i, 4, divisor);
        write_lane(&inputs[2], i, 8, lane_from_double(ELEMENT_F64, 1.0 / (double)divisor));
    }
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
        if (loop == LOOP_DIVS_BY_RECIPROCAL || loop == LOOP_REMS_BY_RECIPROCAL)
            make_reciprocals();
        plain.loops[loop](&expected, operands, LANES);
        fast.loops[loop](&actual, operands, LANES);
        expect_same_lanes(LANES, info->result_bytes, loop >= LOOP_FADD32, info->name);
    }
}
END_TEST

static void expect_fused_to_agree(LoopId loop, unsigned place, unsigned splats) {
    static Block spread[3];
    const unsigned shift = log2_of(FUSED_ROW_LANES), arity = CPU_LOOPS[loop].arity;
    FusedStep steps[] = {{FUSED_CODE(FUSED_LOAD, 0, 0), {{place, LANES - 1}}},
                         {FUSED_CODE(fast.fused_ops[loop], place, splats)},
                         {FUSED_CODE(FUSED_STORE, 0, 0), {{3, LANES - 1}}},
                         {FUSED_CODE(FUSED_END, 0, 0)}};
    for (unsigned i = 0, other = 0; i < arity; i++) {
        const unsigned own_shift = i != place && splats >> other & 1 ? shift : 0;
        if (i != place)
            steps[1].others[other++] = (FusedOperand){i, LANES - 1, own_shift};
        for (size_t lane = 0; lane < LANES; lane++)
            write_lane(&spread[i], lane, 4, read_lane(&inputs[i], lane >> own_shift, 4));
    }
    plain.loops[loop](&expected, (Lanes[]){all_lanes(spread), all_lanes(spread + 1), all_lanes(spread + 2)},
                      LANES);
    fast.run_fused(&(FusedLoop){steps}, (void *[]){inputs, inputs + 1, inputs + 2, &actual}, 0, LANES,
                   &(Prefetcher){.waiting = 0});
    expect_same_lanes(LANES, 4, loop >= LOOP_FADD32, CPU_LOOPS[loop].name);
}

START_TEST(fused_ops_agree_with_their_loops) {
    choose_tiers(_i);
    ck_assert((fast.fused_ops[LOOP_FADD32] != 0) == (_i != TIER_PORTABLE));
    for (LoopId loop = 0; loop < LOOP_COUNT; loop++) {
        const unsigned arity = fast.fused_ops[loop] ? CPU_LOOPS[loop].arity : 0;
        for (unsigned i = 0; i < arity; i++)
            fill(&inputs[i], 4, 4U * loop + i);
        for (size_t lane = 0; loop == LOOP_SELECT32 && lane < LANES; lane++)
            write_lane(inputs, lane, 4, -(read_lane(inputs, lane, 4) & 1));
        for (unsigned place = 0; place < arity; place++)
            for (unsigned splats = 0; splats < 1U << (arity - 1); splats++)
                expect_fused_to_agree(loop, place, splats);
    }
}
END_TEST

/* Shortcuts are taken only where many neighbours are ordinary, so these move through the exponents together.
 */
static void fill_near(Block *block, int exponent, uint64_t *seed) {
    for (size_t lane = 0; lane < LANES; lane++) {
        const uint64_t bits = random_bits(seed);
        const uint32_t fraction = bits >> 61 ? bits & 0x7fffff : 0x7fffff - bits % 4;
        write_lane(block, lane, 4, (bits >> 32 & FLOAT_SIGN) | (uint32_t)exponent << 23 | fraction);
    }
}

START_TEST(a_division_by_a_splat_rounds_correctly) {
    choose_tiers(_i);
    uint64_t seed = 0;
    for (int dividend = 0; fast.run_fused && dividend < 256; dividend += 3) {
        for (int divisor = dividend % 7; divisor < 256; divisor += 7) {
            fill_near(&inputs[0], dividend, &seed);
            fill_near(&inputs[1], divisor, &seed);
            expect_fused_to_agree(LOOP_FDIV32, 0, 1);
        }
    }
}
END_TEST

START_TEST(exponentials_agree_over_their_range) {
    choose_tiers(_i);
    for (int first = -160; first < 140; first++) {
        for (size_t lane = 0; lane < LANES; lane++)
            ((float *)inputs)[lane] = (float)(first + (double)lane / (LANES - 1));
        for (LoopId loop = LOOP_EXP32; loop <= LOOP_EXP2_32; loop += LOOP_EXP2_32 - LOOP_EXP32) {
            plain.loops[loop](&expected, (Lanes[]){all_lanes(inputs)}, LANES);
            fast.loops[loop](&actual, (Lanes[]){all_lanes(inputs)}, LANES);
            expect_same_lanes(LANES, 4, false, CPU_LOOPS[loop].name);
        }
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

/* The elements come back whole, and the gaps between them stay as they were. */
START_TEST(spaced_elements_move_alone) {
    static const size_t counts[] = {1, 8, 16, 17, 100};
    choose_tiers(_i);
    fill(inputs, 8, 2);
    for (unsigned bytes = 1; bytes <= 8; bytes *= 2) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            const size_t span = (2 * counts[i] - 1) * bytes;
            char *memory = memset(malloc(span), 0x5a, span); /* so that a sanitizer sees its end */
            Spaced spaced = {(char *)inputs, memory, 2 * (ptrdiff_t)bytes, counts[i], bytes, true};
            fast.store_spaced(&spaced);
            for (size_t byte = 0; byte < span; byte++)
                ck_assert_int_eq(memory[byte], byte / bytes % 2
                                                   ? 0x5a
                                                   : spaced.packed[byte / bytes / 2 * bytes + byte % bytes]);
            spaced.packed = (char *)&actual;
            fast.load_spaced(&spaced);
            ck_assert_mem_eq(&actual, inputs, counts[i] * bytes);
            free(memory);
        }
    }
}
END_TEST

START_TEST(a_reciprocal_divides_exactly) {
    static const int32_t divisors[] = {1, 2, 3, 7, 49, 768, 65537, 1 << 30, INT32_MAX};
    choose_tiers(_i);
    int32_t *numbers = (int32_t *)inputs;
    uint64_t seed = 0;
    for (size_t k = 0; k < COUNT_OF(divisors); k++) {
        const int32_t divisor = divisors[k];
        for (size_t i = 0; i < LANES; i++) /* at and beside multiples, where rounding would show */
            numbers[i] = (int32_t)((uint32_t)((int32_t)random_bits(&seed) / divisor * divisor) + i % 3 - 1);
        numbers[0] = INT32_MIN;
        numbers[1] = INT32_MAX;
        splat_lanes(&inputs[1], 4, divisor);
        splat_lanes(&inputs[2], 8, lane_from_double(ELEMENT_F64, 1.0 / divisor));
        const Lanes operands[] = {all_lanes(numbers), {&inputs[1], 0}, {&inputs[2], 0}};
        fast.loops[LOOP_DIVS_BY_RECIPROCAL](&actual, operands, LANES);
        for (size_t i = 0; i < LANES; i++)
            write_lane(&expected, i, 4, numbers[i] / divisor);
        expect_same_lanes(LANES, 4, false, "a quotient");
    }
}
END_TEST

START_TEST(a_nan_is_found_in_any_lane) {
    choose_tiers(_i);
    for (size_t count = 1; count < 70; count++) {
        for (size_t place = 0; place <= count; place++) {
            float *lanes = memset(inputs, 0, (count + 1) * sizeof(float));
            lanes[place] = NAN;
            ck_assert(fast.has_nan(lanes, count, 4) == (place < count));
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
    float uniform[LANE_GROUP];
    splat_lanes(uniform, 4, lane_from_double(ELEMENT_F32, 0.25));
    for (size_t rows = 1; rows <= 32; rows++) {
        for (size_t columns = 1; columns <= 128 && rows * columns <= LANES; columns *= 2) {
            for (size_t depth = 1; depth <= 16; depth *= 2) {
                const Lanes sum = depth == 8 ? (Lanes){uniform, 0} : all_lanes(&inputs[0]);
                Dot dot = {&expected, sum, &inputs[1], &inputs[2], rows, columns, depth, NULL, &prefetcher};
                plain.dot_f32(&dot);
                dot.out = &actual;
                fast.dot_f32(&dot);
                expect_same_lanes(rows * columns, 4, false, "dot");
            }
        }
    }
}
END_TEST

void add_tests(TCase *tests) {
    const TTest *each[] = {elementwise_loops_agree,
                           fused_ops_agree_with_their_loops,
                           a_division_by_a_splat_rounds_correctly,
                           exponentials_agree_over_their_range,
                           reductions_and_scans_agree,
                           rows_agree_and_come_back_whole,
                           spaced_elements_move_alone,
                           a_reciprocal_divides_exactly,
                           a_nan_is_found_in_any_lane,
                           dots_agree};
    for (size_t i = 0; i < COUNT_OF(each); i++)
        for (int tier = 0; tier < TIER_COUNT; tier++)
            if (cpu_has_tier((Tier)tier))
                tcase_add_loop_test(tests, each[i], tier, tier + 1);
}
