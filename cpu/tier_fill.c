#include "cpu/select.h"
#include "cpu/tier.h"

#define QUOTE(name) #name
#define QUOTE_EXPANDED(name) QUOTE(name)

void TIERED(cpu_fill)(Cpu *cpu) {
    *cpu = (Cpu){.name = QUOTE_EXPANDED(TIER)};
    TIERED(cpu_fill_elementwise)(cpu);
    TIERED(cpu_fill_exponentials)(cpu);
    TIERED(cpu_fill_fused)(cpu);
    TIERED(cpu_fill_math)(cpu);
    TIERED(cpu_fill_combiners)(cpu);
    TIERED(cpu_fill_rows)(cpu);
    TIERED(cpu_fill_scattered)(cpu);
    TIERED(cpu_fill_tensor_cores)(cpu);
    TIERED(cpu_fill_shapes)(cpu);
    TIERED(cpu_fill_dots)(cpu);
}
