/* What the Python package needs beyond tilesim.h. It is not installed, and may change in any release. */
#pragma once

#include "include/tilesim.h"

/* A row of the table of GPUs, as a JSON object that the caller frees. NULL if there is no such row or no
 * memory. */
char *adapter_describe_target(const char *name);

/* Lets every session ask for Triton's PTX. `compile` is a TritonCompiler of session/model/triton_compiler.h.
 */
void adapter_set_triton_compiler(char *(*compile)(const char *request));
/* The descriptor of a new empty file that lives in memory, or -1. */
int adapter_open_memory_file(const char *name);
