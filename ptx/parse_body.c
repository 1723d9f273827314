/* The statements of a function. */
#include "ptx/parser.h"

#include <ctype.h>

enum { MAX_OPERANDS = 10, MAX_PARTS = 256, MAX_INSTRUCTIONS = 1 << 21 };

static _Noreturn void refuse(PtxParser *p, const char *opcode, const char *reason) {
    ptx_throw(p, "the PTX instruction `%.100s` is not supported%s%s", opcode, *reason ? ": " : "", reason);
}

static void append(PtxParser *p, PtxInstruction instruction) {
    if (p->program->code.count == MAX_INSTRUCTIONS)
        ptx_throw(p, "this PTX has more than %d instructions", MAX_INSTRUCTIONS);
    PUSH(p->arena, p->program->code, instruction);
}

static void append_derived(PtxParser *p, PtxValue guard, PtxOpcode opcode, const PtxValue *values,
                           uint32_t count) {
    const PtxInstruction model = {.guard = guard, .text = PTX_OPCODES[opcode].text, .location = p->location};
    append(p, ptx_derive(p->arena, &model, opcode, values, count));
}

void ptx_add_instruction(PtxParser *p, PtxOpcode opcode, const PtxValue *values, uint32_t count) {
    append_derived(p, (PtxValue){0}, opcode, values, count);
}

void ptx_add_label(PtxParser *p, PtxValue label) { ptx_add_instruction(p, PTX_LABEL, &label, 1); }

/* Operands */

static const struct {
    const char *name; /* with a dot if an axis follows */
    PtxSpecial special;
    uint32_t axis;
} SPECIALS[] = {
    {"%tid.", PTX_TID},
    {"%ntid.", PTX_NTID},
    {"%ctaid.", PTX_CTAID},
    {"%nctaid.", PTX_NCTAID},
    {"%clusterid.", PTX_CLUSTERID},
    {"%nclusterid.", PTX_NCLUSTERID},
    {"%cluster_ctaid.", PTX_CLUSTER_CTAID},
    {"%cluster_nctaid.", PTX_CLUSTER_NCTAID},
    {"%cluster_ctarank", PTX_CLUSTER_CTAID},
    {"%cluster_nctarank", PTX_CLUSTER_NCTAID},
    {"%laneid", PTX_LANEID},
    {"%warpid", PTX_WARPID},
    {"%lanemask_lt", PTX_LANEMASK, 1},
    {"%lanemask_eq", PTX_LANEMASK, 2},
    {"%lanemask_le", PTX_LANEMASK, 3},
    {"%lanemask_gt", PTX_LANEMASK, 4},
    {"%lanemask_ge", PTX_LANEMASK, 6},
    {"%smid", PTX_SMID},
    {"%nsmid", PTX_NSMID},
};

static bool find_special(PtxParser *p, const char *name, PtxInstruction *user, PtxValue *value) {
    for (size_t i = 0; i < COUNT_OF(SPECIALS); i++) {
        if (!starts_with(name, SPECIALS[i].name))
            continue;
        const char *rest = name + strlen(SPECIALS[i].name);
        const bool has_axis = rest[-1] == '.';
        if (has_axis ? *rest < 'x' || *rest > 'z' || rest[1] : *rest)
            continue;
        user->traits |= SPECIALS[i].special == PTX_SMID ? PTX_VARIES : PTX_SEES_THREADS;
        const PtxPreset preset = {.special = SPECIALS[i].special,
                                  .axis = has_axis ? (uint32_t)(*rest - 'x') : SPECIALS[i].axis};
        PtxPreset *known = p->program->presets.items;
        uint32_t place = 0;
        while (place < p->program->presets.count &&
               (known[place].special != preset.special || known[place].axis != preset.axis))
            place++;
        if (place == p->program->presets.count) {
            PUSH(p->arena, p->program->presets, preset);
            LAST(p->program->presets).value = ptx_new_register(p->program, PTX_U32);
        }
        *value = p->program->presets.items[place].value;
        return true;
    }
    return false;
}

static PtxValue read_clock(PtxParser *p, const char *name, PtxInstruction *user) {
    const PtxValue now = ptx_new_register(p->program, PTX_U64);
    user->traits |= PTX_VARIES;
    append_derived(p, (PtxValue){0}, PTX_CLOCK,
                   (PtxValue[]){now, ptx_constant(ends_with(name, "_hi") * 32, PTX_U32)}, 2);
    return now;
}

static PtxValue value_named(PtxParser *p, const char *name, PtxInstruction *user) {
    const PtxSymbol *symbol = ptx_look_up(p, p->scope, name);
    PtxValue value = {0};
    if (symbol && symbol->what == PTX_NAMES_VARIABLE && symbol->space == PTX_LOCAL &&
        strstr(user->text, ".param"))
        user->spaces[0] = PTX_LOCAL;
    if (symbol && (symbol->what == PTX_NAMES_VALUE || symbol->what == PTX_NAMES_VARIABLE))
        return symbol->value;
    if (same_text(name, "_") || find_special(p, name, user, &value))
        return value;
    if (same_text(name, "WARP_SZ"))
        return ptx_constant(PTX_WARP, PTX_U32);
    if (starts_with(name, "%clock") || starts_with(name, "%globaltimer"))
        return read_clock(p, name, user);
    /* Inline PTX may make a register by writing it. Without constraints, `$n` can be anything. */
    const bool is_operand = *name == '$' && !p->program->bound.count;
    if (!p->is_inline || symbol ||
        !(is_operand || (ptx_writes(user) && !user->operand_count && *name != '$')))
        refuse(p, user->text, arena_format(p->arena, "`%.60s` has no value here", name));
    return ptx_declare(p, p->module, name, (PtxSymbol){.value = ptx_new_register(p->program, PTX_B64)})
        ->value;
}

static PtxValue parse_value(PtxParser *p, PtxInstruction *user) {
    const bool is_negated = ptx_accept(p, '!');
    const char next = ptx_peek(p);
    const bool is_number = isdigit((unsigned char)next) || next == '-' || next == '+' || next == '.';
    PtxValue value = is_number ? ptx_scan_number(p) : value_named(p, ptx_scan_word(p), user);
    value.is_negated = is_negated;
    return value;
}

/* In a cluster, a shared variable's address is another in each block. */
static PtxValue in_own_block(PtxParser *p, PtxValue address, PtxInstruction *user) {
    const PtxValue values[] = {ptx_new_register(p->program, PTX_U32), address,
                               value_named(p, "%cluster_ctarank", user)};
    ptx_add_instruction(p, PTX_MAPA, values, COUNT_OF(values));
    return values[0];
}

static PtxOperand parse_operand(PtxParser *p, PtxInstruction *user) {
    PtxValue parts[MAX_PARTS];
    PtxOperand operand = {.is_address = ptx_accept(p, '[')};
    if (operand.is_address) {
        parts[operand.count++] = parse_value(p, user);
        if (ptx_accept(p, '+') || ptx_peek(p) == '-')
            operand.offset = (int64_t)ptx_scan_number(p).bits;
    }
    if (!operand.is_address || ptx_accept(p, ',')) {
        const bool is_vector = ptx_accept(p, '{');
        do {
            if (operand.count == MAX_PARTS)
                refuse(p, user->text, "its vector is too long");
            parts[operand.count++] = parse_value(p, user);
        } while (ptx_accept(p, is_vector ? ',' : '|'));
        if (is_vector && !ptx_accept(p, '}'))
            refuse(p, user->text, "its vector lacks a `}`");
    }
    if (operand.is_address)
        ptx_expect(p, ']');
    else if (parts[0].kind == PTX_CONSTANT && ptx_accept(p, '+'))
        parts[0].bits += ptx_scan_number(p).bits;
    if (p->has_clusters && parts[0].is_shared)
        parts[0] = in_own_block(p, parts[0], user);
    operand.parts = arena_copy(p->arena, parts, operand.count * sizeof *parts);
    return operand;
}

/* Labels */

static void parse_jump(PtxParser *p, PtxOperand *operand) {
    PUSH(p->arena, p->jumps, (PtxJump){operand, operand->count++, ptx_scan_word(p), p->scope});
}

static void make_targets(PtxParser *p, PtxOperand *operand) {
    operand->parts = NEW_ARRAY(p->arena, PtxValue, operand->count);
    for (uint32_t i = 0; i < operand->count; i++)
        operand->parts[i].kind = PTX_TARGET;
}

static void parse_label(PtxParser *p, const char *name) {
    if (!ptx_accept_word(p, ".branchtargets")) {
        ptx_add_label(p,
                      ptx_declare(p, p->scope, name, (PtxSymbol){.value = ptx_new_label(p->program)})->value);
        return;
    }
    PtxOperand *targets = &ptx_declare(p, p->scope, name, (PtxSymbol){PTX_NAMES_TARGETS})->targets;
    do
        parse_jump(p, targets);
    while (ptx_accept(p, ','));
    make_targets(p, targets);
    ptx_expect(p, ';');
}

static void parse_target(PtxParser *p, const PtxInstruction *user, PtxOperand *operand) {
    if (user->opcode == PTX_BRA) {
        parse_jump(p, operand);
        make_targets(p, operand);
        return;
    }
    const PtxSymbol *list = ptx_look_up(p, p->scope, ptx_scan_word(p));
    if (!list || list->what != PTX_NAMES_TARGETS)
        refuse(p, user->text, "it names no list of targets");
    /* Each use is resolved, and later linked, by itself. */
    const uint32_t known = p->jumps.count;
    for (uint32_t i = 0; i < known; i++)
        if (p->jumps.items[i].operand == &list->targets)
            PUSH(p->arena, p->jumps,
                 (PtxJump){operand, operand->count++, p->jumps.items[i].name, p->jumps.items[i].scope});
    make_targets(p, operand);
}

static void resolve_jumps(PtxParser *p) {
    EACH (jump, p->jumps) {
        const PtxSymbol *label = ptx_look_up(p, jump->scope, jump->name);
        if (!label || label->value.kind != PTX_TARGET)
            refuse(p, "bra", arena_format(p->arena, "`%.60s` is not a label", jump->name));
        jump->operand->parts[jump->part] = label->value;
    }
    p->jumps.count = 0;
}

/* Calls */

typedef LIST(const PtxSymbol *) CallArguments;

static CallArguments parse_call_arguments(PtxParser *p) {
    CallArguments arguments = {0};
    if (!ptx_accept(p, '('))
        return arguments;
    while (!ptx_accept(p, ')')) {
        const PtxSymbol *symbol = ptx_look_up(p, p->scope, ptx_scan_word(p));
        if (!symbol || symbol->what != PTX_NAMES_VARIABLE || symbol->space != PTX_LOCAL)
            refuse(p, "call", "its arguments must be `.param` variables");
        PUSH(p->arena, arguments, symbol);
        ptx_accept(p, ',');
    }
    return arguments;
}

static void copy_parameter(PtxParser *p, PtxValue guard, const PtxSymbol *to, const PtxSymbol *from) {
    if (to->space != PTX_LOCAL || from->space != PTX_LOCAL)
        refuse(p, "call", "a kernel cannot be called");
    const PtxValue values[] = {to->value, from->value, ptx_constant(MIN(to->count, from->count), PTX_U32)};
    append_derived(p, guard, PTX_COPY_PARAMETER, values, COUNT_OF(values));
}

/* The two functions that the driver provides. */
static bool call_builtin(PtxParser *p, PtxValue guard, const char *name, CallArguments arguments) {
    const bool prints = same_text(name, "vprintf");
    if (!prints && !same_text(name, "__assertfail"))
        return false;
    if (arguments.count < 2 || arguments.items[0]->count < 8 || arguments.items[1]->count < 8)
        refuse(p, "call", "its arguments do not fit the function");
    append_derived(p, guard, prints ? PTX_PRINTF : PTX_ASSERT,
                   (PtxValue[]){arguments.items[0]->value, arguments.items[1]->value}, 2);
    return true;
}

static void parse_call(PtxParser *p, PtxValue guard) {
    const CallArguments results = parse_call_arguments(p);
    ptx_accept(p, ',');
    const PtxSymbol *symbol = ptx_look_up(p, p->scope, ptx_scan_word(p));
    ptx_accept(p, ',');
    const CallArguments arguments = parse_call_arguments(p);
    PtxFunction *callee = symbol ? symbol->function : NULL;
    if (!callee || callee->parameters.count != arguments.count || callee->results.count != results.count)
        refuse(p, "call", "it names no function with those parameters");
    if (!callee->has_body && call_builtin(p, guard, callee->name, arguments))
        return;
    PUSH(p->arena, p->function->callees, callee);
    for (uint32_t i = 0; i < arguments.count; i++)
        copy_parameter(p, guard, callee->parameters.items[i], arguments.items[i]);
    append_derived(p, guard, PTX_CALL, (PtxValue[]){callee->return_address, callee->label}, 2);
    for (uint32_t i = 0; i < results.count; i++)
        copy_parameter(p, guard, results.items[i], callee->results.items[i]);
}

/* Statements */

static PtxInstruction decode_opcode(PtxParser *p, const char *text) {
    const PtxInstruction *known = table_find(&p->opcodes, text, strlen(text));
    if (known)
        return *known;
    PtxInstruction *decoded = NEW(p->arena, PtxInstruction);
    const char *problem = ptx_decode_opcode(p->arena, decoded, text);
    if (problem)
        refuse(p, text, problem);
    *table_place(p->arena, &p->opcodes, text, strlen(text)) = decoded;
    return *decoded;
}

static void parse_operands(PtxParser *p, PtxInstruction *instruction) {
    PtxOperand operands[MAX_OPERANDS + 1];
    const bool has_target = instruction->traits & PTX_BRANCHES;
    for (bool has_more = ptx_peek(p) != ';' && ptx_peek(p) && instruction->opcode != PTX_BRA; has_more;) {
        if (instruction->operand_count == MAX_OPERANDS)
            refuse(p, instruction->text, "it has too many operands");
        operands[instruction->operand_count] = parse_operand(p, instruction);
        instruction->operand_count++;
        has_more = ptx_accept(p, ',') && !has_target;
    }
    operands[instruction->operand_count] =
        (PtxOperand){0}; /* room for a target, a carry or a return address */
    instruction->operands =
        arena_copy(p->arena, operands, (instruction->operand_count + 1U) * sizeof *operands);
    if (has_target)
        parse_target(p, instruction, &instruction->operands[instruction->operand_count++]);
}

static void add_operand(PtxParser *p, PtxInstruction *instruction, PtxValue value) {
    instruction->operands[instruction->operand_count++] =
        (PtxOperand){arena_copy(p->arena, &value, sizeof value), 1};
}

static void add_hidden_operands(PtxParser *p, PtxInstruction *instruction) {
    const PtxOpcode opcode = instruction->opcode;
    if (opcode == PTX_ADDC || opcode == PTX_SUBC || opcode == PTX_MADC)
        add_operand(p, instruction, p->carry);
    if (instruction->flags & PTX_CC) {
        const PtxValue results[] = {instruction->operands[0].parts[0], p->carry};
        instruction->operands[0] = (PtxOperand){arena_copy(p->arena, results, sizeof results), 2};
    }
    if (opcode == PTX_RET && instruction->operand_count)
        refuse(p, instruction->text, "it has too many operands");
    if (opcode == PTX_RET && p->function == p->kernel)
        instruction->opcode = PTX_EXIT;
    else if (opcode == PTX_RET)
        add_operand(p, instruction, p->function->return_address);
}

static void parse_instruction(PtxParser *p, const char *text, PtxValue guard) {
    PtxInstruction instruction = decode_opcode(p, text);
    instruction.guard = guard;
    instruction.location = p->location;
    if (p->function != p->kernel && strstr(text, ".param")) /* also through a register */
        instruction.spaces[0] = PTX_LOCAL;
    if (instruction.opcode == PTX_CALL) {
        parse_call(p, guard);
    } else {
        parse_operands(p, &instruction);
        const char *problem = ptx_decode_operands(&instruction);
        if (problem)
            refuse(p, text, problem);
        add_hidden_operands(p, &instruction);
        append(p, instruction);
    }
    p->program->traits |= instruction.traits;
    if (!ptx_accept(p, ';') && (ptx_peek(p) || !p->is_inline))
        refuse(p, text, "its operands cannot be read");
}

static void parse_registers(PtxParser *p) {
    const char *word = ptx_scan_word(p);
    const PtxType type = ptx_type_named(word + 1, strlen(word + 1));
    if (!type)
        ptx_throw(p, "PTX registers of type `%.20s` are not supported", word);
    do {
        const char *name = ptx_scan_word(p);
        if (ptx_accept(p, '<')) {
            ptx_declare(p, p->scope, name,
                        (PtxSymbol){PTX_NAMES_RANGE, {.type = type}, ptx_scan_count(p, UINT32_MAX)});
            ptx_expect(p, '>');
        } else {
            ptx_declare(p, p->scope, name, (PtxSymbol){.value = ptx_new_register(p->program, type)});
        }
    } while (ptx_accept(p, ','));
}

static void parse_declaration(PtxParser *p, const char *word) {
    if (same_text(word, ".loc") && !p->is_inline)
        ptx_parse_location(p);
    else if (same_text(word, ".pragma"))
        ptx_skip_past(p, ';');
    else if (same_text(word, ".reg"))
        parse_registers(p);
    else if (same_text(word, ".local") || same_text(word, ".param") || same_text(word, ".shared"))
        ptx_parse_variable(p, word, false);
    else
        ptx_throw(p, "the PTX directive `%.60s` is not supported", word);
}

static void parse_statement(PtxParser *p) {
    PtxValue guard = {0};
    if (ptx_accept(p, '@')) {
        guard = parse_value(p, &(PtxInstruction){.text = "@", .operand_count = 1});
        guard.type = PTX_PRED;
    }
    const char *word = ptx_scan_word(p);
    if (*word == '.')
        parse_declaration(p, word);
    else if (ptx_accept(p, ':'))
        parse_label(p, word);
    else
        parse_instruction(p, word, guard);
}

void ptx_parse_body(PtxParser *p) {
    const PtxScope *own = p->scope;
    while (!p->is_inline || ptx_peek(p)) {
        if (ptx_accept(p, '{')) {
            ptx_open_scope(p);
        } else if (!ptx_accept(p, '}')) {
            if (!ptx_accept(p, ';'))
                parse_statement(p);
        } else if (p->scope != own) {
            p->scope = p->scope->outer;
        } else if (!p->is_inline) {
            break;
        }
    }
    resolve_jumps(p);
}
