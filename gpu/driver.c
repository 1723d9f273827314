/* The CUDA Driver API, as far as one launch needs it. */
#include "gpu/cuda.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

enum { NOT_READY = 600, ILLEGAL_ADDRESS = 700, MISALIGNED_ADDRESS = 716, NO_MEMORY = 2 };
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, MOST_SHARED_BYTES = 97, RESIDENT_THREADS = 39 };
enum { FUNCTION_LOCAL_BYTES = 3, FUNCTION_REGISTERS = 4, FUNCTION_SHARED_BYTES = 8 };

#define SCRATCH_AT_ONCE ((size_t)1 << 30)

typedef struct Driver {
    int (*init)(unsigned flags);
    int (*error_name)(int status, const char **name);
    int (*error_text)(int status, const char **text);
    int (*device)(int *device, int number);
    int (*device_name)(char *name, int size, int device);
    int (*device_attribute)(int *value, int attribute, int device);
    int (*retain_context)(void **context, int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*allocate)(uint64_t *address, size_t bytes);
    int (*release)(uint64_t address);
    int (*fill)(uint64_t address, unsigned char value, size_t bytes);
    int (*upload)(uint64_t to, const void *from, size_t bytes);
    int (*download)(void *to, uint64_t from, size_t bytes);
    int (*load_module)(void **module, const void *image);
    int (*unload_module)(void *module);
    int (*find_function)(void **function, void *module, const char *name);
    int (*function_attribute)(int *value, int attribute, void *function);
    int (*set_function_attribute)(void *function, int attribute, int value);
    int (*launch)(void *function, unsigned x, unsigned y, unsigned z, unsigned threads_x, unsigned threads_y,
                  unsigned threads_z, unsigned shared_bytes, void *stream, void **parameters, void **extra);
    int (*query_stream)(void *stream);

    int resident_threads; /* on one multiprocessor */
    void *context, *modules[2];
    uint64_t *allocations;
    size_t allocation_count;
} Driver;

bool gpu_find_symbols(void *library, const Symbol *symbols, size_t count, const char **missing) {
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, *missing = symbols[i].name);
        if (!address)
            return false;
        memcpy(symbols[i].place, &address, sizeof address);
    }
    return true;
}

static bool load_driver(Driver *d, Diagnostic *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return diagnostic_reject(error, "no-gpu",
                                 "there is no NVIDIA driver on this machine: libcuda.so.1 cannot be loaded");
    const Symbol symbols[] = {{"cuInit", &d->init},
                              {"cuGetErrorName", &d->error_name},
                              {"cuGetErrorString", &d->error_text},
                              {"cuDeviceGet", &d->device},
                              {"cuDeviceGetName", &d->device_name},
                              {"cuDeviceGetAttribute", &d->device_attribute},
                              {"cuDevicePrimaryCtxRetain", &d->retain_context},
                              {"cuCtxPushCurrent_v2", &d->push_context},
                              {"cuCtxPopCurrent_v2", &d->pop_context},
                              {"cuMemAlloc_v2", &d->allocate},
                              {"cuMemFree_v2", &d->release},
                              {"cuMemsetD8_v2", &d->fill},
                              {"cuMemcpyHtoD_v2", &d->upload},
                              {"cuMemcpyDtoH_v2", &d->download},
                              {"cuModuleLoadData", &d->load_module},
                              {"cuModuleUnload", &d->unload_module},
                              {"cuModuleGetFunction", &d->find_function},
                              {"cuFuncGetAttribute", &d->function_attribute},
                              {"cuFuncSetAttribute", &d->set_function_attribute},
                              {"cuLaunchKernel", &d->launch},
                              {"cuStreamQuery", &d->query_stream}};
    const char *missing;
    return gpu_find_symbols(library, symbols, COUNT_OF(symbols), &missing) ||
           diagnostic_reject(error, "no-gpu", "the NVIDIA driver is too old: it lacks %s", missing);
}

static bool succeeded(const Gpu *gpu, int status, const char *doing, Diagnostic *error) {
    if (!status)
        return true;
    const char *name = NULL, *text = NULL;
    gpu->driver->error_name(status, &name);
    gpu->driver->error_text(status, &text);
    const char *kind = !gpu->name[0] ? "no-gpu" : status == NO_MEMORY ? "out-of-memory" : "cuda";
    return diagnostic_reject(error, kind, "CUDA failed to %s: %s (%s)", doing, text ? text : "unknown error",
                             name ? name : "no name");
}

bool gpu_open(Gpu *gpu, Diagnostic *error) {
    *gpu = (Gpu){.driver = calloc(1, sizeof(Driver))};
    Driver *d = gpu->driver;
    if (!d)
        return out_of_memory(error);
    int device = 0, major = 0, minor = 0, shared = 0;
    if (!load_driver(d, error) || !succeeded(gpu, d->init(0), "find a GPU", error) ||
        !succeeded(gpu, d->device(&device, 0), "find a GPU", error) ||
        !succeeded(gpu, d->device_name(gpu->name, sizeof gpu->name, device), "find a GPU", error))
        return false;
    d->device_attribute(&major, CAPABILITY_MAJOR, device);
    d->device_attribute(&minor, CAPABILITY_MINOR, device);
    d->device_attribute(&shared, MOST_SHARED_BYTES, device);
    d->device_attribute(&d->resident_threads, RESIDENT_THREADS, device);
    gpu->capability = (unsigned)(major * 10 + minor);
    gpu->shared_limit = (size_t)shared;
    gpu->target = target_of_capability(gpu->capability);
    if (!gpu->target || !gpu->target->has_f16_mma)
        return diagnostic_reject(error, "no-gpu", "the %s is sm_%u; the GPU path needs sm_75 or later",
                                 gpu->name, gpu->capability);
    /* The context is never released: making it again would cost each launch a third of a second. */
    void *context = NULL;
    if (!succeeded(gpu, d->retain_context(&context, device), "make a context", error) ||
        !succeeded(gpu, d->push_context(context), "use its context", error))
        return false;
    d->context = context;
    return true;
}

void gpu_close(Gpu *gpu) {
    Driver *d = gpu->driver;
    if (!d)
        return;
    /* Freeing waits for the GPU. */
    for (size_t i = 0; !gpu->is_busy && i < d->allocation_count; i++)
        d->release(d->allocations[i]);
    for (size_t i = 0; !gpu->is_busy && i < COUNT_OF(d->modules) && d->modules[i]; i++)
        d->unload_module(d->modules[i]);
    if (d->context)
        d->pop_context(&d->context);
    free(d->allocations);
    free(d);
}

bool gpu_allocate(Gpu *gpu, size_t bytes, uint64_t *address, Diagnostic *error) {
    Driver *d = gpu->driver;
    uint64_t *allocations = realloc(d->allocations, (d->allocation_count + 1) * sizeof *allocations);
    if (!allocations)
        return out_of_memory(error);
    d->allocations = allocations;
    if (!succeeded(gpu, d->allocate(address, bytes), "allocate memory", error))
        return false;
    allocations[d->allocation_count++] = *address;
    return succeeded(gpu, d->fill(*address, 0, bytes), "clear memory", error);
}

bool gpu_upload(Gpu *gpu, uint64_t address, const void *bytes, size_t size, Diagnostic *error) {
    return !size || succeeded(gpu, gpu->driver->upload(address, bytes, size), "copy to the GPU", error);
}

bool gpu_download(Gpu *gpu, void *bytes, uint64_t address, size_t size, Diagnostic *error) {
    return !size || succeeded(gpu, gpu->driver->download(bytes, address, size), "copy from the GPU", error);
}

typedef struct {
    void *function;
    int registers, local_bytes;
} Loaded;

static bool load(Gpu *gpu, const GpuProgram *program, void **module, Loaded *loaded, Diagnostic *error) {
    const Driver *d = gpu->driver;
    Contents image = {0};
    const bool ok = gpu_compile(program, gpu->capability, &image, error) &&
                    succeeded(gpu, d->load_module(module, image.bytes), "load the kernel", error);
    free(image.bytes);
    if (!ok || !succeeded(gpu, d->find_function(&loaded->function, *module, program->name), "load the kernel",
                          error))
        return false;
    d->function_attribute(&loaded->registers, FUNCTION_REGISTERS, loaded->function);
    d->function_attribute(&loaded->local_bytes, FUNCTION_LOCAL_BYTES, loaded->function);
    return succeeded(
        gpu, d->set_function_attribute(loaded->function, FUNCTION_SHARED_BYTES, (int)program->shared_bytes),
        "reserve shared memory", error);
}

/* A kernel with a few registers too many to fill the GPU is compiled again, and kept if it spills no more. */
static bool load_function(Gpu *gpu, const GpuProgram *program, void **function, Diagnostic *error) {
    enum { ALL_REGISTERS = 65536, FEW = 8 };
    Driver *d = gpu->driver;
    Loaded first = {0}, second = {0};
    if (!load(gpu, program, &d->modules[0], &first, error))
        return false;
    *function = first.function;
    const int excess = first.registers - ALL_REGISTERS / d->resident_threads;
    if (excess <= 0 || excess > FEW || program->threads == 32)
        return true;
    char *source;
    if (asprintf(&source, "#define BOUNDS THREADS, %d / THREADS\n%s", d->resident_threads, program->source) <
        0)
        return out_of_memory(error);
    GpuProgram tighter = *program;
    tighter.source = source;
    const bool ok = load(gpu, &tighter, &d->modules[1], &second, error);
    free(source);
    if (ok && second.local_bytes <= first.local_bytes)
        *function = second.function;
    return ok;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bool wait_for_kernel(Gpu *gpu, const GpuRun *run, Diagnostic *error) {
    const double start = seconds_now();
    int status;
    while ((status = gpu->driver->query_stream(NULL)) == NOT_READY) {
        const double waited = seconds_now() - start;
        const bool is_late = run->timeout > 0 && waited > run->timeout;
        gpu->is_busy = is_late || (run->should_stop && run->should_stop(run->context));
        if (is_late)
            diagnostic_set(error, SEVERITY_FAULT, "timeout", NULL,
                           "the kernel was still running on the GPU after %g s", run->timeout);
        else if (gpu->is_busy)
            diagnostic_set(error, SEVERITY_INTERRUPTED, "interrupted", NULL, "the kernel was interrupted");
        if (gpu->is_busy)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = (long)(MIN(waited / 8, 0.01) * 1e9)}, NULL);
    }
    if (succeeded(gpu, status, "run the kernel", error))
        return true;
    if (status == ILLEGAL_ADDRESS || status == MISALIGNED_ADDRESS) {
        error->severity = SEVERITY_FAULT;
        diagnostic_add_detail(error, "`tilesim check` names the access");
    }
    return false;
}

static bool launch_parts(Gpu *gpu, const GpuProgram *program, const GpuRun *run, void *function,
                         void **parameters, Diagnostic *error) {
    GpuLaunch *launch = parameters[run->argument_count];
    const uint64_t most =
        program->scratch_bytes ? MAX(SCRATCH_AT_ONCE / program->scratch_bytes, 1U) : INT32_MAX;
    const uint64_t part =
        MIN(run->end_program - run->first_program, program->runs_in_parts ? most : UINT64_MAX);
    if (program->scratch_bytes && !gpu_allocate(gpu, part * program->scratch_bytes, &launch->scratch, error))
        return false;
    for (; launch->first_program < run->end_program; launch->first_program += part) {
        const uint32_t flat[] = {(uint32_t)MIN(part, run->end_program - launch->first_program), 1, 1};
        const uint32_t *grid = program->runs_in_parts ? flat : run->grid;
        const int status = gpu->driver->launch(function, grid[0], grid[1], grid[2], program->threads, 1, 1,
                                               (unsigned)program->shared_bytes, NULL, parameters, NULL);
        if (!succeeded(gpu, status, "launch the kernel", error) || !wait_for_kernel(gpu, run, error))
            return false;
    }
    return true;
}

bool gpu_run(Gpu *gpu, const GpuProgram *program, const GpuRun *run, Diagnostic *error) {
    GpuLaunch launch = {
        run->first_program, 0, run->log, {run->grid[0], run->grid[1], run->grid[2]}, run->log_capacity};
    void *function = NULL, **parameters = calloc(run->argument_count + 1, sizeof *parameters);
    if (!parameters)
        return out_of_memory(error);
    for (uint32_t i = 0; i < run->argument_count; i++)
        parameters[i] = &run->arguments[i];
    parameters[run->argument_count] = &launch;
    const bool ok = load_function(gpu, program, &function, error) &&
                    (run->first_program >= run->end_program ||
                     launch_parts(gpu, program, run, function, parameters, error));
    free(parameters);
    return ok;
}
