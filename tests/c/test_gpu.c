/* The generated CUDA, as far as it can be tested with no GPU. */
#include "gpu/cuda.h"
#include "include/tilesim.h"
#include "session/gpu/on_gpu.h"
#include "tests/c/harness.h"

#include <ftw.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

static char cache[] = "/tmp/tilesim-cache-XXXXXX";

static void make_cache(void) { setenv("XDG_CACHE_HOME", mkdtemp(cache), 1); }

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_cache(void) { nftw(cache, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

typedef struct {
    Launch *launch;
    Arena arena;
    GpuProgram program;
} Generated;

static void generate(Generated *g, const char *path, unsigned capability, const char *const *options) {
    *g = (Generated){open_launch(open_session(options), path)};
    Diagnostic error;
    ck_assert_msg(device_generate(g->launch->session, g->launch->kernel, g->launch,
                                  target_of_capability(capability), &g->arena, &g->program, &error),
                  "%s: %s", path, error.message);
}

static void release(Generated *g) {
    Session *session = g->launch->session;
    arena_free(&g->arena);
    tilesim_launch_free(g->launch);
    tilesim_session_free(session);
}

/* Without NVRTC there is no image, unless CI has promised one. */
static Contents compile(const Generated *g, unsigned capability) {
    Contents image = {0};
    Diagnostic error;
    if (gpu_compile(&g->program, capability, &image, &error))
        ck_assert_mem_eq(image.bytes, "\177ELF", 4);
    else if (same_text(error.kind, "no-nvrtc") && !getenv("CI"))
        printf("skipped: %s\n", error.message);
    else
        ck_abort_msg("%s for sm_%u: %s\n%s", g->program.name, capability, error.message, error.detail);
    return image;
}

START_TEST(every_case_compiles) {
    static const unsigned capabilities[] = {75, 90};
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        Generated g;
        generate(&g, recorded_case(_i)->path, capabilities[i], NULL);
        ck_assert_uint_le(g.program.shared_bytes, target_shared_bytes(target_of_capability(capabilities[i])));
        free(compile(&g, capabilities[i]).bytes);
        release(&g);
    }
}
END_TEST

static bool kernel_has(const char *name, unsigned capability, const char *const *options, const char *text) {
    char path[128];
    snprintf(path, sizeof path, "tests/cases/%s.safetensors", name);
    Generated g;
    generate(&g, path, capability, options);
    const bool has = strstr(strstr(g.program.source, "__global__"), text);
    release(&g);
    return has;
}

START_TEST(dots_use_the_tensor_cores_that_there_are) {
    ck_assert(kernel_has("matmul_f16_leaky", 75, NULL, "multiply<f16"));
    ck_assert(kernel_has("matmul_bf16", 90, NULL, "multiply<bf16"));
    ck_assert(kernel_has("matmul_tf32", 90, NULL, "multiply<f32"));
    ck_assert(!kernel_has("matmul_bf16", 75, NULL, "multiply<"));
    ck_assert(!kernel_has("matmul_f32", 90, NULL, "multiply<"));
    ck_assert(!kernel_has("matmul_tf32", 90, (const char *[]){"numerics", "ieee", NULL}, "multiply<"));
}
END_TEST

START_TEST(fast_paths_need_proof_and_can_be_turned_off) {
    const char *const plain[] = {"disable", "all", NULL};
    ck_assert(kernel_has("layer_norm", 90, NULL, "load<4>"));
    ck_assert(!kernel_has("softmax", 90, NULL, "load<")); /* its rows are 781 long */
    ck_assert(!kernel_has("layer_norm", 90, plain, "load<"));
    ck_assert(kernel_has("attention", 90, NULL, "fetch<"));
    ck_assert(!kernel_has("attention", 75, NULL, "fetch<"));
    ck_assert(!kernel_has("attention", 90, plain, "fetch<"));
    ck_assert(!kernel_has("attention", 90, plain, "multiply<"));
}
END_TEST

static ino_t identity_of(const char *path) {
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_ino;
}

static void expect_image(const Generated *g, unsigned capability, Contents expected) {
    const Contents image = compile(g, capability);
    ck_assert_uint_eq(image.size, expected.size);
    ck_assert_mem_eq(image.bytes, expected.bytes, image.size);
    free(image.bytes);
}

START_TEST(the_cache_is_used_unless_it_is_damaged) {
    Generated g;
    generate(&g, "tests/cases/add.safetensors", 80, NULL);
    const Contents first = compile(&g, 80);
    char pattern[100];
    snprintf(pattern, sizeof pattern, "%s/tilesim/cuda/*-sm_80-*", cache);
    glob_t found;
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), first.bytes ? 0 : GLOB_NOMATCH);
    if (first.bytes) {
        const char *path = found.gl_pathv[0];
        const ino_t written = identity_of(path);
        expect_image(&g, 80, first);
        ck_assert_uint_eq(identity_of(path), written);
        FILE *entry = fopen(path, "r+");
        fputs("damage", entry);
        fclose(entry);
        expect_image(&g, 80, first);
    }
    globfree(&found);
    free(first.bytes);
    release(&g);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_unchecked_fixture(tests, make_cache, remove_cache);
    tcase_add_loop_test(tests, every_case_compiles, 0, recorded_case_count());
    tcase_add_test(tests, dots_use_the_tensor_cores_that_there_are);
    tcase_add_test(tests, fast_paths_need_proof_and_can_be_turned_off);
    tcase_add_test(tests, the_cache_is_used_unless_it_is_damaged);
}
