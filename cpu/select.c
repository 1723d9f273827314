/* Chooses a tier at run time. */
#include "cpu/select.h"

Tier cpu_best_tier(void) {
#ifdef __x86_64__
    /* Every processor with AVX2 and FMA has F16C, which older compilers cannot ask about. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return TIER_PORTABLE;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return has_avx512 ? TIER_AVX512 : TIER_AVX2;
#else
    return TIER_PORTABLE;
#endif
}

void cpu_select(Cpu *cpu, Tier tier) {
    switch (tier) {
#ifdef __x86_64__
    case TIER_AVX512: cpu_fill_avx512(cpu); break;
    case TIER_AVX2: cpu_fill_avx2(cpu); break;
#endif
    default: cpu_fill_portable(cpu);
    }
}
