/* The parser, the verifier's messages, the printer and the passes. */
#include "include/tilesim.h"
#include "tests/c/harness.h"

#include <glob.h>
#include <stdlib.h>

/* Bodies start on line 2, and can use these arguments. */
#define KERNEL(body)                                                                                         \
    "tt.func @k(%p: !tt.ptr<i32>, %n: i32, %x: f32, %c: i1, %v: tensor<4xi32>, %m: tensor<16x16xf32>) "      \
    "{\n" body "\ntt.return\n}"
#define STORE(value) "\ntt.store %p, " value " : !tt.ptr<i32>"

static Kernel *parsed(const char *text) {
    Kernel *kernel;
    Diagnostic error;
    ck_assert_msg(kernel_parse(&kernel, text, strlen(text), "k.ttir", NULL, &error), "%s", error.message);
    return kernel;
}

/* The caller frees it. */
static char *printed(const char *text, bool is_literal) {
    Kernel *kernel = parsed(text);
    Diagnostic error;
    const IrFunction *function = kernel_function(kernel, is_literal, &error);
    ck_assert_msg(function, "%s", error.message);
    char *result;
    size_t size;
    FILE *out = open_memstream(&result, &size);
    ir_print(out, function);
    fclose(out);
    kernel_free(kernel);
    return result;
}

static const struct {
    const char *text, *kind, *message;
    uint32_t line;
} REFUSED[] = {
    {KERNEL("%a = arith.addi %n, %b : i32"), "invalid-ir", "`%b` is not defined here", 2},
    {KERNEL("%n = arith.addi %n, %n : i32"), "invalid-ir", "`%n` is defined twice", 2},
    {KERNEL("%a = arith.addi %n %n : i32"), "invalid-ir", "expected `,`, found `%n`", 2},
    {KERNEL("%a:2 = arith.addi %n, %n : i32"), "invalid-ir", "has 1 results, but 2 are named", 2},
    {KERNEL("%a = tt.conjure %n : i32 loc(\"k.py\":9:1)"), "unsupported", "the op `tt.conjure` is not", 9},
    {KERNEL("%a = ub.poison : i7"), "unsupported", "the type `i7` is not supported", 2},
    {KERNEL("%a = ub.poison : tensor<3xi32>"), "invalid-ir", "powers of two, not 3", 2},
    {KERNEL("%a = ub.poison : tensor<9223372036854775808x2xi32>"), "invalid-ir", "powers of two", 2},
    {KERNEL("%a = ub.poison : tensor<2048x1024xi32>"), "limit", "at most 1048576 elements", 2},
    {KERNEL("%a = arith.constant 99999999999999999999 : i64"), "invalid-ir", "does not fit in 64 bits", 2},
    {KERNEL("%a = arith.constant dense<[1, 2]> : tensor<4xi32>"), "invalid-ir", "has 2 values for", 2},
    {KERNEL("%a = arith.constant dense<\"0x00\"> : tensor<4xi32>"), "invalid-ir", "do not fill", 2},
    {KERNEL("tt.print \"open"), "invalid-ir", "no closing quote", 2},
    {KERNEL("%a = arith.addi %x, %x : f32"), "invalid-ir", "`arith.addi` needs integers, not `f32`", 2},
    {KERNEL("%a = arith.addi %n, %v : i32"), "invalid-ir", "needs equal shapes, not [] and [4]", 2},
    {KERNEL("%a = arith.extsi %n : i32 to i8"), "invalid-ir", "cannot convert `i32` to `i8`", 2},
    {KERNEL("%a = arith.cmpi near, %n, %n : i32"), "unsupported", "with predicate `near`", 2},
    {KERNEL("%a = tt.make_range {end = 5 : i32, start = 0 : i32} : tensor<4xi32>"), "invalid-ir", "4 apart",
     2},
    {KERNEL("%a = tt.broadcast %v : tensor<4xi32> -> tensor<8xi32>"), "invalid-ir",
     "cannot stretch [4] to [8]", 2},
    {KERNEL("%a = tt.reshape %v : tensor<4xi32> -> tensor<4x2xi32>"), "invalid-ir", "cannot turn [4] into",
     2},
    {KERNEL("%a = tt.trans %m {order = array<i32: 0, 0>} : tensor<16x16xf32> -> tensor<16x16xf32>"),
     "invalid-ir", "needs an `order`", 2},
    {KERNEL("tt.store %p, %x : !tt.ptr<i32>"), "invalid-ir", "needs `i32` where it has `f32`", 2},
    {KERNEL("%a = scf.if %c -> (i32) {\nscf.yield %n : i32\n}"), "invalid-ir", "0 values where 1 are", 2},
    {KERNEL("scf.if %c {\ntt.return\n}"), "invalid-ir", "it needs `scf.yield`", 3},
    {KERNEL("tt.return"), "invalid-ir", "must be the last op of its block", 2},
    {KERNEL("cf.br ^nowhere\n^here:"), "invalid-ir", "a block that is not defined here", 2},
    {KERNEL("cf.cond_br %c, ^a, ^b\n^a:\n%a = arith.addi %n, %n : i32\ncf.br ^b\n^b:" STORE("%a")),
     "invalid-ir", "not set on every path", 7},
    {KERNEL("tt.call @other() : () -> ()"), "invalid-ir", "names `other`, which is not defined", 2},
    {KERNEL("tt.call @f() : () -> ()") "\ntt.func private @f() {\ntt.call @f() : () -> ()\ntt.return\n}",
     "unsupported", "`f` calls itself", 6},
};

static void expect_refusal(const char *text, const char *kind, const char *message, uint32_t line) {
    Kernel *kernel;
    Diagnostic error;
    ck_assert(!kernel_parse(&kernel, text, strlen(text), "k.ttir", NULL, &error) ||
              !kernel_function(kernel, false, &error));
    ck_assert_msg(strstr(error.message, message), "wanted `%s`, not: %s", message, error.message);
    ck_assert_str_eq(error.kind, kind);
    ck_assert(!line || error.location->line == line);
    kernel_free(kernel);
}

START_TEST(a_refusal_names_its_cause_and_line) {
    expect_refusal(REFUSED[_i].text, REFUSED[_i].kind, REFUSED[_i].message, REFUSED[_i].line);
}
END_TEST

/* Each `piece` gets its own number and that of the one before it, as often as it asks for them. */
static const struct {
    const char *start, *piece, *end, *message;
    int count;
} EXPLOSIONS[] = {
    {"tt.func @k() {\n", "cf.br ^b%1$d\n^b%1$d:\n", "tt.return\n}", "more than 4096 blocks", 5000},
    {"#l0 = loc(\"k.py\":1:1)\n", "#l%1$d = loc(callsite(#l%2$d at #l%2$d))\n",
     "tt.func @k() {\ntt.return loc(#l40)\n}", "more than 200 deep", 40},
    {"tt.func private @f0() {\ntt.return\n}\n",
     "tt.func private @f%1$d() {\ntt.call @f%2$d() : () -> ()\ntt.call @f%2$d() : () -> ()\ntt.return\n}\n",
     "tt.func @k() {\ntt.call @f40() : () -> ()\ntt.return\n}", "more than 1048576 ops", 40},
};

START_TEST(a_small_text_cannot_ask_for_endless_work) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs(EXPLOSIONS[_i].start, out);
    for (int i = 1; i <= EXPLOSIONS[_i].count; i++)
        fprintf(out, EXPLOSIONS[_i].piece, i, i - 1);
    fputs(EXPLOSIONS[_i].end, out);
    fclose(out);
    expect_refusal(text, "limit", EXPLOSIONS[_i].message, 0);
    free(text);
}
END_TEST

static const struct {
    const char *text, *kept, *gone;
} SIMPLIFIED[] = {
    {KERNEL("%a = arith.muli %n, %n : i32\n%b = tt.load %p : !tt.ptr<i32>"), "tt.load", "arith.muli"},
    {KERNEL("%a = arith.constant 2147483647 : i32\n%b = arith.addi %a, %a : i32" STORE("%b")),
     "constant -2 :", "arith.addi"},
    {KERNEL("%a = arith.constant 0 : i32\n%b = arith.addi %a, %n : i32" STORE("%b")), "tt.store", "arith."},
    {KERNEL("%a = arith.constant 0 : i32\n%b = arith.subi %a, %n : i32" STORE("%b")), "arith.subi",
     "arith.addi"},
    {KERNEL("%a = arith.constant 0.0 : f32\n%b = arith.addf %x, %a : f32\ntt.print \"\" : %b : f32"),
     "arith.addf", "arith.subf"},
    {KERNEL("%a = arith.constant false\nscf.if %a {\ngpu.barrier\n} else {" STORE("%n") "\n}"), "tt.store",
     "gpu.barrier"},
    {KERNEL("%z = arith.constant dense<0.0> : tensor<16x16xf32>\n"
            "%d = tt.dot %m, %m, %z : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>\n"
            "%s = arith.addf %m, %d : tensor<16x16xf32>\ntt.print \"\" : %s : tensor<16x16xf32>"),
     "tt.dot", "arith."},
    {KERNEL("tt.call @f() : () -> ()") "\ntt.func private @f() {\ngpu.barrier\ntt.return\n}", "gpu.barrier",
     "tt.call"},
};

START_TEST(passes_remove_what_they_may_and_no_more) {
    char *text = printed(SIMPLIFIED[_i].text, false);
    ck_assert_msg(strstr(text, SIMPLIFIED[_i].kept) && !strstr(text, SIMPLIFIED[_i].gone), "%s", text);
    free(text);
}
END_TEST

static int count_of(const char *text, const char *word) {
    int count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

START_TEST(only_pure_ops_are_merged_and_hoisted) {
    char *text = printed(
        KERNEL("scf.for %i = %n to %n step %n : i32 {\n"
               "%a = arith.muli %n, %n : i32\n%b = arith.muli %n, %n : i32\n"
               "%d = tt.load %p : !tt.ptr<i32>\n%e = tt.load %p : !tt.ptr<i32>\n"
               "%f = arith.xori %a, %i : i32\ntt.print \"\" : %b, %d, %e, %f : i32, i32, i32, i32\n}"),
        false);
    const char *loop = strstr(text, "scf.for");
    ck_assert(count_of(text, "arith.muli") == 1 && count_of(loop, "arith.muli") == 0);
    ck_assert(count_of(loop, "tt.load") == 2 && count_of(loop, "arith.xori") == 1);
    free(text);
}
END_TEST

START_TEST(a_hint_stays_in_its_branch) {
    char *text = printed(
        KERNEL("scf.if %c {\n%a = arith.muli %n, %n {tt.divisibility = 16 : i32} : i32" STORE("%a") "\n}"),
        false);
    ck_assert_int_eq(count_of(strstr(text, "scf.if"), "arith.muli"), 1);
    free(text);
}
END_TEST

START_TEST(an_argument_keeps_its_declared_name) {
    Kernel *kernel = parsed("tt.func @k(%low: i32 loc(\"low\"(#count))) {\ntt.return\n}\n"
                            "#count = loc(\"count\"(\"k.py\":1:0))");
    ck_assert_str_eq(ir_argument_name(kernel->original, 0), "count");
    kernel_free(kernel);
}
END_TEST

/* Printing numbers the values afresh, so the first text is only a start. */
static void expect_stable_print(const char *text) {
    for (int is_literal = 0; is_literal < 2; is_literal++) {
        char *first = printed(text, is_literal), *second = printed(first, true),
             *third = printed(second, true);
        ck_assert_int_eq(count_of(first, "\n"), count_of(second, "\n"));
        ck_assert(same_text(second, third));
        free(first);
        free(second);
        free(third);
    }
}

START_TEST(rare_ops_can_be_printed_and_read_again) {
    glob_t found;
    ck_assert_int_eq(glob("tests/fuzz/kernels/*.ttir", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        Contents contents;
        Diagnostic error;
        ck_assert(file_read(found.gl_pathv[i], MAX_IR_BYTES, &contents, &error));
        expect_stable_print(contents.bytes);
        free(contents.bytes);
    }
    globfree(&found);
}
END_TEST

START_TEST(a_printed_kernel_gives_the_same_results) {
    Session *session = open_session((const char *[]){"threads", "1", NULL});
    Launch *original = open_launch(session, recorded_case(_i)->path),
           *again = open_launch(session, recorded_case(_i)->path);
    expect_stable_print(original->kernel->text);
    char *text = printed(original->kernel->text, false);
    kernel_free(again->kernel);
    again->kernel = parsed(text);
    run_job(original);
    run_job(again);
    for (uint32_t i = 0; i < original->buffer_count; i++)
        ck_assert_uint_eq(count_differences(original, i, original->buffers[i].start, again->buffers[i].start),
                          0);
    free(text);
    launch_free(original);
    launch_free(again);
    tilesim_session_free(session);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_refusal_names_its_cause_and_line, 0, COUNT_OF(REFUSED));
    tcase_add_loop_test(tests, a_small_text_cannot_ask_for_endless_work, 0, COUNT_OF(EXPLOSIONS));
    tcase_add_loop_test(tests, passes_remove_what_they_may_and_no_more, 0, COUNT_OF(SIMPLIFIED));
    tcase_add_test(tests, only_pure_ops_are_merged_and_hoisted);
    tcase_add_test(tests, a_hint_stays_in_its_branch);
    tcase_add_test(tests, an_argument_keeps_its_declared_name);
    tcase_add_test(tests, rare_ops_can_be_printed_and_read_again);
    tcase_add_loop_test(tests, a_printed_kernel_gives_the_same_results, 0, recorded_case_count());
}
