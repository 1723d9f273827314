/* NVRTC, and the cache of what it made. */
#include "gpu/cuda.h"

#include <dlfcn.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum { LARGEST_CACHE_ENTRY = 256 << 20 };

typedef struct {
    int (*version)(int *major, int *minor);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char *const *headers, const char *const *header_names);
    int (*compile)(void *program, int count, const char *const *options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*image_size[2])(void *program, size_t *size); /* machine code, and PTX */
    int (*image[2])(void *program, char *image);
    int (*architecture_count)(int *count);
    int (*architectures)(int *capabilities);
    int (*destroy)(void **program);
} Nvrtc;

/* NVRTC opens its builtins by name, which finds them in pip's folders only if they are already loaded. */
static void *open_beside_builtins(const char *folder_pattern) {
    static const char *const names[] = {"libnvrtc.so.[0-9]*", "libnvrtc-builtins.so.[0-9]*"};
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s", folder_pattern);
    void *libraries[2] = {0};
    for (size_t i = 0; i == 0 || (i == 1 && libraries[0]); i++) {
        glob_t found = {0};
        text_append(pattern, sizeof pattern, "/%s", names[i]);
        if (glob(pattern, GLOB_BRACE, NULL, &found) == 0) {
            const char *newest = found.gl_pathv[found.gl_pathc - 1];
            libraries[i] = dlopen(newest, RTLD_NOW);
            snprintf(pattern, sizeof pattern, "%.*s", (int)(strrchr(newest, '/') - newest), newest);
        }
        globfree(&found);
    }
    return libraries[0];
}

/* `root` is a CUDA toolkit, a Python environment, or a folder of Python packages. */
static void *open_under(const char *root, size_t length) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%.*s/{lib64,lib,{.,lib/python3*/site-packages}/nvidia/*/lib}",
             (int)length, root);
    return length ? open_beside_builtins(pattern) : NULL;
}

/* The folder two levels above the file that holds `address`: for tilesim's Python module, its site-packages.
 */
static void *open_near(const void *address) {
    Dl_info info;
    char root[PATH_MAX];
    if (!address || !dladdr(address, &info) || !info.dli_fname || info.dli_fname[0] != '/')
        return NULL;
    snprintf(root, sizeof root, "%.*s/..", (int)(strrchr(info.dli_fname, '/') - info.dli_fname),
             info.dli_fname);
    return open_under(root, strlen(root));
}

static void *open_nvrtc(void) {
    static const char *const names[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"};
    static const char *const roots[] = {"/usr/local/cuda*", "/opt/cuda", "/usr/local"};
    void *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(names); i++)
        library = dlopen(names[i], RTLD_NOW);
    library = library ? library : open_near(names);
    for (size_t i = 0; !library && i < COUNT_OF(variables); i++) {
        const char *root = getenv(variables[i]);
        library = root && *root == '/' ? open_under(root, strlen(root)) : NULL;
    }
    for (const char *at = getenv("PATH"); !library && at; at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL) {
        const size_t length = strcspn(at, ":"), tail = strlen("/bin");
        library = *at == '/' && length > tail && starts_with(at + length - tail, "/bin")
                      ? open_under(at, length - tail)
                      : NULL;
    }
    for (size_t i = 0; !library && i < COUNT_OF(roots); i++)
        library = open_under(roots[i], strlen(roots[i]));
    return library;
}

static bool load_nvrtc(Nvrtc *n, Diagnostic *error) {
    void *library = open_nvrtc();
    const Symbol symbols[] = {{"nvrtcVersion", &n->version},
                              {"nvrtcCreateProgram", &n->create},
                              {"nvrtcCompileProgram", &n->compile},
                              {"nvrtcGetProgramLogSize", &n->log_size},
                              {"nvrtcGetProgramLog", &n->log},
                              {"nvrtcGetCUBINSize", &n->image_size[0]},
                              {"nvrtcGetPTXSize", &n->image_size[1]},
                              {"nvrtcGetPTX", &n->image[1]},
                              {"nvrtcGetNumSupportedArchs", &n->architecture_count},
                              {"nvrtcGetSupportedArchs", &n->architectures},
                              {"nvrtcGetCUBIN", &n->image[0]},
                              {"nvrtcDestroyProgram", &n->destroy}};
    const char *missing;
    if (library && gpu_find_symbols(library, symbols, COUNT_OF(symbols), &missing))
        return true;
    diagnostic_reject(error, "no-nvrtc",
                      "the GPU path compiles with NVRTC 12 or later, and libnvrtc was not found");
    diagnostic_add_detail(error, "install it with `pip install nvidia-cuda-nvrtc`, or set CUDA_HOME");
    return false;
}

static bool explain_failure(const Nvrtc *n, void *unit, const GpuProgram *program, Diagnostic *error) {
    size_t size = 0;
    n->log_size(unit, &size);
    char *log = calloc(size + 1, 1);
    if (!log)
        return out_of_memory(error);
    n->log(unit, log);
    diagnostic_reject(error, "unsupported", "NVRTC cannot compile the code for `%s`",
                      program->name + strlen("tilesim_"));
    EACH (op, program->externals) {
        const bool is_named =
            (*op)->code == IR_EXTERN ? strstr(log, ir_text(*op, "symbol")) : strstr(log, "ptxas");
        if (is_named && !error->location)
            diagnostic_set(error, SEVERITY_BAD_INPUT, "unsupported", (*op)->location,
                           "NVRTC cannot compile this `%s`", ir_name(*op));
    }
    diagnostic_add_detail(error, "%.900s", log);
    free(log);
    return false;
}

static bool run_nvrtc(const Nvrtc *n, const GpuProgram *program, const char *architecture, bool is_ptx,
                      Contents *image, Diagnostic *error) {
    const char *const options[] = {architecture, "--std=c++17", "--disable-warnings", "--generate-line-info"};
    void *unit = NULL;
    if (n->create(&unit, program->source, "kernel.cu", 0, NULL, NULL))
        return out_of_memory(error);
    bool ok = !n->compile(unit, (int)COUNT_OF(options) - !is_ptx, options) ||
              explain_failure(n, unit, program, error);
    if (ok) {
        image->bytes = n->image_size[is_ptx](unit, &image->size) ? NULL : malloc(image->size);
        ok = (image->bytes && !n->image[is_ptx](unit, image->bytes)) || out_of_memory(error);
    }
    n->destroy(&unit);
    return ok;
}

/* An entry is the image, its hash and then the source, so neither damage nor a collision of names is used. */
typedef struct {
    const char *source;
    const Contents *image;
} CacheEntry;

static bool write_entry(FILE *out, const void *context, Diagnostic *error) {
    (void)error;
    const CacheEntry *entry = context;
    const uint64_t hash = hash_bytes(0, entry->image->bytes, entry->image->size);
    fwrite(entry->image->bytes, 1, entry->image->size, out);
    fwrite(&hash, sizeof hash, 1, out);
    fputs(entry->source, out);
    return true;
}

static bool read_entry(const char *path, const char *source, Contents *image) {
    Diagnostic ignored;
    Contents entry;
    if (!file_read(path, LARGEST_CACHE_ENTRY, &entry, &ignored))
        return false;
    const size_t size = entry.size - MIN(entry.size, strlen(source) + sizeof(uint64_t));
    const uint64_t hash = hash_bytes(0, entry.bytes, size);
    if (size && memcmp(entry.bytes + size, &hash, sizeof hash) == 0 &&
        same_text(entry.bytes + size + sizeof hash, source)) {
        *image = (Contents){entry.bytes, size};
        return true;
    }
    free(entry.bytes);
    return false;
}

static bool find_cache(char *folder, size_t size) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    const bool is_chosen = cache && *cache == '/';
    snprintf(folder, size, "%s%s/tilesim/cuda",
             is_chosen ? cache
             : home    ? home
                       : "",
             is_chosen ? "" : "/.cache");
    return is_chosen || (home && *home == '/');
}

/* The newest that NVRTC knows and that is no newer than `capability`; or else that itself. */
static unsigned nearest_known(const Nvrtc *n, unsigned capability) {
    int known[64] = {0}, count = 0;
    unsigned nearest = 0;
    if (!n->architecture_count(&count) && count <= (int)COUNT_OF(known))
        n->architectures(known);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        nearest = (unsigned)known[i] <= capability ? MAX(nearest, (unsigned)known[i]) : nearest;
    return nearest ? nearest : capability;
}

static bool compile(const GpuProgram *program, unsigned wanted, bool is_ptx, Contents *image,
                    Diagnostic *error) {
    Nvrtc nvrtc;
    if (!load_nvrtc(&nvrtc, error))
        return false;
    const unsigned capability = nearest_known(&nvrtc, wanted);
    is_ptx |= capability != wanted; /* the driver compiles PTX for any later GPU */
    const char *form = is_ptx ? "compute" : "sm";
    int major = 0, minor = 0;
    nvrtc.version(&major, &minor);
    char folder[PATH_MAX - 100], path[PATH_MAX], architecture[40];
    const bool has_cache = find_cache(folder, sizeof folder);
    snprintf(path, sizeof path, "%s/%016" PRIx64 "-%s_%u-%d.%d", folder,
             hash_bytes(0, program->source, strlen(program->source)), form, capability, major, minor);
    if (has_cache && read_entry(path, program->source, image))
        return true;
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s_%u", form, capability);
    if (!run_nvrtc(&nvrtc, program, architecture, is_ptx, image, error))
        return false;
    Diagnostic ignored; /* a launch does without a cache */
    if (has_cache && file_make_folder(folder, &ignored))
        file_write(path, write_entry, &(CacheEntry){program->source, image}, &ignored);
    return true;
}

bool gpu_compile(const GpuProgram *program, unsigned capability, Contents *image, Diagnostic *error) {
    return compile(program, capability, false, image, error);
}

bool gpu_compile_to_ptx(const GpuProgram *program, unsigned capability, Contents *ptx, Diagnostic *error) {
    return compile(program, capability, true, ptx, error);
}
