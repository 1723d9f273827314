/* NVRTC and the CUDA driver. Both are loaded when they are first needed, and stay loaded. */
#pragma once

#include "gpu/gpu.h"
#include "support/file.h"

/* Machine code for `capability`, or PTX if NVRTC is older than that GPU; from the user's cache if it is
 * there. The caller frees `image->bytes`. The error is of kind "no-nvrtc" if that is the cause. */
bool gpu_compile(const GpuProgram *program, unsigned capability, Contents *image, Diagnostic *error);
/* Likewise PTX, with the lines of the source. */
bool gpu_compile_to_ptx(const GpuProgram *program, unsigned capability, Contents *ptx, Diagnostic *error);

/* The first GPU, whose primary context is current on this thread until it is closed. */
typedef struct {
    struct Driver *driver;
    char name[100];
    unsigned capability;
    const Target *target; /* the newest that is no newer */
    size_t shared_limit;
    bool is_busy; /* with a kernel that was given up on */
} Gpu;

/* Even a GPU that fails to open must be closed. The error is of kind "no-gpu" if there is none. */
bool gpu_open(Gpu *gpu, Diagnostic *error);
/* Frees all that was allocated. */
void gpu_close(Gpu *gpu);
/* Zeroed memory. */
bool gpu_allocate(Gpu *gpu, size_t bytes, uint64_t *address, Diagnostic *error);
bool gpu_upload(Gpu *gpu, uint64_t address, const void *bytes, size_t size, Diagnostic *error);
bool gpu_download(Gpu *gpu, void *bytes, uint64_t address, size_t size, Diagnostic *error);

typedef struct {
    uint64_t *arguments; /* the bits of each */
    uint32_t argument_count, grid[3];
    uint64_t first_program, end_program;
    uint64_t log;
    uint32_t log_capacity;
    double timeout; /* seconds; 0 for none */
    bool (*should_stop)(void *context);
    void *context;
} GpuRun;

/* Compiles and launches the program, and waits for it. */
bool gpu_run(Gpu *gpu, const GpuProgram *program, const GpuRun *run, Diagnostic *error);

/* A symbol, and where to put its address. */
typedef struct {
    const char *name;
    void *place;
} Symbol;

bool gpu_find_symbols(void *library, const Symbol *symbols, size_t count, const char **missing);
