/* Every back end and tool knows every row of the op table. Those that go by an op's family are held to it by
 * the compiler, as their switches have no default. */
#include "gpu/gpu.h"
#include "ir/dependence.h"
#include "tests/c/harness.h"
#include "tools/diff/judge.h"

/* Inlining removes calls, and a terminator is dealt with by the owner of its region. A new one must be taught
 * to interp/ops/control.c and gpu/control.c before it is added here. */
static bool is_handled_by_owner(IrOpcode code) {
    static const IrOpcode codes[] = {IR_CALL,    IR_RETURN,     IR_YIELD,         IR_CONDITION,  IR_BR,
                                     IR_COND_BR, IR_MAP_RETURN, IR_REDUCE_RETURN, IR_SCAN_RETURN};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i] == code)
            return true;
    return false;
}

START_TEST(every_consumer_knows_the_row) {
    const IrOpcode code = (IrOpcode)_i;
    const char *name = IR_OPS[code].name;
    ck_assert_msg(plan_knows_op(code) != is_handled_by_owner(code), "the interpreter and `%s`", name);
    ck_assert_msg(gpu_knows_op(code) != is_handled_by_owner(code), "the GPU's generator and `%s`", name);
    ck_assert_msg(bound_knows_op(code), "diff has no rule for `%s`", name);
    ck_assert_msg(ir_knows_sources(code), "check and why cannot follow `%s`", name);
}
END_TEST

static bool implies(bool premise, bool conclusion) { return !premise || conclusion; }

START_TEST(the_row_agrees_with_itself) {
    const IrOpInfo *op = &IR_OPS[_i];
    const unsigned of_lanes =
        IR_COMMUTATIVE | IR_CONVERTS | IR_PICKS | IR_BITWISE | IR_WRAPS | IR_DIVIDES | IR_SHIFTS | IR_ROUNDS;
    const bool crosses = op->family == IR_LOOKUP || op->family == IR_PRODUCT || op->family == IR_COUNTING ||
                         op->family == IR_ALONG_AXIS;
    ck_assert_msg(implies(op->traits & of_lanes, op->family == IR_ELEMENTWISE), "%s", op->name);
    ck_assert_msg(implies(op->traits & IR_APPROXIMATE, op->traits & IR_ROUNDS), "%s", op->name);
    ck_assert_msg(implies(op->traits & (IR_TERMINATOR | IR_LOOP | IR_BRANCHES), op->family == IR_CONTROL),
                  "%s", op->name);
    ck_assert_msg(implies(op->traits & IR_VIA_DESCRIPTOR, op->family == IR_ACCESS), "%s", op->name);
    ck_assert_msg(implies(crosses, op->traits & IR_CROSSES_LANES), "%s", op->name);
    ck_assert_msg(implies(op->family == IR_EFFECT, op->most_results == 0), "%s", op->name);
    ck_assert_msg(implies(op->family == IR_SOURCE, op->most_operands == 0), "%s", op->name);
    ck_assert_msg((op->family == IR_ACCESS) == ((op->traits & (IR_READS | IR_WRITES)) != 0), "%s", op->name);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_consumer_knows_the_row, 0, IR_OPCODE_COUNT);
    tcase_add_loop_test(tests, the_row_agrees_with_itself, 0, IR_OPCODE_COUNT);
}
