/* The short transcendental functions against the C library's float64 ones.
 * With TILESIM_EXHAUSTIVE set, every float32 is tried, which takes minutes. */
#include "cpu/formats.h"
#include "tests/c/harness.h"

#include <stdlib.h>

static const struct {
    LoopId loop;
    double (*exact)(double);
} FUNCTIONS[] = {{LOOP_EXP32, exp}, {LOOP_EXP2_32, exp2}, {LOOP_ERF32, erf}, {LOOP_TANH32, tanh}};

static double error_in_ulps(float value, double exact) {
    if (isnan(exact) || isinf((float)exact) || exact == 0)
        return (isnan(exact) ? isnan(value) : bits_of_float(value) == bits_of_float((float)exact)) ? 0
                                                                                                   : INFINITY;
    const double error = fabs(value - exact) / ldexp(1, MAX(ilogb(exact), -126) - 23);
    return isnan(error) ? INFINITY : error;
}

START_TEST(short_functions_are_within_one_and_a_half_ulps) {
    enum { BATCH = 4096 };
    static const float corners[] = {0,      -0.0F, INFINITY, -INFINITY, NAN,     1,    -1,
                                    0.625F, 4,     88.7228F, 128,       -103.9F, -149, -150};
    const uint64_t step = getenv("TILESIM_EXHAUSTIVE") ? 1 : 1021;
    Cpu cpu;
    cpu_select(&cpu, cpu_best_tier());
    double worst = 0;
    float inputs[BATCH], results[BATCH];
    for (uint64_t first = 0; first >> 32 == 0; first += step * BATCH) {
        for (size_t i = 0; i < BATCH; i++)
            inputs[i] =
                step > 1 && i < COUNT_OF(corners) ? corners[i] : float_of_bits((uint32_t)(first + i * step));
        cpu.loops[FUNCTIONS[_i].loop](results, (Lanes[]){all_lanes(inputs)}, BATCH);
        for (size_t i = 0; i < BATCH; i++) {
            const double error = error_in_ulps(results[i], FUNCTIONS[_i].exact(inputs[i]));
            if (error > 1.5)
                ck_abort_msg("%s(%a) is %a, %g ULPs off", CPU_LOOPS[FUNCTIONS[_i].loop].name, inputs[i],
                             results[i], error);
            worst = MAX(worst, error);
        }
    }
    printf("%s: at most %.3f ULPs\n", CPU_LOOPS[FUNCTIONS[_i].loop].name, worst);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, short_functions_are_within_one_and_a_half_ulps, 0, COUNT_OF(FUNCTIONS));
}
