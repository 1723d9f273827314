#include "cpu/select.h"
#include "cpu/tier.h"

#define QUOTE(name) #name
#define QUOTE_EXPANDED(name) QUOTE(name)

void TIERED(cpu_fill)(Cpu *cpu) {
    *cpu = (Cpu){.name = QUOTE_EXPANDED(TIER)};
    TIERED(fill_elementwise)(cpu);
    TIERED(fill_math)(cpu);
    TIERED(fill_combiners)(cpu);
    TIERED(fill_rows)(cpu);
    TIERED(fill_scattered)(cpu);
    TIERED(fill_tensor_cores)(cpu);
    TIERED(fill_shapes)(cpu);
    TIERED(fill_dots)(cpu);
}
