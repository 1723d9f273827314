/* Makes decoded PTX ready to run. */
#include "ptx/block.h"

enum { MAX_SLOTS = 1 << 18, NOWHERE = UINT32_MAX };

typedef struct {
    PtxUsage *usage;
    uint32_t position, stretch_start;
    bool is_guarded;
} UsageSearch;

static void note_use(void *context, PtxValue *value, bool is_written) {
    const UsageSearch *search = context;
    if (value->kind != PTX_REGISTER)
        return;
    PtxUsage *usage = &search->usage[value->place];
    if (!usage->writes && !usage->reads)
        *usage = (PtxUsage){search->position, .is_temporary = is_written && !search->is_guarded};
    usage->is_temporary &= usage->first >= search->stretch_start;
    usage->last = search->position;
    usage->last_write = is_written ? search->position : usage->last_write;
    *(is_written ? &usage->writes : &usage->reads) += 1;
}

static bool ends_stretch(const PtxInstruction *instruction) {
    return instruction->opcode == PTX_LABEL || instruction->opcode == PTX_CALL;
}

PtxUsage *ptx_find_usage(Arena *arena, const PtxProgram *program) {
    UsageSearch search = {NEW_ARRAY(arena, PtxUsage, program->register_count)};
    EACH (preset, program->presets)
        search.usage[preset->value.place] = (PtxUsage){.writes = 1, .reads = 1};
    EACH (value, program->bound)
        search.usage[value->place] = (PtxUsage){.writes = 1, .reads = 1};
    EACH (instruction, program->code) {
        search.is_guarded = instruction->guard.kind != PTX_ABSENT;
        ptx_visit_values(instruction, note_use, &search);
        search.position++;
        if (ends_stretch(instruction))
            search.stretch_start = search.position;
    }
    return search.usage;
}

/* Temporaries take turns in the slots after the lasting ones, so that a block's registers stay in the cache.
 */
typedef struct {
    Arena *arena;
    PtxProgram *program;
    PtxUsage *usage;
    uint32_t *slots, *labels;
    LIST(uint32_t) free_slots[2]; /* narrow and wide */
    uint32_t position;
} Linker;

static void take_slot(Linker *l, const PtxValue *value) {
    if (l->slots[value->place] != NOWHERE)
        return;
    if (l->free_slots[value->is_wide].count) {
        l->slots[value->place] = LAST(l->free_slots[value->is_wide]);
        l->free_slots[value->is_wide].count--;
        return;
    }
    l->slots[value->place] = l->program->slot_count;
    l->program->slot_count += 1U + value->is_wide;
    if (l->program->slot_count > MAX_SLOTS)
        arena_throw(l->arena, "limit", l->program->settings.fallback, "this PTX needs more than %d registers",
                    MAX_SLOTS);
}

static void place_lasting(void *context, PtxValue *value, bool is_written) {
    Linker *l = context;
    (void)is_written;
    if (value->kind != PTX_REGISTER)
        return;
    l->usage[value->place].is_temporary &= !l->program->settings.has_plain_storage;
    if (!l->usage[value->place].is_temporary)
        take_slot(l, value);
}

static void place_temporary(void *context, PtxValue *value, bool is_written) {
    if (value->kind == PTX_REGISTER && is_written)
        take_slot(context, value);
}

static void release_temporary(void *context, PtxValue *value, bool is_written) {
    Linker *l = context;
    (void)is_written;
    PtxUsage *usage = value->kind == PTX_REGISTER ? &l->usage[value->place] : NULL;
    if (usage && usage->is_temporary && usage->last == l->position) {
        usage->is_temporary = false;
        PUSH(l->arena, l->free_slots[value->is_wide], l->slots[value->place]);
    }
}

static void resolve(void *context, PtxValue *value, bool is_written) {
    const Linker *l = context;
    (void)is_written;
    if (value->kind == PTX_REGISTER)
        value->place = l->slots[value->place];
    else if (value->kind == PTX_TARGET)
        value->place = l->labels[value->place];
}

static void place_registers(Linker *l) {
    PtxProgram *program = l->program;
    memset(l->slots, 0xff, program->register_count * sizeof *l->slots);
    EACH (preset, program->presets)
        take_slot(l, &preset->value);
    EACH (value, program->bound)
        take_slot(l, value);
    EACH (instruction, program->code)
        ptx_visit_values(instruction, place_lasting, l);
    program->lasting_slots = program->slot_count;
    EACH (instruction, program->code) {
        ptx_visit_values(instruction, place_temporary, l);
        ptx_visit_values(instruction, release_temporary, l);
        l->position++;
    }
}

static void drop_labels(Linker *l) {
    uint32_t kept = 0;
    EACH (instruction, l->program->code) {
        if (instruction->opcode == PTX_LABEL)
            l->labels[instruction->operands[0].parts[0].place] = kept;
        else
            l->program->code.items[kept++] = *instruction;
    }
    l->program->code.count = kept;
}

static const PtxTier *tier_of(Tier tier) {
#ifdef __x86_64__
    if (tier != TIER_PORTABLE)
        return tier == TIER_AVX512 ? &PTX_TIER_avx512 : &PTX_TIER_avx2;
#endif
    (void)tier;
    return &PTX_TIER_portable;
}

void ptx_link(Arena *arena, PtxProgram *program) {
    static PtxHandler *const handlers[] = {
#define INSTRUCTION(name, text, handler, ...) ptx_##handler,
#include "ptx/instructions.def"
    };
    Linker l = {arena, program, ptx_find_usage(arena, program),
                NEW_ARRAY(arena, uint32_t, program->register_count),
                NEW_ARRAY(arena, uint32_t, program->label_count)};
    ptx_mark_sums(arena, program);
    place_registers(&l);
    drop_labels(&l);
    program->entry = l.labels[program->entry];
    program->tier = tier_of(program->settings.tier);
    EACH (preset, program->presets)
        resolve(&l, &preset->value, true);
    EACH (value, program->bound)
        resolve(&l, value, true);
    EACH (instruction, program->code) {
        ptx_visit_values(instruction, resolve, &l);
        if (!program->settings.has_plain_loops)
            program->tier->choose(instruction);
        instruction->run = instruction->loop ? ptx_run_loop : handlers[instruction->opcode];
        if (!program->cpu && (instruction->opcode == PTX_MMA || instruction->opcode == PTX_WGMMA)) {
            Cpu *cpu = NEW(arena, Cpu);
            cpu_select(cpu, program->settings.tier);
            program->cpu = cpu;
        }
    }
}
