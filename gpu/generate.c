/* The kernel as a whole. */
#include "gpu/generator.h"
#include "support/file.h"

/* The text of the files in device/. */
extern const char GPU_NUMBERS[], GPU_BLOCK[], GPU_TENSOR_CORES[];

enum { MOST_THREAD_BITS = 10, MOST_PASSES = 5 };

static void mark_line(Generator *g, const Location *location) {
    PUSH(g->arena, g->program.places, (GpuPlace){g->body_lines, location});
    while (location && location->caller)
        location = location->caller;
    if (location && location->line && location->line != g->line)
        gen_line(g, "// line %u", g->line = location->line);
}

static void generate_barrier(Generator *g) {
    if (!g->is_per_thread)
        gen_barrier(g);
}

static void generate_nothing(Generator *g) { (void)g; }

static void (*const GENERATORS[IR_OPCODE_COUNT])(Generator *) = {
    [IR_CONSTANT] = generate_constant,
    [IR_POISON] = generate_constant,
    [IR_MAKE_RANGE] = generate_constant,
    [IR_PROGRAM_ID] = generate_constant,
    [IR_NUM_PROGRAMS] = generate_constant,
    [IR_INLINE_ASM] = generate_inline_asm,
    [IR_MAP] = generate_map,
    [IR_SPLAT] = generate_move,
    [IR_UNSPLAT] = generate_move,
    [IR_EXPAND_DIMS] = generate_move,
    [IR_BROADCAST] = generate_move,
    [IR_RESHAPE] = generate_move,
    [IR_TRANS] = generate_move,
    [IR_CAT] = generate_move,
    [IR_JOIN] = generate_move,
    [IR_SPLIT] = generate_move,
    [IR_GATHER] = generate_gather,
    [IR_DOT] = generate_dot,
    [IR_DOT_SCALED] = generate_scaled_dot,
    [IR_HISTOGRAM] = generate_histogram,
    [IR_REDUCE] = generate_reduce,
    [IR_SCAN] = generate_scan,
    [IR_LOAD] = generate_load,
    [IR_STORE] = generate_store,
    [IR_ATOMIC_RMW] = generate_atomic,
    [IR_ATOMIC_CAS] = generate_atomic,
    [IR_MAKE_BLOCK_PTR] = generate_window,
    [IR_ADVANCE] = generate_window,
    [IR_MAKE_DESCRIPTOR] = generate_window,
    [IR_DESCRIPTOR_LOAD] = generate_load,
    [IR_DESCRIPTOR_STORE] = generate_store,
    [IR_DESCRIPTOR_REDUCE] = generate_atomic,
    [IR_DESCRIPTOR_GATHER] = generate_load,
    [IR_DESCRIPTOR_SCATTER] = generate_store,
    [IR_BARRIER] = generate_barrier,
    [IR_TTG_BARRIER] = generate_barrier,
    [IR_ASSUME] = generate_nothing,
    [IR_ASSERT] = generate_assert,
    [IR_PRINT] = generate_print,
    [IR_FOR] = generate_control,
    [IR_WHILE] = generate_control,
    [IR_IF] = generate_control,
    [IR_EXECUTE_REGION] = generate_control,
};

bool gpu_knows_op(IrOpcode code) { return GENERATORS[code] || gen_has_pattern(code); }

void generate_op(Generator *g, const IrOp *op) {
    void (*const generate)(Generator *) =
        ir_family(op) == IR_ELEMENTWISE ? generate_elementwise : GENERATORS[op->code];
    g->op = op;
    if (!gpu_knows_op(op->code))
        gen_throw_unsupported(g, "it has no code for it");
    EACH (result, op->results)
        if (g->is_per_thread && all_bits((*result)->type))
            gen_throw_unsupported(g, "a combining function cannot make blocks");
    if (op->code != IR_CONSTANT && (generate != generate_move || op->operands.count > 1))
        mark_line(g, op->location);
    generate(g);
}

static void each_op(Generator *g, const IrRegion *region, void (*visit)(Generator *, const IrOp *)) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            visit(g, *op);
            EACH (inner, (*op)->regions)
                each_op(g, *inner, visit);
        }
    }
}

static void measure_blocks(Generator *g, const IrOp *op) {
    g->dot_count += op->code == IR_DOT || op->code == IR_DOT_SCALED;
    EACH (result, op->results)
        g->largest_bits = MAX(g->largest_bits, count_bits(all_bits((*result)->type)));
}

/* The kernel's own number of warps, unless each thread would have too many elements or too few. */
static unsigned choose_thread_bits(const Generator *g) {
    enum { FEWEST_REGISTER_BITS = 2, MOST_REGISTER_BITS = 7, TWO_WARPS = LANE_BITS + 1 };
    int bits = LANE_BITS + 31 - __builtin_clz(g->target.warps | 1);
    if (!g->dot_count)
        bits = MIN(bits, MAX((int)g->largest_bits - FEWEST_REGISTER_BITS, TWO_WARPS));
    return (unsigned)MIN(MAX(bits, (int)g->largest_bits - MOST_REGISTER_BITS), MOST_THREAD_BITS);
}

/* One width for the whole kernel, so that blocks of different types have the same layout. */
static void widen_vectors(Generator *g, const IrOp *op) {
    if (ir_has_trait(op, IR_READS | IR_WRITES) && !g->target.is_plain)
        g->vector_bits = MAX(g->vector_bits, axis_info_of_access(&g->analysis, op).zeros);
}

static void check_descriptors(Arena *arena, IrValueList parameters) {
    for (uint32_t i = 0; i < parameters.count; i++) {
        const IrValue *value = parameters.items[i];
        const uint32_t count = value->type->kind == IR_DESCRIPTOR ? 2 * value->type->rank : 0;
        for (uint32_t next = i + 1; next <= i + count; next++)
            if (next >= parameters.count || parameters.items[next]->type->rank ||
                !element_is_integer(parameters.items[next]->type->element))
                arena_throw(
                    arena, "invalid-ir", value->location,
                    "a descriptor argument must be followed by its shape and strides, %u integers in all",
                    count);
        if (value->type->rank && !count)
            arena_throw(arena, "unsupported", value->location, "a kernel cannot take `%s` as an argument",
                        value->type->name);
    }
}

/* Returns their declarations. */
static const char *define_parameters(Generator *g, IrValueList parameters) {
    const char *list = "";
    EACH (parameter, parameters) {
        const IrType *type = (*parameter)->type;
        const Value value = scalar(type->kind == IR_BLOCK ? type->element : ELEMENT_POINTER,
                                   gen_new_name(g, (*parameter)->variable));
        define(g, *parameter, value);
        list = FORMAT(g, "%s%s %s, ", list, gen_type_name(value.element), value.name);
    }
    for (uint32_t i = 0; i < parameters.count; i++)
        if (parameters.items[i]->type->kind == IR_DESCRIPTOR)
            gen_define_window(g, parameters.items[i], parameters.items + i,
                              1 + 2 * parameters.items[i]->type->rank, g->target.arguments[i].pads_with_nan);
    return list;
}

static void assemble(Generator *g, const IrFunction *kernel, const char *parameters) {
    GpuProgram *program = &g->program;
    program->name = FORMAT(g, "tilesim_%s", text_plain_name(kernel->name, "kernel"));
    program->threads = 1U << g->thread_bits;
    program->shared_bytes = g->own_bytes + g->common_bytes;
    program->runs_in_parts = g->target.runs_in_parts || program->scratch_bytes;
    PUSH(g->arena, g->body, '\0');
    PUSH(g->arena, g->declarations, '\0');
    program->source = FORMAT(
        g,
        "// Generated by tilesim. Launch %u threads for each program, with %zu bytes of shared memory.\n"
        "#define THREADS %u\n\n%s\n%s\n%s\n%s"
        "extern \"C\" __global__ void __launch_bounds__(BOUNDS) %s(%sLaunch launch) {\n"
        "    const u32 thread = threadIdx.x;\n    const uint3 program = %s;\n%s%s%s%s}\n",
        program->threads, program->shared_bytes, program->threads, GPU_NUMBERS, GPU_BLOCK,
        g->uses_tensor_cores ? GPU_TENSOR_CORES : "", g->declarations.items, program->name, parameters,
        program->runs_in_parts ? "program_in_part(launch)" : "blockIdx",
        g->common_bytes ? FORMAT(g, "    char *const common = shared + %zu;\n", g->own_bytes) : "",
        program->scratch_bytes
            ? FORMAT(g, "    char *const scratch = (char *)launch.scratch + blockIdx.x * %zuULL;\n",
                     program->scratch_bytes)
            : "",
        program->reporters.count ? "    u32 prints = 0;\n" : "", g->body.items);
    uint32_t lines = 0;
    for (const char *at = program->source; *at; at++)
        lines += *at == '\n';
    EACH (place, program->places)
        place->line += lines - g->body_lines;
    program->location = kernel->location;
}

GpuProgram gpu_generate(Arena *arena, const IrModule *module, const IrFunction *kernel, GpuTarget target) {
    const IrValueList parameters = ir_entry(&kernel->body)->arguments;
    check_descriptors(arena, parameters);
    Generator start = {arena,
                       target,
                       axis_info_analyze(arena, module, kernel, target.arguments),
                       .module = module,
                       .prefetches = !target.is_plain && target.gpu->has_async_copy,
                       .preferences = NEW_ARRAY(arena, PreferredLayout, module->value_count),
                       .values = NEW_ARRAY(arena, Value, module->value_count),
                       .indent = 1};
    each_op(&start, &kernel->body, measure_blocks);
    start.thread_bits = choose_thread_bits(&start);
    each_op(&start, &kernel->body, widen_vectors);
    for (;;) {
        start.pass++;
        memset(start.values, 0, module->value_count * sizeof *start.values);
        Generator g = start;
        const char *declarations = define_parameters(&g, parameters);
        generate_region(&g, &kernel->body, NULL);
        if (g.lacks_shared && start.prefetches) {
            start.prefetches = false;
        } else if (!g.has_new_preferences || start.pass >= MOST_PASSES || target.is_plain) {
            assemble(&g, kernel, declarations);
            return g.program;
        }
    }
}
