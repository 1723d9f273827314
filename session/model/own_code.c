/* Our generated CUDA, as NVRTC compiles it. */
#include "session/gpu/log.h"
#include "session/gpu/on_gpu.h"
#include "session/model/model.h"

#include <stdlib.h>

enum { ALIGNMENT = 256 };
#define SCRATCH_AT_ONCE ((size_t)256 << 20)

/* NVRTC knows the lines of the CUDA, and the generator which op each came from. */
static void locate(const void *context, PtxLocations locations) {
    const GpuProgram *program = context;
    for (uint32_t i = locations.count; i--;) { /* a caller comes first, and must change last */
        const Location *outermost = locations.items[i], *source = program->location;
        while (outermost->caller)
            outermost = outermost->caller;
        EACH (place, program->places)
            source = place->line <= outermost->line ? place->location : source;
        *locations.items[i] = source ? *source : (Location){program->name};
    }
}

static const ModelCode *find_code(const Session *session, Kernel *kernel, const GpuProgram *program,
                                  Diagnostic *error) {
    const Target *target = session_settings(session, kernel).target;
    char *key;
    if (asprintf(&key, "sm_%u %s", target->capability, program->source) < 0) {
        out_of_memory(error);
        return NULL;
    }
    const ModelCode *code = model_find_code(session, kernel, key);
    Contents ptx = {0};
    if (!code && gpu_compile_to_ptx(program, target->capability, &ptx, error))
        code = model_add_code(session, kernel, key, ptx.bytes, true, locate, program, error);
    free(ptx.bytes);
    free(key);
    return code;
}

typedef struct {
    Session *session;
    Launch *launch;
    GpuProgram program;
    const ModelCode *code;
    GpuRun run;
    GpuLaunch shared; /* the last parameter */
    uint64_t part;    /* how many programs to launch at once */
    PtxBuffer scratch, log;
} OwnLaunch;

static bool launch_parts(OwnLaunch *own, uint64_t *arguments, const void **parameters, Diagnostic *error) {
    const Launch *launch = own->launch;
    const GpuRun *run = &own->run;
    GpuLaunch *shared = &own->shared;
    *shared = (GpuLaunch){run->first_program,
                          (uintptr_t)own->scratch.start,
                          run->log,
                          {run->grid[0], run->grid[1], run->grid[2]},
                          run->log_capacity};
    for (uint32_t i = 0; i < launch->argument_count; i++) {
        const IrType *type = launch_type(launch, i);
        arguments[i] = is_tensor_type(type) ? (uint64_t)launch->arguments[i].lane
                                            : lane_to_bits(type->element, launch->arguments[i].lane);
        parameters[i] = &arguments[i];
    }
    parameters[launch->argument_count] = shared;
    for (; shared->first_program < run->end_program; shared->first_program += own->part) {
        PtxLaunch part = {.threads = own->program.threads,
                          .end_program = MIN(own->part, run->end_program - shared->first_program),
                          .shared_bytes = own->program.shared_bytes,
                          .parameters = parameters};
        const uint32_t flat[] = {(uint32_t)part.end_program, 1, 1};
        memcpy(part.grid, own->program.runs_in_parts ? flat : run->grid, sizeof part.grid);
        if (!model_launch(own->session, launch, own->code, part, (PtxBuffer[]){own->scratch, own->log}, 2,
                          NULL, error)) {
            if (own->program.runs_in_parts)
                grid_program(run->grid, shared->first_program + error->program[0], error->program);
            return false;
        }
    }
    return true;
}

static bool run_own(OwnLaunch *own, Diagnostic *error) {
    const GpuProgram *program = &own->program;
    const uint64_t most =
        program->scratch_bytes ? MAX(SCRATCH_AT_ONCE / program->scratch_bytes, 1U) : INT32_MAX;
    own->part =
        MIN(own->run.end_program - own->run.first_program, program->runs_in_parts ? most : UINT64_MAX);
    own->scratch.bytes = own->part * program->scratch_bytes;
    own->scratch.start = aligned_alloc(ALIGNMENT, round_up(own->scratch.bytes + 1, ALIGNMENT));
    own->log.bytes = device_size_log(program, &own->run);
    own->log.start = calloc(own->log.bytes + 1, 1);
    own->run.log = own->log.bytes ? (uintptr_t)own->log.start : 0;
    uint64_t *arguments = calloc(own->launch->argument_count + 1, sizeof *arguments);
    const void **parameters = calloc(own->launch->argument_count + 1, sizeof *parameters);
    const bool has_memory = own->scratch.start && own->log.start && arguments && parameters;
    if (!has_memory)
        out_of_memory(error);
    const bool ok = has_memory && launch_parts(own, arguments, parameters, error) &&
                    device_read_log(own->session, NULL, program, &own->run, error);
    free(parameters);
    free(arguments);
    free(own->log.start);
    free(own->scratch.start);
    return ok;
}

bool model_run_own(Session *session, Launch *launch, Diagnostic *error) {
    const Target *target = session_settings(session, launch->kernel).target;
    const LaunchParams params = session_params(session, launch);
    OwnLaunch own = {session, launch,
                     .run = {.grid = {launch->grid[0], launch->grid[1], launch->grid[2]},
                             .first_program = params.first_program,
                             .end_program = MIN(params.end_program, launch_programs(launch))}};
    if (!target->has_f16_mma)
        return diagnostic_reject(error, "usage", "the target is sm_%u; the GPU path needs sm_75 or later",
                                 target->capability);
    if (own.run.first_program >= own.run.end_program)
        return true;
    Arena arena = {0};
    bool ok = device_generate(session, launch->kernel, launch, target, &arena, &own.program, error);
    own.code = ok ? find_code(session, launch->kernel, &own.program, error) : NULL;
    ok = own.code && run_own(&own, error);
    arena_free(&arena);
    return ok;
}
