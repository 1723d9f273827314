/* The entry to each tier. Only x86-64 builds have the last two. */
#pragma once

#include "cpu/cpu.h"

void cpu_fill_portable(Cpu *cpu);
void cpu_fill_avx2(Cpu *cpu);
void cpu_fill_avx512(Cpu *cpu);
