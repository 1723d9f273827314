/* Chooses a tier at run time. */
#include "cpu/select.h"

bool cpu_has_tier(Tier tier) {
    switch (tier) {
#ifdef __x86_64__
    /* Every processor with AVX2 and FMA has F16C, which older compilers cannot ask about. */
    case TIER_AVX2: return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case TIER_AVX512:
        return cpu_has_tier(TIER_AVX2) && __builtin_cpu_supports("avx512f") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    case TIER_NEON: return true;
#endif
    default: return tier == TIER_PORTABLE;
    }
}

Tier cpu_best_tier_without(unsigned disabled) {
    Tier best = TIER_PORTABLE;
    for (Tier tier = best + 1; tier < TIER_COUNT; tier++) {
        if (!cpu_has_tier(tier))
            continue;
        if (disabled >> tier & 1)
            break;
        best = tier;
    }
    return best;
}

void cpu_select(Cpu *cpu, Tier tier) {
    switch (tier) {
#ifdef __x86_64__
    case TIER_AVX512: cpu_fill_avx512(cpu); break;
    case TIER_AVX2: cpu_fill_avx2(cpu); break;
#elif defined(__aarch64__)
    case TIER_NEON: cpu_fill_neon(cpu); break;
#endif
    default: cpu_fill_portable(cpu);
    }
}
