/* Inline PTX. It passes through once it is known to be arithmetic on registers and nothing else. */
#include "ptx/ptx.h"
#include "gpu/generator.h"

#include <ctype.h>
#include <stdlib.h>

/* On one line, without comments. */
static const char *without_comments(Generator *g, const char *at) {
    CodeText text = {0};
    while (*at) {
        const char *end = starts_with(at, "/*") ? strstr(at + 2, "*/") : NULL;
        const size_t skipped = starts_with(at, "//") ? strcspn(at, "\n")
                               : end                 ? (size_t)(end + 2 - at)
                                                     : strspn(at, " \t\r\n\\");
        if (!skipped && *at == '[')
            gen_throw_unsupported(g, "inline PTX cannot reach memory here; use `tl.load` and `tl.store`");
        if (!skipped && !isalnum((unsigned char)*at) && !strchr("_$%.,;:{}<>@!|+-", *at))
            gen_throw_unsupported(g, "its PTX has a character that no arithmetic needs");
        PUSH(g->arena, text, skipped ? ' ' : *at);
        at += MAX(skipped, 1U);
    }
    PUSH(g->arena, text, '\0');
    return text.items;
}

static void check_statements(Generator *g, const char *text) {
    int depth = 0;
    for (const char *at = text; *at && depth >= 0; at++)
        depth += (*at == '{') - (*at == '}');
    if (depth)
        gen_throw_unsupported(g, "the braces of its PTX do not match");
    const unsigned effects = PTX_NEEDS_MODEL | PTX_MAY_TRAP | PTX_BRANCHES | PTX_IS_IDLE;
    const char *found = ptx_find_inline(g->arena, text, effects, g->op->location);
    if (found)
        gen_throw_unsupported(g, FORMAT(g, "the PTX instruction `%.40s` is not supported", found));
}

/* For the string of an `asm` statement. */
static const char *translate(Generator *g, const char *at, uint32_t operand_count) {
    CodeText text = {0};
    while (*at) {
        if (*at != '$') {
            gen_add_text(g, &text, *at == '%' ? "%%" : (char[]){*at, '\0'});
            at++;
            continue;
        }
        const bool is_braced = at[1] == '{';
        char *end;
        const unsigned long number = strtoul(at + 1 + is_braced, &end, 10);
        if (!isdigit((unsigned char)at[1 + is_braced]) || number >= operand_count)
            gen_throw_unsupported(g, "its PTX names an operand that it does not have");
        gen_add_text(g, &text, FORMAT(g, "operand%lu", number));
        at = is_braced ? strchr(end, '}') + 1 : end;
    }
    PUSH(g->arena, text, '\0');
    return text.items;
}

typedef struct {
    const char *constraints; /* those that are left */
    LIST(char) kinds;
    LIST(const char *) names;
    const char *lists[2]; /* outputs, inputs */
} Registers;

/* Declares the next register, which starts as `bits`. */
static const char *next_register(Generator *g, Registers *r, bool is_input, const char *bits) {
    const char *at = r->constraints + strspn(r->constraints, " ,\t\n=&");
    r->constraints = at + strcspn(at, ",");
    const bool is_tied = is_input && isdigit((unsigned char)*at) && strtoul(at, NULL, 10) < r->kinds.count;
    const char kind = is_tied ? r->kinds.items[strtoul(at, NULL, 10)] : *at == 'c' ? 'h' : *at;
    if (!kind || !strchr("bhrlfd", kind))
        gen_throw_unsupported(
            g, "each operand and result of its PTX needs one of the constraints b, c, h, r, l, f and d");
    PUSH(g->arena, r->kinds, kind);
    const char *name = gen_new_name(g, "ptx");
    const char *type = kind == 'h'   ? "u16"
                       : kind == 'l' ? "u64"
                       : kind == 'f' ? "f32"
                       : kind == 'd' ? "f64"
                                     : "u32";
    gen_line(g, "%s %s = from_bits<%s>(%s);", type, name, type, bits);
    if (is_tied)
        gen_line(g, "%s = %s;", r->names.items[strtoul(at, NULL, 10)], name);
    PUSH(g->arena, r->names, name);
    const char *constraint = FORMAT(g, "%s%c", is_input ? "" : "+", kind == 'b' ? 'r' : kind);
    r->lists[is_input] = gen_join(g, r->lists[is_input], ", ", FORMAT(g, "\"%s\"(%s)", constraint, name));
    return name;
}

/* Elements narrower than 32 bits share a register, as far as the op packs them. */
static uint32_t elements_per_register(Element element, uint32_t pack) {
    return MIN(MAX(32U / ELEMENTS[element].bits, 1U), pack);
}

static const char *packed_element(Generator *g, Value value, uint32_t index) {
    value.offset = index;
    return gen_at(g, value, value.layout);
}

static void add_inputs(Generator *g, Registers *r, Value value, uint32_t pack) {
    const uint32_t shared = elements_per_register(value.element, pack),
                   present = layout_register_count(value.layout);
    for (uint32_t first = 0; first < pack; first += shared) {
        const char *bits = "";
        for (uint32_t i = 0; i < shared; i++)
            bits = gen_join(g, bits, " | ",
                            FORMAT(g, "bits_of(%s) << %u", packed_element(g, value, (first + i) % present),
                                   i * ELEMENTS[value.element].bits));
        next_register(g, r, true, bits);
    }
}

/* The operands are copied to registers of the block's own: then the PTX may write one before it has read
 * another, and may have predicates, for which CUDA C has no constraint. */
static const char *with_own_registers(Generator *g, const Registers *r, uint32_t outputs, const char *text) {
    const char *before = "", *after = "";
    for (uint32_t i = 0; i < r->kinds.count; i++) {
        const char kind = r->kinds.items[i];
        const char *type = kind == 'b'                  ? "pred"
                           : kind == 'h'                ? "b16"
                           : kind == 'l' || kind == 'd' ? "b64"
                                                        : "b32";
        const char *in = kind == 'b' ? FORMAT(g, "setp.ne.b32 operand%u, %%%u, 0;", i, i)
                                     : FORMAT(g, "mov.%s operand%u, %%%u;", type, i, i);
        before = FORMAT(g, "%s.reg .%s operand%u; %s ", before, type, i, in);
        if (i < outputs)
            after = gen_join(g, after, " ",
                             kind == 'b' ? FORMAT(g, "selp.b32 %%%u, 1, 0, operand%u;", i, i)
                                         : FORMAT(g, "mov.%s %%%u, operand%u;", type, i, i));
    }
    size_t length = strlen(text);
    while (length && text[length - 1] == ' ')
        length--;
    return FORMAT(g, "{ %s%s%s %s }", before, text, !length || strchr(";}", text[length - 1]) ? "" : ";",
                  after);
}

void generate_inline_asm(Generator *g) {
    const IrOp *op = g->op;
    const uint32_t pack = (uint32_t)ir_integer(op, "packed_element", 1);
    const char *text = without_comments(g, ir_text(op, "asm"));
    check_statements(g, text);
    PUSH(g->arena, g->program.externals, (IrOp *)op);
    Value *operands = NEW_ARRAY(g->arena, Value, op->operands.count + 1);
    const GpuLayout layout = gen_pack_operands(g, pack, operands);
    EACH (result, op->results)
        define(g, *result, gen_declare(g, (*result)->variable, (*result)->type->element, layout));
    gen_line(g, "%s{", gen_each(g, layout, pack));
    Registers registers = {ir_text(op, "constraints"), .lists = {"", ""}};
    const char *unpacking = "";
    EACH (result, op->results) {
        const Value value = value_of(g, *result);
        const char *name = "";
        for (uint32_t i = 0, shared = elements_per_register(value.element, pack); i < pack; i++) {
            name = i % shared ? name : next_register(g, &registers, false, "0");
            if (i < layout_register_count(layout))
                unpacking = gen_join(g, unpacking, " ",
                                     FORMAT(g, "%s = from_bits<%s>(bits_of(%s) >> %u);",
                                            packed_element(g, value, i), gen_type_name(value.element), name,
                                            i % shared * ELEMENTS[value.element].bits));
        }
    }
    const uint32_t outputs = registers.kinds.count;
    for (uint32_t i = 0; i < op->operands.count; i++)
        add_inputs(g, &registers, operands[i], pack);
    gen_line(g, "asm%s(\"%s\" : %s : %s);", ir_has_effects(op) ? " volatile" : "",
             with_own_registers(g, &registers, outputs, translate(g, text, registers.kinds.count)),
             registers.lists[0], registers.lists[1]);
    gen_line(g, "%s", unpacking);
    gen_line(g, "}");
    /* A clock, say, differs between the threads that hold copies. */
    EACH (result, op->results)
        if (ir_has_effects(op) && *gen_is_owner(g, layout))
            define(g, *result,
                   gen_convert_through_shared(g, value_of(g, *result), layout, gen_is_owner(g, layout)));
}
