/* A module's variables, functions and source locations; and inline PTX, which is one body. */
#include "ptx/parser.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_STATIC_BYTES = 16 << 20, MAX_LOCAL_BYTES = 512 << 10, MAX_SHARED_BYTES = 256 << 10 };
enum { MAX_CALL_DEPTH = 256, MAX_CALLERS = 32 };

static const char CLUSTER_DIRECTIVE[] = ".reqnctapercluster";

/* Variables */

static uint32_t reserve(PtxParser *p, uint32_t *used, uint64_t bytes, uint32_t alignment, uint32_t most) {
    const uint64_t start = round_up(*used, alignment);
    if (start + bytes > most)
        ptx_throw(p, "the variables of this PTX take more than %u KiB in one kind of memory", most >> 10);
    *used = (uint32_t)(start + bytes);
    return (uint32_t)start;
}

static uint32_t reserve_static(PtxParser *p, uint64_t bytes, uint32_t alignment) {
    uint32_t used = p->program->statics.count;
    const uint32_t start = reserve(p, &used, bytes, alignment, MAX_STATIC_BYTES);
    while (p->program->statics.count < used)
        PUSH(p->arena, p->program->statics, 0);
    return start;
}

static void parse_initializer(PtxParser *p, uint32_t start, uint32_t bytes, uint32_t element_bytes) {
    const bool is_list = ptx_accept(p, '{');
    uint32_t offset = 0;
    do {
        const uint64_t bits = ptx_scan_number(p).bits;
        if (offset + element_bytes > bytes)
            ptx_throw(p, "a variable of this PTX has more values than room");
        memcpy(p->program->statics.items + start + offset, &bits, element_bytes);
        offset += element_bytes;
    } while (is_list && ptx_accept(p, ','));
    if (is_list)
        ptx_expect(p, '}');
}

typedef struct {
    const char *name;
    uint32_t alignment, element_bytes;
    uint64_t bytes;
} Declarator;

static Declarator parse_declarator(PtxParser *p) {
    Declarator d = {.alignment = 1};
    bool is_pointer = false; /* then `.align` is about what it points to */
    while (ptx_peek(p) == '.') {
        const char *word = ptx_scan_word(p);
        const PtxType type = ptx_type_named(word + 1, strlen(word + 1));
        const uint32_t alignment = same_text(word, ".align") ? ptx_scan_count(p, 1 << 16) : 1;
        is_pointer |= same_text(word, ".ptr");
        d.alignment = is_pointer ? d.alignment : MAX(d.alignment, alignment);
        d.element_bytes = type ? ptx_type_bits(type) / 8 : d.element_bytes;
    }
    if (!d.element_bytes)
        ptx_throw_unreadable(p);
    d.name = ptx_scan_word(p);
    d.alignment = MAX(d.alignment, d.element_bytes);
    d.bytes = d.element_bytes;
    if (ptx_accept(p, '[')) {
        d.bytes *= ptx_peek(p) == ']' ? 0 : ptx_scan_count(p, MAX_STATIC_BYTES);
        ptx_expect(p, ']');
    }
    return d;
}

/* `space` is ".entry" for a kernel's parameter. Those of other functions lie in local memory. */
PtxSymbol *ptx_parse_variable(PtxParser *p, const char *space, bool is_external) {
    PtxProgram *program = p->program;
    const Declarator d = parse_declarator(p);
    PtxSymbol symbol = {PTX_NAMES_VARIABLE, ptx_constant(0, PTX_B64), (uint32_t)d.bytes, PTX_GLOBAL};
    if (same_text(space, ".shared")) {
        symbol.space = PTX_SHARED;
        symbol.value.is_shared = true;
        symbol.value.bits = PTX_SHARED_START + reserve(p, &program->shared_bytes, d.bytes,
                                                       is_external ? 1 : d.alignment, MAX_SHARED_BYTES);
    } else if (same_text(space, ".local") || same_text(space, ".param")) {
        symbol.space = PTX_LOCAL;
        symbol.value.bits = reserve(p, &program->local_bytes, d.bytes, d.alignment, MAX_LOCAL_BYTES);
    } else {
        const uint32_t start = reserve_static(p, d.bytes, d.alignment);
        symbol.value.bits = PTX_STATIC_WINDOW + start;
        if (same_text(space, ".entry"))
            PUSH(p->arena, program->parameters, (PtxParameter){start, symbol.count});
        if (ptx_accept(p, '='))
            parse_initializer(p, start, symbol.count, d.element_bytes);
    }
    PtxSymbol *declared = ptx_declare(p, p->scope, d.name, symbol);
    if (symbol.space == PTX_SHARED && is_external)
        PUSH(p->arena, p->dynamic_shared, declared);
    return declared;
}

/* Dynamic shared memory comes after the rest, and its address is needed from the first instruction on. */
static void check_dynamic_shared(PtxParser *p) {
    EACH (symbol, p->dynamic_shared)
        if ((*symbol)->value.bits != PTX_SHARED_START || p->program->shared_bytes)
            ptx_throw(p, "the model takes static or dynamic shared memory, but this PTX has both");
}

/* Locations */

static Location *new_location(PtxParser *p, const char *file, uint64_t number, uint32_t line,
                              uint32_t column) {
    Location *location = NEW(p->arena, Location);
    *location = (Location){file, line, column};
    PUSH(p->arena, p->file_uses, (PtxFileUse){location, number});
    PUSH(p->arena, p->program->locations, location);
    return location;
}

/* LLVM names the callers in a comment: `// a.py:1:2 @[ b.py:3:4 ]`. */
static void parse_callers(PtxParser *p, Location *location) {
    const char *end = p->at + strcspn(p->at, "\n");
    for (uint32_t depth = 0; depth < MAX_CALLERS; depth++) {
        const char *start = memmem(p->at, (size_t)(end - p->at), "@[ ", 3);
        const char *colon = start ? memchr(start, ':', (size_t)(end - start)) : NULL;
        if (!colon)
            break;
        char *rest;
        const uint32_t line = (uint32_t)strtoul(colon + 1, &rest, 10);
        const uint32_t column = *rest == ':' ? (uint32_t)strtoul(rest + 1, NULL, 10) : 0;
        Location *caller =
            new_location(p, arena_text(p->arena, start + 3, (size_t)(colon - start - 3)), 0, line, column);
        location->caller = caller;
        location = caller;
        p->at = colon;
    }
    p->at = end;
}

void ptx_parse_location(PtxParser *p) {
    uint32_t place[3], caller[3];
    for (size_t i = 0; i < 3; i++)
        place[i] = ptx_scan_count(p, UINT32_MAX);
    Location *location = new_location(p, "", place[0], place[1], place[2]);
    if (*p->at == ',') {
        p->at++;
        ptx_skip_past(p, ',');
        ptx_scan_word(p);
        for (size_t i = 0; i < 3; i++)
            caller[i] = ptx_scan_count(p, UINT32_MAX);
        location->caller = table_find(&p->places, caller, sizeof caller);
    }
    if (!location->caller)
        parse_callers(p, location);
    *table_place(p->arena, &p->places, place, sizeof place) = location;
    p->location = location->line && !p->is_in_asm ? location : p->location;
}

static void parse_file(PtxParser *p) {
    const uint64_t number = ptx_scan_count(p, UINT32_MAX);
    const char *name = ptx_scan_string(p), *slash = strrchr(name, '/');
    const char *base = slash ? slash + 1 : name;
    *table_place(p->arena, &p->files, &number, sizeof number) = (void *)name;
    *table_place(p->arena, &p->files, base, strlen(base) + 1) = (void *)name;
    ptx_skip_past(p, '\n');
}

static void name_files(PtxParser *p) {
    EACH (use, p->file_uses) {
        const char *base = use->location->file;
        const char *name = *base ? table_find(&p->files, base, strlen(base) + 1)
                                 : table_find(&p->files, &use->number, sizeof use->number);
        use->location->file = name ? name : base;
    }
}

/* Functions */

static void parse_parameters(PtxParser *p, const char *space, PtxFunction *function, bool are_results) {
    if (!ptx_accept(p, '(') || ptx_accept(p, ')'))
        return;
    do {
        if (!ptx_accept_word(p, ".param"))
            ptx_throw_unreadable(p);
        PtxSymbol *symbol = ptx_parse_variable(p, space, false);
        if (are_results)
            PUSH(p->arena, function->results, symbol);
        else
            PUSH(p->arena, function->parameters, symbol);
    } while (ptx_accept(p, ','));
    ptx_expect(p, ')');
}

static void parse_tuning(PtxParser *p) {
    while (ptx_peek(p) == '.') {
        const char *word = ptx_scan_word(p);
        uint64_t product = 1, first = 0;
        while (isdigit((unsigned char)ptx_peek(p))) {
            product *= ptx_scan_count(p, 1 << 16);
            product = MIN(product, (uint64_t)UINT32_MAX);
            first = first ? first : product;
            ptx_accept(p, ',');
        }
        if (same_text(word, ".reqntid") || same_text(word, ".maxntid"))
            p->program->threads = (uint32_t)product;
        if (!same_text(word, CLUSTER_DIRECTIVE))
            continue;
        if (!first || first != product || product > PTX_MAX_CLUSTER)
            ptx_throw(p, "a cluster has 1 to %d thread blocks on the model, along the first axis",
                      PTX_MAX_CLUSTER);
        p->program->cluster_size = (uint32_t)product;
    }
}

/* Calls may have used a declaration's parameters already, so the definition takes those over. */
static PtxFunction *declare_function(PtxParser *p, const PtxFunction *read) {
    const PtxSymbol *known = ptx_look_up(p, p->module, read->name);
    if (!known) {
        PtxFunction *function = arena_copy(p->arena, read, sizeof *read);
        function->label = ptx_new_label(p->program);
        function->return_address = ptx_new_register(p->program, PTX_U32);
        ptx_declare(p, p->module, read->name, (PtxSymbol){PTX_NAMES_FUNCTION, .function = function});
        return function;
    }
    PtxFunction *function = known->function;
    if (!function || function->has_body || function->results.count != read->results.count ||
        function->parameters.count != read->parameters.count)
        ptx_throw(p, "this PTX defines `%.60s` twice", read->name);
    for (uint32_t i = 0; i < read->results.count; i++)
        *read->results.items[i] = *function->results.items[i];
    for (uint32_t i = 0; i < read->parameters.count; i++)
        *read->parameters.items[i] = *function->parameters.items[i];
    return function;
}

static void parse_function(PtxParser *p, bool is_kernel) {
    PtxFunction read = {0};
    ptx_open_scope(p);
    if (!is_kernel)
        parse_parameters(p, ".param", &read, true);
    read.name = ptx_scan_word(p);
    if (is_kernel && p->kernel)
        ptx_throw(p, "this PTX has more than one kernel");
    parse_parameters(p, is_kernel ? ".entry" : ".param", &read, false);
    parse_tuning(p);
    p->function = declare_function(p, &read);
    p->kernel = is_kernel ? p->function : p->kernel;
    if (is_kernel || !ptx_accept(p, ';')) {
        ptx_expect(p, '{');
        p->function->has_body = true;
        ptx_add_label(p, p->function->label);
        ptx_parse_body(p);
        ptx_add_instruction(p, is_kernel ? PTX_EXIT : PTX_RET, &p->function->return_address, !is_kernel);
    }
    p->scope = p->module;
}

/* A function has one set of registers, so it cannot be entered twice. */
static void check_calls(PtxParser *p, PtxFunction *function, uint32_t depth) {
    if (function->visit == PTX_OPEN || depth > MAX_CALL_DEPTH)
        ptx_throw(p, "the model cannot run `%.60s`, which calls itself or is nested too deeply",
                  function->name);
    if (!function->has_body)
        ptx_throw(p, "this PTX calls `%.60s`, which it does not define", function->name);
    if (function->visit == PTX_CLOSED)
        return;
    function->visit = PTX_OPEN;
    EACH (callee, function->callees)
        check_calls(p, *callee, depth + 1);
    function->visit = PTX_CLOSED;
}

static void parse_directive(PtxParser *p) {
    const bool is_external = ptx_accept_word(p, ".extern");
    const char *word = ptx_scan_word(p);
    if (same_text(word, ".version") || same_text(word, ".target") || same_text(word, ".address_size")) {
        ptx_skip_past(p, '\n');
    } else if (same_text(word, ".file")) {
        parse_file(p);
    } else if (same_text(word, ".section")) {
        ptx_skip_past(p, '}');
    } else if (same_text(word, ".pragma")) {
        ptx_skip_past(p, ';');
    } else if (same_text(word, ".entry") || same_text(word, ".func")) {
        parse_function(p, same_text(word, ".entry"));
    } else if (same_text(word, ".global") || same_text(word, ".const") || same_text(word, ".shared")) {
        ptx_parse_variable(p, word, is_external);
        ptx_expect(p, ';');
    } else if (!same_text(word, ".visible") && !same_text(word, ".weak")) {
        ptx_throw(p, "the PTX directive `%.60s` is not supported", word);
    }
}

static PtxParser start_parser(Arena *arena, const char *text, PtxSettings settings) {
    PtxParser p = {arena, NEW(arena, PtxProgram), text, text, .location = settings.fallback};
    p.program->settings = settings;
    p.program->cluster_size = 1;
    p.has_clusters = strstr(text, CLUSTER_DIRECTIVE);
    if (strlen(text) > PTX_MAX_TEXT_BYTES)
        ptx_throw(&p, "this PTX is larger than %d MiB", PTX_MAX_TEXT_BYTES >> 20);
    ptx_open_scope(&p);
    p.module = p.scope;
    p.carry = ptx_new_register(p.program, PTX_PRED);
    return p;
}

PtxProgram *ptx_parse(Arena *arena, const char *text, PtxSettings settings) {
    PtxParser p = start_parser(arena, text, settings);
    while (ptx_peek(&p))
        parse_directive(&p);
    if (!p.kernel)
        ptx_throw(&p, "this PTX has no kernel");
    check_calls(&p, p.kernel, 0);
    check_dynamic_shared(&p);
    name_files(&p);
    p.program->entry = p.kernel->label.place;
    ptx_contract(arena, p.program);
    ptx_link(arena, p.program);
    return p.program;
}

/* Inline PTX */

static void parse_inline_body(PtxParser *p) {
    p->is_inline = true;
    p->kernel = p->function = NEW(p->arena, PtxFunction);
    ptx_add_label(p, ptx_new_label(p->program));
    ptx_parse_body(p);
}

const PtxProgram *ptx_parse_inline(Arena *arena, const char *text, const uint8_t *lane_bytes,
                                   const uint32_t *tied_to, uint32_t count, PtxSettings settings) {
    PtxParser p = start_parser(arena, text, settings);
    PtxProgram *program = p.program;
    for (uint32_t i = 0; i < count; i++) {
        const PtxValue value = tied_to[i] < i
                                   ? program->bound.items[tied_to[i]]
                                   : ptx_new_register(program, lane_bytes[i] == 8 ? PTX_B64 : PTX_B32);
        PUSH(arena, program->bound, value);
        ptx_declare(&p, p.scope, arena_format(arena, "$%u", i), (PtxSymbol){.value = value});
    }
    parse_inline_body(&p);
    uint32_t kept = 0;
    EACH (instruction, program->code) {
        if (instruction->traits & PTX_NEEDS_MODEL)
            ptx_throw(&p,
                      instruction->traits & PTX_HAS_MEMORY
                          ? "inline PTX cannot reach memory here, as `%.60s` does; `run` can, on the model "
                            "of the GPU"
                          : "the PTX instruction `%.60s` depends on threads, which only `run` has, on the "
                            "model of the GPU",
                      instruction->text);
        if (!(instruction->traits & PTX_IS_IDLE))
            program->code.items[kept++] = *instruction;
    }
    program->code.count = kept;
    ptx_add_instruction(&p, PTX_EXIT, &p.carry, 0);
    ptx_contract(arena, program);
    ptx_link(arena, program);
    return program;
}

const char *ptx_find_inline(Arena *arena, const char *text, unsigned traits, const Location *location) {
    PtxParser p = start_parser(arena, text, (PtxSettings){.fallback = location});
    parse_inline_body(&p);
    EACH (instruction, p.program->code)
        if (instruction->traits & traits)
            return instruction->text;
    return NULL;
}

typedef struct {
    Arena arena;
    const char *text;
    unsigned traits;
} TraitSearch;

static void find_traits(void *context) {
    TraitSearch *search = context;
    PtxParser p = start_parser(&search->arena, search->text, (PtxSettings){0});
    parse_inline_body(&p);
    search->traits = p.program->traits;
}

unsigned ptx_inline_traits(const char *text) {
    /* Observers ask each time that an op runs. */
    static _Thread_local struct {
        uint64_t hash;
        unsigned traits;
    } known[64];
    const uint64_t hash = hash_bytes(0, text, strlen(text)), place = hash % COUNT_OF(known);
    if (known[place].hash != hash) {
        TraitSearch search = {.text = text};
        Diagnostic ignored;
        known[place].hash = arena_try(&search.arena, &ignored, find_traits, &search) ? hash : 0;
        known[place].traits = search.traits;
        arena_free(&search.arena);
    }
    return known[place].traits;
}

PtxParameters ptx_parameters(const PtxProgram *program) { return program->parameters; }
PtxLocations ptx_locations(const PtxProgram *program) { return program->locations; }
uint32_t ptx_threads(const PtxProgram *program) { return program->threads; }
uint32_t ptx_cluster_size(const PtxProgram *program) { return program->cluster_size; }
uint32_t ptx_instruction_count(const PtxProgram *program) { return program->code.count; }
