#include "support/random.h"
#include "support/range_map.h"
#include "tests/c/harness.h"

enum { PLACES = 70000, CHANGES = 12000, CHANGES_PER_COMPARISON = 200 };

typedef struct {
    Arena arena;
    uint64_t seed;
} Trial;

static void assert_equals_array(const RangeMap *map, uint64_t start, const uint64_t *array) {
    size_t wrong = 0;
    for (uint64_t first = 0, end; first < PLACES; first = end) {
        end = start + PLACES;
        const uint64_t value = range_map_get(map, start + first, &end);
        end -= start;
        wrong += end <= first;
        for (uint64_t place = first; place < end; place++)
            wrong += array[place] != value;
    }
    ck_assert_uint_eq(wrong, 0);
}

/* Half of the trials draw values near a few bases, as the marks of neighbouring lanes are. */
static uint64_t draw_value(uint64_t *seed, unsigned bases) {
    const uint64_t bits = random_bits(seed) >> 1;
    return bases ? (bits >> 32) % bases << 40 | bits % 4000 : bits;
}

/* The seed chooses how long the changes are, and whether they straddle place 2^36. */
static void change_at_random(void *context) {
    Trial *trial = context;
    const uint64_t longest = (uint64_t)1 << trial->seed % 10 / 2 * 3,
                   start = trial->seed % 2 ? ((uint64_t)1 << 36) - PLACES / 2 : 0;
    const unsigned bases = trial->seed < 10 ? 0 : 8 + trial->seed % 3 * 5;
    RangeMap map = range_map_create(&trial->arena, start + PLACES);
    uint64_t *array = NEW_ARRAY(&trial->arena, uint64_t, PLACES);
    for (unsigned change = 1; change <= CHANGES; change++) {
        const uint64_t first = random_bits(&trial->seed) % PLACES,
                       length = 1 + random_bits(&trial->seed) % (change % 8 ? MIN(longest, 8U) : longest),
                       end = MIN(first + length, (uint64_t)PLACES),
                       value = change % 5 ? draw_value(&trial->seed, bases) : 0;
        const bool is_column = change % 16 == 1;
        for (uint64_t place = first; !is_column && place < end; place++)
            array[place] = value;
        if (!is_column)
            range_map_set(&map, start + first, start + end, value);
        for (uint64_t row = 0, place = first; is_column && row < 20 && place < PLACES;
             row++, place += 2 + change % 3 * 9) {
            array[place] = value / 2 + row;
            range_map_set(&map, start + place, start + place + 1, array[place]);
        }
        if (change % CHANGES_PER_COMPARISON == 0)
            assert_equals_array(&map, start, array);
    }
}

static void set_a_column(void *context) {
    Trial *trial = context;
    const uint64_t stride = (uint64_t)1 << (trial->seed + 2);
    RangeMap map = range_map_create(&trial->arena, PLACES * stride);
    const bool is_regular = trial->seed % 2;
    for (uint64_t row = 0; row < PLACES; row++)
        range_map_set(&map, row * stride, row * stride + 1, 1 + (is_regular ? row : row * row));
    ck_assert_uint_lt(trial->arena.total_bytes, (size_t)(is_regular ? 2 : 32) * PLACES);
}

static void set_evens_then_odds(void *context) {
    Trial *trial = context;
    const uint64_t places = 1 << 18, block = 512;
    RangeMap map = range_map_create(&trial->arena, places);
    for (uint64_t start = 0; start < places; start += block)
        for (uint64_t odd = 0; odd < 2; odd++)
            for (uint64_t place = start + odd; place < start + block; place += 2)
                range_map_set(&map, place, place + 1, ((start + odd + 1) << 31) + place / 2);
    ck_assert_uint_lt(trial->arena.total_bytes, 4 * places);
}

static void scatter(void *context) {
    Trial *trial = context;
    const uint64_t count = 1 << 17, room = count * (2 + 8 * trial->seed);
    RangeMap map = range_map_create(&trial->arena, room);
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t place = random_bits(&trial->seed) % room;
        range_map_set(&map, place, place + 1, random_bits(&trial->seed) >> 1);
    }
    /* Lists that have gaps between them cannot be joined. */
    ck_assert_uint_lt(trial->arena.total_bytes, (ARENA_GAP_BYTES ? 60 : 30) * count);
}

static void run_trial(void (*work)(void *), int seed) {
    Trial trial = {.seed = (uint64_t)seed};
    Diagnostic error;
    ck_assert(arena_try(&trial.arena, &error, work, &trial));
    arena_free(&trial.arena);
}

START_TEST(map_equals_a_plain_array) { run_trial(change_at_random, _i); }
END_TEST

START_TEST(size_follows_what_is_set_and_not_the_range) { run_trial(set_a_column, _i); }
END_TEST

START_TEST(interleaved_values_take_few_bytes) { run_trial(set_evens_then_odds, 0); }
END_TEST

START_TEST(outgrown_lists_are_used_again) { run_trial(scatter, _i); }
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, outgrown_lists_are_used_again, 0, 8);
    tcase_add_test(tests, interleaved_values_take_few_bytes);
    tcase_add_loop_test(tests, map_equals_a_plain_array, 0, 20);
    tcase_add_loop_test(tests, size_follows_what_is_set_and_not_the_range, 0, 20);
}
