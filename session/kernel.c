#include "session/kernel.h"

#include "session/options.h"
#include "support/file.h"
#include "support/number.h"

#include <stdlib.h>
#include <sys/stat.h>

/* The arguments and results of work that may allocate. */
typedef struct {
    Kernel *kernel;
    const char *key, *value, *file;
    size_t size;
    bool is_literal, wants_plan;
    PlanSettings settings;
    const IrFunction *function;
    const Plan *plan;
} KernelRequest;

static bool attempt(void (*work)(void *), KernelRequest *request, Diagnostic *error) {
    pthread_mutex_lock(&request->kernel->lock);
    bool ok = arena_try(&request->kernel->arena, error, work, request);
    pthread_mutex_unlock(&request->kernel->lock);
    return ok;
}

static const char *keep(Kernel *kernel, const char *text) {
    return arena_text(&kernel->arena, text, strlen(text));
}

static void parse(void *context) {
    const KernelRequest *request = context;
    Kernel *kernel = request->kernel;
    kernel->file = keep(kernel, request->file);
    if (request->size > MAX_IR_BYTES)
        arena_throw(&kernel->arena, "limit", NULL, "the IR of %s is larger than %d MiB", kernel->file,
                    MAX_IR_BYTES >> 20);
    if (memchr(request->value, '\0', request->size))
        arena_throw(&kernel->arena, "invalid-ir", NULL, "%s is not Triton IR, which is UTF-8 text",
                    kernel->file);
    kernel->text = arena_text(&kernel->arena, request->value, request->size);
    kernel->module = ir_parse(&kernel->arena, kernel->text, kernel->file);
    ir_verify(kernel->module);
    kernel->original = ir_find_kernel(kernel->module, request->key);
}

bool kernel_parse(Kernel **kernel, const char *text, size_t size, const char *file, const char *name,
                  Diagnostic *error) {
    *kernel = calloc(1, sizeof **kernel);
    if (!*kernel)
        return out_of_memory(error);
    pthread_mutex_init(&(*kernel)->lock, NULL);
    return attempt(parse, &(KernelRequest){*kernel, .key = name, .value = text, .file = file, .size = size},
                   error);
}

void kernel_free(Kernel *kernel) {
    if (!kernel)
        return;
    arena_free(&kernel->arena);
    pthread_mutex_destroy(&kernel->lock);
    free(kernel);
}

static void describe(void *context) {
    const KernelRequest *request = context;
    Kernel *kernel = request->kernel;
    const char *key = request->key, *value = keep(kernel, request->value);
    int64_t number;
    if (starts_with(key, "source:"))
        PUSH(&kernel->arena, kernel->sources, (NamedText){keep(kernel, strchr(key, ':') + 1), value});
    else if (starts_with(key, "constant:"))
        PUSH(&kernel->arena, kernel->constants, (NamedText){keep(kernel, strchr(key, ':') + 1), value});
    else if (same_text(key, "num_warps") && number_read_integer(value, 16, &number) && number > 0)
        kernel->warps = (unsigned)number;
    else if (same_text(key, "resident_programs") && number_read_integer(value, 32, &number) && number > 0)
        kernel->resident_programs = (uint32_t)number;
    else if (same_text(key, "target"))
        kernel->target = target_named(value);
    else if (same_text(key, "triton"))
        kernel->triton_version = value;
    else if (same_text(key, "optimized_ir"))
        kernel->optimized_text = value;
    else if (same_text(key, "statements"))
        kernel->statements = value;
    else if (same_text(key, "is_measured"))
        kernel->is_measured = true;
    else if (same_text(key, "compiler_options"))
        kernel->compiler_options = value;
    else if (same_text(key, "triton_code") || same_text(key, "only_triton_code"))
        kernel->triton_code = value;
    else
        arena_throw(&kernel->arena, "usage", NULL, "a kernel's `%s` cannot be `%.40s`", key, value);
    kernel->has_only_ptx |= same_text(key, "only_triton_code");
}

bool kernel_describe(Kernel *kernel, const char *key, const char *value, Diagnostic *error) {
    return attempt(describe, &(KernelRequest){kernel, .key = key, .value = value}, error);
}

static void find_source(Kernel *kernel, const char *file) {
    enum { LARGEST_SOURCE = 4 << 20 };
    struct stat status;
    Contents contents;
    Diagnostic ignored; /* reports do without an excerpt */
    char *key;
    if (kernel_source(kernel, file) || !ends_with(file, ".py") || stat(file, &status) != 0 ||
        !S_ISREG(status.st_mode) || !file_read(file, LARGEST_SOURCE, &contents, &ignored))
        return;
    if (asprintf(&key, "source:%s", file) >= 0) {
        kernel_describe(kernel, key, contents.bytes, &ignored);
        free(key);
    }
    free(contents.bytes);
}

void kernel_find_sources(Kernel *kernel) {
    EACH (function, kernel->module->functions)
        if ((*function)->location)
            find_source(kernel, (*function)->location->file);
}

static void prepare(void *context) {
    KernelRequest *request = context;
    Kernel *kernel = request->kernel;
    if (kernel->has_only_ptx)
        arena_throw(
            &kernel->arena, "unsupported", NULL,
            "`%s` is not a Triton kernel but Gluon or TTGIR, which only `run`, `record` and `profile` take",
            kernel->original->name);
    const IrFunction **function = request->is_literal ? &kernel->literal : &kernel->simplified;
    if (!*function) {
        IrFunction *inlined = ir_inline(kernel->module, kernel->original);
        if (!kernel->marks)
            kernel->marks = arena_allocate(&kernel->arena, inlined->mark_count, sizeof *kernel->marks);
        kernel->mark_count = inlined->mark_count;
        if (!request->is_literal)
            ir_simplify(kernel->module, inlined);
        *function = inlined;
    }
    request->function = *function;
    EACH (plan, kernel->plans)
        if (plan_function(*plan) == *function && plan_has_settings(*plan, &request->settings))
            request->plan = *plan;
    if (request->wants_plan && !request->plan) {
        request->plan = plan_kernel(kernel->module, *function, request->settings);
        PUSH(&kernel->arena, kernel->plans, request->plan);
    }
}

const IrFunction *kernel_function(Kernel *kernel, bool is_literal, Diagnostic *error) {
    KernelRequest request = {kernel, .is_literal = is_literal};
    return attempt(prepare, &request, error) ? request.function : NULL;
}

const Plan *kernel_plan(Kernel *kernel, bool is_literal, PlanSettings settings, Diagnostic *error) {
    KernelRequest request = {kernel, .is_literal = is_literal, .wants_plan = true, .settings = settings};
    return attempt(prepare, &request, error) ? request.plan : NULL;
}

const char *kernel_source(const Kernel *kernel, const char *file) {
    EACH (source, kernel->sources)
        if (same_text(source->name, file))
            return source->text;
    return kernel->file && same_text(file, kernel->file) ? kernel->text : NULL;
}

const char *kernel_source_line(const Kernel *kernel, const Location *location, size_t *length) {
    if (location && location->line_text) {
        *length = strcspn(location->line_text, "\r\n");
        return location->line_text;
    }
    const char *text = kernel && location && location->line ? kernel_source(kernel, location->file) : NULL;
    for (uint32_t line = 1; text && line < location->line; line++) {
        text = strchr(text, '\n');
        text = text ? text + 1 : NULL;
    }
    if (!text || !*text)
        return NULL;
    *length = strcspn(text, "\r\n");
    return text;
}

const Location *kernel_users_location(const Location *location) {
    while (location && location->caller && strstr(location->file, "triton/language/"))
        location = location->caller;
    return location;
}

bool kernel_makes_pointers(const Kernel *kernel) {
    return strstr(kernel->text, IR_OPS[IR_INT_TO_PTR].name) || strstr(kernel->text, "!tt.ptr<!tt.ptr<");
}

char *kernel_as_ir(Kernel *kernel, Diagnostic *error) {
    const IrFunction *function = kernel_function(kernel, false, error);
    char *text = NULL;
    size_t size;
    FILE *out = function ? open_memstream(&text, &size) : NULL;
    if (out) {
        ir_print(out, function);
        fclose(out);
    }
    if (function && !text)
        out_of_memory(error);
    return text;
}
