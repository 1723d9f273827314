/* The PTX parser and the machine. What parses is launched, with each 8-byte parameter pointing to one buffer.
 */
#include "ptx/ptx.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

enum { MOST_PARAMETERS = 32 };

typedef struct {
    Arena arena;
    const char *text;
    bool is_plain;
    const PtxProgram *program;
} FuzzedModule;

static void parse(void *context) {
    FuzzedModule *module = context;
    const PtxSettings settings = {cpu_best_tier(), module->is_plain, module->is_plain, .fuses = true};
    module->program = ptx_parse(&module->arena, module->text, settings);
}

static void launch(const PtxProgram *program) {
    static _Alignas(PTX_MAP_BYTES) char memory[TENSOR_BYTES];
    const uint64_t pointer[PTX_MAP_BYTES / 8] = {(uintptr_t)memory}, number[PTX_MAP_BYTES / 8] = {64};
    const PtxParameters parameters = ptx_parameters(program);
    const void *values[MOST_PARAMETERS];
    for (uint32_t i = 0; i < parameters.count; i++) {
        if (i == MOST_PARAMETERS || parameters.items[i].bytes > sizeof pointer)
            return;
        values[i] = parameters.items[i].bytes == 8 ? pointer : number;
    }
    memset(memory, 1, sizeof memory);
    PtxTraffic *traffic = calloc(ptx_instruction_count(program), sizeof *traffic);
    PtxOutcome outcome;
    ptx_launch(program,
               &(PtxLaunch){target_default(),
                            {2, 1, 1},
                            128,
                            0,
                            2,
                            16 << 10,
                            values,
                            &(PtxBuffer){"memory", memory, sizeof memory},
                            1,
                            .workers = 1,
                            .timeout = 0.05,
                            .traffic = traffic},
               &outcome);
    free(traffic);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = memcpy(calloc(size + 1, 1), data, size);
    FuzzedModule module = {{.limit = 64 << 20}, text, size % 4 == 0};
    Diagnostic error;
    if (arena_try(&module.arena, &error, parse, &module))
        launch(module.program);
    ptx_inline_traits(text);
    arena_free(&module.arena);
    free(text);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_text(data, size, capacity, seed);
}
