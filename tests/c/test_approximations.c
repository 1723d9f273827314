/* The approximate instructions, against checksums of an H100's results on every input.
 * TILESIM_EXHAUSTIVE=1 takes all 512 signs and exponents of each, and so many minutes; an instruction in
 * place of the 1 takes all of its alone. */
#include "ptx/ptx.h"
#include "support/file.h"
#include "tests/c/harness.h"

#include <stdio.h>
#include <stdlib.h>

enum { BINADE = 1 << 23, BINADES = 512, CHUNK = 1 << 16 };

typedef struct {
    Arena arena;
    const char *instruction;
    const PtxProgram *program;
} Approximation;

static void parse(void *context) {
    Approximation *a = context;
    const char *form = "%s $0, $1;";
    if (ends_with(a->instruction, "f16"))
        form = "{ .reg .b16 h; cvt.u16.u32 h, $1; %s h, h; cvt.u32.u16 $0, h; }";
    else if (ends_with(a->instruction, "f64"))
        form = "{ .reg .b64 d; mov.b64 d, {$1, $1}; %s d, d; mov.b64 {_, $0}, d; }";
    a->program = ptx_parse_inline(&a->arena, arena_format(&a->arena, form, a->instruction), (uint8_t[]){4, 4},
                                  (uint32_t[]){0, 1}, 2, (PtxSettings){cpu_best_tier()});
}

static uint32_t checksum(const PtxProgram *program, uint32_t first, uint32_t count) {
    static uint32_t in[CHUNK], out[CHUNK];
    void *scratch = malloc(ptx_inline_scratch_bytes(program));
    uint32_t sum = 0;
    for (uint32_t done = 0; done < count; done += CHUNK) {
        for (uint32_t i = 0; i < CHUNK; i++)
            in[i] = first + done + i;
        Diagnostic fault;
        ck_assert(ptx_run_inline(program, &(PtxInlineRun){(void *[]){out, in}, 1, CHUNK, scratch}, &fault));
        for (uint32_t i = 0; i < CHUNK; i++)
            sum += out[i] * (2 * (done + i) + 1);
    }
    free(scratch);
    return sum;
}

/* Unless it is exhaustive: [1, 2), and one other that changes from row to row. */
static bool is_wanted(const char *instruction, uint32_t binade) {
    const char *chosen = getenv("TILESIM_EXHAUSTIVE");
    if (chosen)
        return same_text(chosen, "1") || same_text(chosen, instruction);
    const bool is_near_one = binade == 127 && ends_with(instruction, "32");
    return is_near_one || binade == hash_bytes(0, instruction, strlen(instruction)) % 12 + 376;
}

static unsigned count_wrong_binades(char *row) {
    char *sums = row + strcspn(row, "\t");
    *sums++ = '\0';
    Approximation a = {.instruction = row};
    Diagnostic error;
    ck_assert_msg(arena_try(&a.arena, &error, parse, &a), "%s", error.message);
    const bool is_half = ends_with(row, "f16");
    unsigned wrong = 0;
    for (uint32_t binade = 0; binade < (is_half ? 1 : BINADES); binade++) {
        const unsigned long expected = strtoul(sums, &sums, 16);
        if ((is_half || is_wanted(row, binade)) &&
            checksum(a.program, binade * BINADE, is_half ? CHUNK : BINADE) != expected) {
            printf("%s differs where the sign and exponent are %u\n", row, binade);
            wrong++;
        }
    }
    arena_free(&a.arena);
    return wrong;
}

START_TEST(each_result_is_the_gpus) {
    Contents table;
    Diagnostic error;
    ck_assert(file_read("tests/approximations/sums.tsv", 1 << 20, &table, &error));
    unsigned wrong = 0, rows = 0;
    for (char *rest = table.bytes, *row; *(row = strsep(&rest, "\n")); rows++)
        wrong += count_wrong_binades(row);
    free(table.bytes);
    ck_assert_uint_ge(rows, 17);
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

void add_tests(TCase *tests) { tcase_add_test(tests, each_result_is_the_gpus); }
