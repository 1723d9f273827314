/* CUDA's device math library, as loops. */
#pragma once

#include "cpu/cpu.h"

/* `name` lacks the prefix __nv_. Returns NULL if there is no such function. */
Loop *cpu_find_libdevice_loop(const Cpu *cpu, const char *name, const LoopInfo **info);
