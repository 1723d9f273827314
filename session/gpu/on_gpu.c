#include "session/gpu/on_gpu.h"

#include "session/gpu/log.h"
#include "session/tensor.h"

#include <stdlib.h>

enum { ALIGNMENT = 256, MOST_ZEROS = 4, MARGIN = 4096 };

/* Buffers that overlap lie in one stretch, which has the same alignment on the GPU as here. */
typedef struct {
    char *start;
    size_t bytes;
    uint64_t address;
} Stretch;

typedef struct {
    const Session *session;
    Kernel *kernel;
    const IrFunction *function;
    const Launch *launch; /* or NULL */
    Arena *arena;
    const Target *target;
    size_t shared_limit;
    bool runs_in_parts;
    LIST(Stretch) stretches;
    uint64_t *arguments;
    GpuProgram program;
} CodeRequest;

static int compare_starts(const void *a, const void *b) {
    const uintptr_t left = (uintptr_t)((const Stretch *)a)->start,
                    right = (uintptr_t)((const Stretch *)b)->start;
    return (left > right) - (left < right);
}

static void find_stretches(CodeRequest *r) {
    const uint32_t count = r->launch->buffer_count;
    Stretch *sorted = NEW_ARRAY(r->arena, Stretch, count + 1);
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = (Stretch){r->launch->buffers[i].start, r->launch->buffers[i].bytes};
    qsort(sorted, count, sizeof *sorted, compare_starts);
    for (uint32_t i = 0; i < count; i++) {
        Stretch *last = r->stretches.count ? &LAST(r->stretches) : NULL;
        const size_t offset = last ? (uintptr_t)sorted[i].start - (uintptr_t)last->start : 0;
        if (last && (offset < last->bytes || !offset))
            last->bytes = MAX(last->bytes, offset + sorted[i].bytes);
        else
            PUSH(r->arena, r->stretches, sorted[i]);
    }
}

/* The last one that starts at or before `address`, on the GPU or here. There is at least one. */
static const Stretch *stretch_at(const CodeRequest *r, uint64_t address, bool is_on_gpu) {
    uint32_t low = 0, high = r->stretches.count;
    while (high - low > 1) {
        const Stretch *middle = &r->stretches.items[(low + high) / 2];
        *((is_on_gpu ? middle->address : (uintptr_t)middle->start) <= address ? &low : &high) =
            (low + high) / 2;
    }
    return &r->stretches.items[low];
}

static const Stretch *stretch_of_buffer(const CodeRequest *r, uint32_t buffer) {
    return stretch_at(r, (uintptr_t)r->launch->buffers[buffer].start, false);
}

/* The same place on the other side, if `number` is an address within a buffer or just past it. */
static uint64_t translated(const CodeRequest *r, uint64_t number, bool is_on_gpu) {
    if (!r->stretches.count)
        return number;
    const Stretch *stretch = stretch_at(r, number, is_on_gpu);
    const uint64_t here = (uintptr_t)stretch->start, offset = number - (is_on_gpu ? stretch->address : here);
    return stretch->bytes && offset <= stretch->bytes ? (is_on_gpu ? here : stretch->address) + offset
                                                      : number;
}

static GpuArgument describe_argument(const CodeRequest *r, uint32_t index) {
    const IrType *type = kernel_parameters(r->kernel).items[index]->type;
    if (!r->launch)
        return (GpuArgument){.zeros = is_tensor_type(type) ? MOST_ZEROS : 0, .buffer = index};
    const Argument *argument = &r->launch->arguments[index];
    GpuArgument info = {.zeros = (uint8_t)log2_of((uint64_t)argument->lane | 1U << MOST_ZEROS),
                        .pads_with_nan = argument->pads_with_nan};
    if (is_tensor_type(type)) {
        info.buffer = (uint32_t)(stretch_of_buffer(r, argument->buffer) - r->stretches.items);
    } else {
        info.is_one = argument->lane == 1;
        info.is_nonnegative = argument->lane >= 0;
    }
    return info;
}

static void generate(void *context) {
    CodeRequest *r = context;
    const uint32_t count = kernel_parameters(r->kernel).count;
    if (r->launch)
        find_stretches(r);
    r->arguments = NEW_ARRAY(r->arena, uint64_t, count + 1);
    GpuArgument *arguments = NEW_ARRAY(r->arena, GpuArgument, count + 1);
    for (uint32_t i = 0; i < count; i++)
        arguments[i] = describe_argument(r, i);
    const PlanSettings settings = session_settings(r->session, r->kernel);
    const GpuTarget target = {.gpu = r->target,
                              .warps = settings.warps,
                              .shared_limit = r->shared_limit,
                              .allows_tf32 = plan_allows_tf32(&settings),
                              .is_plain = settings.disabled == FAST_ALL,
                              .runs_in_parts = r->runs_in_parts,
                              .arguments = arguments};
    r->program = gpu_generate(r->arena, r->kernel->module, r->function, target);
}

static bool try_to_generate(CodeRequest *r, Diagnostic *error) {
    r->function = kernel_function(r->kernel, false, error);
    if (!r->function)
        return false;
    pthread_mutex_lock(&r->kernel->lock); /* planning on another thread would add values to the module */
    const bool ok = arena_try(r->arena, error, generate, r);
    pthread_mutex_unlock(&r->kernel->lock);
    return ok;
}

bool device_generate(const Session *session, Kernel *kernel, const Launch *launch, const Target *target,
                     Arena *arena, GpuProgram *program, Diagnostic *error) {
    CodeRequest request = {session, kernel, .launch = launch, arena, target, target_shared_bytes(target)};
    const ProgramRange range = session->options.programs;
    request.runs_in_parts = launch && (range.first || range.has_end) && session_selects(session, kernel);
    const bool ok = try_to_generate(&request, error);
    *program = request.program;
    return ok;
}

char *kernel_as_cuda(const Session *session, Kernel *kernel, Diagnostic *error) {
    Arena arena = {0};
    GpuProgram program;
    char *text = NULL;
    if (device_generate(session, kernel, NULL, session_settings(session, kernel).target, &arena, &program,
                        error)) {
        text = strdup(program.source);
        if (!text)
            out_of_memory(error);
    }
    arena_free(&arena);
    return text;
}

/* One allocation holds them in order, with margins, so that a small overrun spoils no other buffer. */
static bool place_stretches(CodeRequest *r, Gpu *gpu, Diagnostic *error) {
    uint64_t size = MARGIN, base;
    EACH (stretch, r->stretches) {
        stretch->address = size + (uintptr_t)stretch->start % ALIGNMENT;
        size = round_up(stretch->address + stretch->bytes + MARGIN, ALIGNMENT);
    }
    if (!gpu_allocate(gpu, size, &base, error))
        return false;
    EACH (stretch, r->stretches)
        stretch->address += base;
    return true;
}

static bool may_hold_addresses(const CodeRequest *r, uint32_t buffer) {
    const Element element = r->launch->buffer_info[buffer].element;
    return (element == ELEMENT_I64 || element == ELEMENT_POINTER) &&
           (kernel_makes_pointers(r->kernel) || strstr(r->kernel->text, IR_OPS[IR_PTR_TO_INT].name));
}

static void translate_table(const CodeRequest *r, char *table, size_t bytes, bool is_on_gpu) {
    for (char *entry = table; entry + sizeof(uint64_t) <= table + bytes; entry += sizeof(uint64_t))
        tensor_store(entry, ELEMENT_I64,
                     (int64_t)translated(r, (uint64_t)tensor_load(entry, ELEMENT_I64), is_on_gpu));
}

static uint64_t address_of(const CodeRequest *r, uint32_t buffer, uint64_t here) {
    const Stretch *stretch = stretch_of_buffer(r, buffer);
    return stretch->address + (here - (uintptr_t)stretch->start);
}

static bool upload_buffer(const CodeRequest *r, Gpu *gpu, uint32_t index, Diagnostic *error) {
    const Buffer *buffer = &r->launch->buffers[index];
    const uint64_t address = address_of(r, index, (uintptr_t)buffer->start);
    if (!buffer->bytes || !may_hold_addresses(r, index))
        return gpu_upload(gpu, address, buffer->start, buffer->bytes, error);
    char *table = malloc(buffer->bytes);
    if (!table)
        return out_of_memory(error);
    translate_table(r, memcpy(table, buffer->start, buffer->bytes), buffer->bytes, false);
    const bool ok = gpu_upload(gpu, address, table, buffer->bytes, error);
    free(table);
    return ok;
}

static bool download_buffer(const CodeRequest *r, Gpu *gpu, uint32_t index, Diagnostic *error) {
    const Buffer *buffer = &r->launch->buffers[index];
    if (buffer->is_read_only)
        return true;
    if (!gpu_download(gpu, buffer->start, address_of(r, index, (uintptr_t)buffer->start), buffer->bytes,
                      error))
        return false;
    if (may_hold_addresses(r, index))
        translate_table(r, buffer->start, buffer->bytes, true);
    return true;
}

static bool copy_buffers(const CodeRequest *r, Gpu *gpu,
                         bool (*copy)(const CodeRequest *, Gpu *, uint32_t, Diagnostic *),
                         Diagnostic *error) {
    for (uint32_t i = 0; i < r->launch->buffer_count; i++)
        if (!copy(r, gpu, i, error))
            return false;
    return true;
}

static uint64_t argument_bits(const CodeRequest *r, uint32_t index) {
    const IrType *type = launch_type(r->launch, index);
    const Argument *argument = &r->launch->arguments[index];
    if (is_tensor_type(type))
        return address_of(r, argument->buffer, (uint64_t)argument->lane);
    const uint64_t bits = lane_to_bits(type->element, argument->lane);
    return type->element == ELEMENT_I64 && kernel_makes_pointers(r->kernel) ? translated(r, bits, false)
                                                                            : bits;
}

static bool run_request(CodeRequest *r, Gpu *gpu, const LaunchParams *params, Diagnostic *error) {
    const Launch *launch = r->launch;
    GpuRun run = {.argument_count = launch->argument_count,
                  .grid = {launch->grid[0], launch->grid[1], launch->grid[2]},
                  .first_program = params->first_program,
                  .end_program = MIN(params->end_program, launch_programs(launch)),
                  .timeout = params->timeout,
                  .should_stop = params->should_stop,
                  .context = params->context};
    r->runs_in_parts = run.first_program || run.end_program < launch_programs(launch);
    if (!try_to_generate(r, error) || !place_stretches(r, gpu, error))
        return false;
    run.arguments = r->arguments;
    for (uint32_t i = 0; i < launch->argument_count; i++)
        run.arguments[i] = argument_bits(r, i);
    return copy_buffers(r, gpu, upload_buffer, error) && device_open_log(gpu, &r->program, &run, error) &&
           gpu_run(gpu, &r->program, &run, error) && copy_buffers(r, gpu, download_buffer, error) &&
           device_read_log(r->session, gpu, &r->program, &run, error);
}

bool device_run(Session *session, Launch *launch, Diagnostic *error) {
    Gpu gpu;
    Arena arena = {0};
    const LaunchParams params = session_params(session, launch);
    bool ok = gpu_open(&gpu, error);
    if (ok)
        ok = run_request(
            &(CodeRequest){session, launch->kernel, .launch = launch, &arena, gpu.target, gpu.shared_limit},
            &gpu, &params, error);
    gpu_close(&gpu);
    arena_free(&arena);
    return ok;
}

bool device_find_name(char *name, size_t size) {
    Gpu gpu;
    Diagnostic error;
    const bool ok = gpu_open(&gpu, &error);
    snprintf(name, size, "%s", ok ? gpu.name : error.message);
    gpu_close(&gpu);
    return ok;
}
