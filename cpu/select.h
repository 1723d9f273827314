/* The entry to each tier. A build has only those of its architecture. */
#pragma once

#include "cpu/cpu.h"

void cpu_fill_portable(Cpu *cpu);
void cpu_fill_avx2(Cpu *cpu);
void cpu_fill_avx512(Cpu *cpu);
void cpu_fill_neon(Cpu *cpu);
