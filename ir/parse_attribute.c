/* Attributes and the literals of constants. */
#include "ir/parser.h"

#include "support/number.h"

static bool at_number(const Parser *parser) {
    return *parser->at == '-' || (*parser->at >= '0' && *parser->at <= '9');
}

static void parse_integer_array(Parser *parser, IrAttribute *attribute) {
    scan_expect(parser, "<");
    scan_word(parser);
    if (scan_accept(parser, ":")) {
        do
            PUSH(parser->arena, attribute->integers, scan_integer(parser));
        while (scan_accept(parser, ","));
    }
    scan_expect(parser, ">");
}

/* Such as `<16>` or `<[1, 16]>`. */
static void parse_dense_integers(Parser *parser, IrAttribute *attribute) {
    scan_expect(parser, "<");
    const bool is_list = scan_accept(parser, "[");
    do
        PUSH(parser->arena, attribute->integers, scan_integer(parser));
    while (is_list && scan_accept(parser, ","));
    if (is_list)
        scan_expect(parser, "]");
    scan_expect(parser, ">");
}

/* Keeps what a back end may ask for, and steps over the rest. */
static void parse_value(Parser *parser, IrAttribute *attribute) {
    if (at_number(parser)) {
        PUSH(parser->arena, attribute->integers, scan_integer(parser));
    } else if (scan_accept(parser, "array")) {
        parse_integer_array(parser, attribute);
    } else if (scan_accept(parser, "dense")) {
        parse_dense_integers(parser, attribute);
    } else if (scan_at_word(parser) || *parser->at == '"') {
        attribute->text = scan_text(parser);
        if (same_text(attribute->text, "true") || same_text(attribute->text, "false"))
            PUSH(parser->arena, attribute->integers, attribute->text[0] == 't');
    }
    while (*parser->at != ',' && *parser->at != '}')
        scan_skip_token(parser);
}

void parse_dictionary(Parser *parser, IrOp *op) {
    if (!scan_accept(parser, "{") || scan_accept(parser, "}"))
        return;
    do {
        IrAttribute attribute = {.name = scan_text(parser), .text = ""};
        if (scan_accept(parser, "="))
            parse_value(parser, &attribute);
        if (op)
            PUSH(parser->arena, op->attributes, attribute);
    } while (scan_accept(parser, ","));
    scan_expect(parser, "}");
}

/* Such as `allow_reorder`, `, inputPrecision = tf32` or `overflow<nsw>`. */
static bool parse_flag(Parser *parser, IrOp *op) {
    if (!scan_on_same_line(parser) || scan_looking_at(parser, "loc"))
        return false;
    if (!scan_accept(parser, ",") && !scan_accept(parser, "|") && !scan_at_word(parser))
        return false;
    IrAttribute attribute = {.name = scan_text(parser), .text = ""};
    if (scan_accept(parser, "="))
        attribute.text = scan_text(parser);
    else if (scan_looking_at(parser, "<"))
        scan_skip_token(parser);
    PUSH(parser->arena, op->attributes, attribute);
    return true;
}

void parse_attributes(Parser *parser, IrOp *op) {
    const char *start = parser->at;
    while (parse_flag(parser, op))
        continue;
    if (scan_accept(parser, "<")) {
        parse_dictionary(parser, op);
        scan_expect(parser, ">");
    }
    if (scan_on_same_line(parser))
        parse_dictionary(parser, op);
    if (parser->at != start)
        op->attribute_text = arena_text(parser->arena, start, (size_t)(parser->token_end - start));
}

static IrLiteral parse_literal(Parser *parser) {
    if (scan_accept(parser, "true"))
        return (IrLiteral){.bits = -1};
    if (scan_accept(parser, "false"))
        return (IrLiteral){.bits = 0};
    if (!at_number(parser))
        scan_throw_expected(parser, "a number");
    if (parser->at[1 + strspn(parser->at + 1, "0123456789")] != '.')
        return (IrLiteral){.bits = scan_integer(parser)};
    const char *end;
    IrLiteral literal = {.is_decimal = true, .decimal = number_read_double(parser->at, &end)};
    scan_skip_to(parser, end);
    return literal;
}

static void parse_nested_literals(Parser *parser, IrOp *op) {
    if (!scan_accept(parser, "[")) {
        PUSH(parser->arena, op->literals, parse_literal(parser));
        return;
    }
    scan_nest(parser);
    do
        parse_nested_literals(parser, op);
    while (scan_accept(parser, ","));
    unnest(parser);
    scan_expect(parser, "]");
}

/* Large constants are printed as their little-endian bytes in hexadecimal; booleans take a bit each. */
static void decode_hex_literals(Parser *parser, IrOp *op, const char *hex, const IrType *type) {
    size_t bits = ELEMENTS[type->element].bits, digits = round_up(bits * type->count, 8) / 4;
    if (!starts_with(hex, "0x") || strlen(hex + 2) != digits)
        arena_throw(parser->arena, "invalid-ir", op->location,
                    "the bytes of this constant do not fill a `%s`", type->name);
    for (size_t index = 0; index < type->count; index++) {
        char number[20] = "0x";
        for (size_t byte = (bits + 7) / 8; byte-- > 0;)
            text_append(number, sizeof number, "%.2s", hex + 2 + 2 * (index * bits / 8 + byte));
        int64_t value;
        if (!number_read_integer(number, 64, &value))
            arena_throw(parser->arena, "invalid-ir", op->location, "`%s` in this constant is not hexadecimal",
                        number);
        PUSH(parser->arena, op->literals, (IrLiteral){.bits = bits == 1 ? value >> index % 8 : value});
    }
}

void parse_constant(Parser *parser, IrOp *op) {
    const char *start = parser->at, *hex = NULL;
    parse_dictionary(parser, op);
    if (parser->at != start)
        op->attribute_text = arena_text(parser->arena, start, (size_t)(parser->token_end - start));
    bool is_boolean = scan_looking_at(parser, "true") || scan_looking_at(parser, "false");
    if (scan_accept(parser, "dense")) {
        scan_expect(parser, "<");
        if (*parser->at == '"')
            hex = scan_string(parser);
        else
            parse_nested_literals(parser, op);
        scan_expect(parser, ">");
    } else {
        PUSH(parser->arena, op->literals, parse_literal(parser));
    }
    const IrType *type = ir_scalar_type(parser->module, ELEMENT_I1);
    if (!is_boolean || scan_looking_at(parser, ":")) {
        scan_expect(parser, ":");
        type = parse_type(parser);
    }
    if (hex)
        decode_hex_literals(parser, op, hex, type);
    EACH (literal, op->literals)
        if (!literal->is_decimal)
            literal->bits = sign_extend((uint64_t)literal->bits, ELEMENTS[type->element].bits);
    parse_add_result(parser, op, type);
}
