/* Triton's PTX: from the case, or else from its compiler; and its parameters, as its launcher passes them. */
#include "session/model/model.h"
#include "session/model/triton_compiler.h"

#include <stdlib.h>

enum { SCRATCH_ALIGNMENT = 128, MAX_SCRATCH_BYTES = 1 << 20, HIDDEN_PARAMETERS = 2 };

typedef union {
    uint64_t bits;
    PtxTensorMap map;
    char bytes[PTX_MAP_BYTES];
} ParameterBytes;

typedef struct {
    const Launch *launch;
    const json_t *code;
    PtxParameters wanted;
    ParameterBytes *values;
    uint32_t count, descriptors;
    uint32_t first_hidden, end_hidden; /* arguments that went into a tensor map, and are no parameters */
} ParameterPacker;

static int64_t number_in(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static ParameterBytes *next_parameter(ParameterPacker *p) {
    p->count++;
    return &p->values[MIN(p->count - 1, p->wanted.count)];
}

/* Its numbers are the element strides, and then the two corners. Each has the outermost axis first. */
static void pack_im2col(PtxTensorMap *map, const Argument *numbers, uint32_t rank) {
    map->is_im2col = true;
    for (uint32_t axis = rank; axis--;)
        map->steps[axis] = (uint32_t)numbers++->lane;
    for (uint32_t axis = rank - 2; axis--;)
        map->lower[axis] = (int16_t)numbers++->lane;
    for (uint32_t axis = rank - 2; axis--;)
        map->upper[axis] = (int16_t)numbers++->lane;
}

/* A descriptor's shape and then its strides are the arguments that follow it. */
static PtxTensorMap tensor_map_of(const Argument *descriptor, uint32_t rank, const json_t *facts) {
    const json_t *box = json_object_get(facts, "block_size");
    PtxTensorMap map = {
        (uint64_t)descriptor->lane, .last_axis = rank - 1, .type = (uint32_t)number_in(facts, "elem_type"),
        .swizzle = (uint32_t)number_in(facts, "swizzle"), .fills_with_nan = descriptor->pads_with_nan};
    for (uint32_t axis = 0; axis < rank; axis++) {
        const uint32_t outer = rank - 1 - axis;
        map.shape[axis] = (uint32_t)descriptor[1 + outer].lane;
        map.box[axis] = (uint32_t)json_integer_value(json_array_get(box, json_array_size(box) - 1 - axis));
        map.steps[axis] = 1;
        if (axis)
            map.strides[axis - 1] =
                (uint64_t)descriptor[1 + rank + outer].lane * (uint64_t)number_in(facts, "elem_size");
    }
    return map;
}

/* Without tensor maps it is a pointer, its shape and strides, and one or two flags. */
static void pack_descriptor(ParameterPacker *p, uint32_t index) {
    const Argument *descriptor = &p->launch->arguments[index];
    const uint32_t rank = launch_type(p->launch, index)->rank;
    const json_t *facts = json_array_get(json_object_get(p->code, "descriptors"), p->descriptors++);
    const bool is_im2col = rank > 2 && json_is_true(json_object_get(facts, "is_im2col"));
    p->first_hidden = index + 1 + 2 * rank;
    p->end_hidden = p->first_hidden + (is_im2col ? 3 * rank - 4 : 0);
    if (!rank || rank > PTX_MAP_RANK || p->end_hidden > p->launch->argument_count) {
        p->count = p->wanted.count + 1;
    } else if (json_is_object(facts)) {
        PtxTensorMap *map = &next_parameter(p)->map;
        *map = tensor_map_of(descriptor, rank, facts);
        if (is_im2col)
            pack_im2col(map, &p->launch->arguments[p->first_hidden], rank);
    } else {
        for (uint32_t i = 0; i <= 2 * rank; i++)
            next_parameter(p)->bits = (uint64_t)descriptor[i].lane;
        next_parameter(p)->bits = descriptor->pads_with_nan;
        p->count += p->count < p->wanted.count && p->wanted.items[p->count].bytes == 1;
    }
}

static bool pack_parameters(ParameterPacker *p, const void **places, const char *scratch, Diagnostic *error) {
    const Launch *launch = p->launch;
    for (uint32_t i = 0; i < launch->argument_count; i++) {
        const IrType *type = launch_type(launch, i);
        if (type->kind == IR_DESCRIPTOR)
            pack_descriptor(p, i);
        else if (i < p->first_hidden || i >= p->end_hidden)
            next_parameter(p)->bits = type->pointee ? (uint64_t)launch->arguments[i].lane
                                                    : lane_to_bits(type->element, launch->arguments[i].lane);
    }
    next_parameter(p)->bits = (uintptr_t)scratch;
    bool fits = p->count - 1 + HIDDEN_PARAMETERS == p->wanted.count;
    for (uint32_t i = 0; i < p->wanted.count; i++) {
        places[i] = &p->values[i];
        fits &= p->wanted.items[i].bytes <= sizeof(ParameterBytes);
    }
    return fits ||
           diagnostic_reject(error, "unsupported", "the parameters of Triton's PTX are not those of `%s`",
                             launch->kernel->original->name);
}

static bool launch_code(Session *session, const Launch *launch, const json_t *facts, const ModelCode *code,
                        ModelProfile *profile, Diagnostic *error) {
    const LaunchParams params = session_params(session, launch);
    const uint64_t own_scratch = (uint64_t)number_in(facts, "scratch");
    const size_t scratch_bytes = MIN(own_scratch, (uint64_t)MAX_SCRATCH_BYTES) *
                                 MIN(launch_programs(launch), (uint64_t)INT32_MAX) *
                                 ptx_cluster_size(code->program);
    ParameterPacker packer = {launch, facts, ptx_parameters(code->program)};
    packer.values = calloc(packer.wanted.count + 1, sizeof *packer.values);
    const void **places = calloc(packer.wanted.count + 1, sizeof *places);
    char *memory = calloc(scratch_bytes + SCRATCH_ALIGNMENT, 1);
    const PtxBuffer scratch = {NULL, memory_at(round_up((uintptr_t)memory, SCRATCH_ALIGNMENT)),
                               scratch_bytes};
    const PtxLaunch run = {.grid = {launch->grid[0], launch->grid[1], launch->grid[2]},
                           .threads = ptx_threads(code->program),
                           .first_program = params.first_program,
                           .end_program = MIN(params.end_program, launch_programs(launch)),
                           .shared_bytes = (size_t)number_in(facts, "shared"),
                           .parameters = places};
    const bool has_memory = packer.values && places && memory;
    if (!has_memory)
        out_of_memory(error);
    const bool ok = has_memory && pack_parameters(&packer, places, scratch.start, error) &&
                    model_launch(session, launch, code, run, &scratch, 1, profile, error);
    free(memory);
    free(places);
    free(packer.values);
    return ok;
}

/* The compiler's answer is kept with the kernel, and so goes into its cases. */
static bool compile(Kernel *kernel, const PlanSettings *settings, bool wants_registers, Diagnostic *error) {
    json_t *request = json_pack("{so si si ss sb}", "ir", report_json_text(kernel->text), "num_warps",
                                settings->warps, "capability", settings->target->capability, "options",
                                kernel->compiler_options ? kernel->compiler_options : "{}", "wants_registers",
                                wants_registers);
    char *question = json_dumps(request, 0);
    char *answer = question && model_triton_compiler() ? model_triton_compiler()(question) : NULL;
    json_t *parsed = answer ? json_loads(answer, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    const char *failure = json_string_value(json_object_get(parsed, "error"));
    const bool ok = parsed && !failure && kernel_describe(kernel, "triton_code", answer, error);
    if (!parsed) {
        diagnostic_reject(error, "no-triton",
                          "there is no PTX of Triton's for `%s` on sm_%u, and no Triton to make it",
                          kernel->original->name, settings->target->capability);
        diagnostic_add_detail(error, "help: use the `tilesim` command of the Python package, beside Triton");
    } else if (failure) {
        diagnostic_set(error, SEVERITY_BAD_INPUT, "unsupported", kernel->original->location,
                       "Triton cannot compile `%s` for sm_%u", kernel->original->name,
                       settings->target->capability);
        diagnostic_add_detail(error, "%.900s", failure);
    }
    json_decref(parsed);
    json_decref(request);
    free(answer);
    free(question);
    return ok;
}

/* The text has a line of JSON with what the launcher knows, and then the PTX. */
static json_t *read_facts(const Kernel *kernel) {
    return kernel->triton_code ? json_loads(kernel->triton_code, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}

bool model_run_triton(Session *session, Launch *launch, ModelProfile *profile, Diagnostic *error) {
    Kernel *kernel = launch->kernel;
    const PlanSettings settings = session_settings(session, kernel);
    json_t *facts = read_facts(kernel);
    const bool is_usable = number_in(facts, "capability") == settings.target->capability &&
                           (!profile || !model_triton_compiler() || json_object_get(facts, "registers"));
    if (!is_usable && !kernel->has_only_ptx) {
        json_decref(facts);
        if (!compile(kernel, &settings, profile, error))
            return false;
        facts = read_facts(kernel);
    }
    const char *text = kernel->triton_code;
    const ModelCode *code = model_find_code(session, kernel, text);
    if (!code)
        code = model_add_code(session, kernel, text, text + strcspn(text, "\n"),
                              json_is_true(json_object_get(facts, "fuses")), NULL, NULL, error);
    if (profile && json_object_get(facts, "registers")) {
        profile->registers = number_in(facts, "registers");
        profile->spilled_bytes = number_in(facts, "spilled_bytes");
    }
    const bool ok = code && launch_code(session, launch, facts, code, profile, error);
    json_decref(facts);
    return ok;
}

bool model_vary_kernel(const Kernel *kernel, unsigned warps, const char *change, Kernel **varied,
                       Diagnostic *error) {
    json_t *options = json_loads(kernel->compiler_options ? kernel->compiler_options : "{}", 0, NULL);
    json_object_update_new(options, json_loads(change, 0, NULL));
    char *text = json_dumps(options, 0);
    const bool ok = kernel_parse(varied, kernel->text, strlen(kernel->text), kernel->file,
                                 kernel->original->name, error) &&
                    (text ? kernel_describe(*varied, "compiler_options", text, error) : out_of_memory(error));
    if (ok) {
        (*varied)->warps = warps ? warps : kernel->warps;
        (*varied)->target = kernel->target;
    }
    free(text);
    json_decref(options);
    return ok;
}

static bool has_threaded_ptx(const IrOp *op) {
    return op->code == IR_INLINE_ASM && ptx_inline_traits(ir_text(op, "asm")) & PTX_NEEDS_MODEL;
}

bool model_is_needed(Kernel *kernel) {
    EACH (function, kernel->module->functions)
        if (ir_has_op(&(*function)->body, has_threaded_ptx))
            return true;
    return kernel->has_only_ptx;
}
