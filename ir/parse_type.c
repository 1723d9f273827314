#include "ir/parser.h"

static const IrType *parse_element(Parser *parser) {
    const char *start = parser->at;
    if (!scan_at_word(parser))
        scan_throw_expected(parser, "a type");
    TextSpan word = scan_word(parser), bare = word;
    bool has_sign = starts_with(word.start, "si") || starts_with(word.start, "ui");
    if (has_sign)
        bare = (TextSpan){word.start + 1, word.length - 1};
    for (Element element = 0; element < ELEMENT_POINTER; element++)
        if (span_is(bare, ELEMENTS[element].ir_name))
            return ir_type(parser->module, (IrType){.element = element, .is_unsigned = *start == 'u'});
    arena_throw(parser->arena, "unsupported", scan_location(parser, start),
                "the type `%.*s` is not supported", (int)MIN(word.length, 60U), word.start);
}

static void add_side(Parser *parser, IrType *type) {
    const char *start = parser->at;
    int64_t side = starts_with(start, "0x") ? 0 : scan_integer(parser);
    if (side < 0 || !is_power_of_two((uint64_t)side))
        arena_throw(parser->arena, "invalid-ir", scan_location(parser, start),
                    "the sides of a block must be powers of two, not %lld", (long long)side);
    if (type->rank == IR_MAX_RANK || side > IR_MAX_ELEMENTS / type->count)
        arena_throw(parser->arena, "limit", scan_location(parser, start),
                    "a block may have at most %d elements and %d axes", IR_MAX_ELEMENTS, IR_MAX_RANK);
    type->shape[type->rank++] = (uint32_t)side;
    type->count *= (uint32_t)side;
    if (*parser->at != 'x')
        scan_throw_expected(parser, "`x`");
    scan_skip_to(parser, parser->at + 1);
}

static const IrType *parse_any_type(Parser *parser);

/* Such as `64x32xf16`. */
static IrType parse_shape_and_element(Parser *parser) {
    IrType type = {.count = 1};
    while (*parser->at >= '0' && *parser->at <= '9')
        add_side(parser, &type);
    const IrType *element = parse_any_type(parser);
    if (element->rank || element->kind != IR_BLOCK)
        scan_throw(parser, "the elements of a block cannot be `%s`", element->name);
    if (scan_looking_at(parser, ","))
        arena_throw(parser->arena, "unsupported", scan_location(parser, parser->at),
                    "this block has a GPU layout, as in a .ttgir file: pass the .ttir file instead");
    type.element = element->element;
    type.pointee = element->pointee;
    type.is_unsigned = element->is_unsigned;
    return type;
}

static const IrType *window_type(Parser *parser, IrTypeKind kind, IrType block) {
    if (block.kind != IR_BLOCK || block.rank < 1 || block.rank > IR_MAX_WINDOW_RANK)
        scan_throw(parser, "a block pointer or descriptor needs a block of 1 to %d axes", IR_MAX_WINDOW_RANK);
    block.kind = kind;
    return ir_type(parser->module, block);
}

const IrType *parse_pointer_type(Parser *parser) {
    scan_accept(parser, "!tt.ptr");
    scan_expect(parser, "<");
    const IrType *pointee = parse_type(parser);
    if (scan_accept(parser, ","))
        scan_skip_token(parser); /* the address space */
    scan_expect(parser, ">");
    if (pointee->rank)
        return window_type(parser, IR_BLOCK_POINTER, *pointee);
    return ir_type(parser->module, (IrType){.element = ELEMENT_POINTER, .pointee = pointee});
}

const IrType *parse_descriptor_type(Parser *parser) {
    scan_accept(parser, "!tt.tensordesc");
    scan_expect(parser, "<");
    /* Triton 3.6 wraps the block in `tensor<>`; later releases do not. */
    IrType block =
        scan_looking_at(parser, "tensor") ? *parse_any_type(parser) : parse_shape_and_element(parser);
    scan_expect(parser, ">");
    return window_type(parser, IR_DESCRIPTOR, block);
}

static const IrType *parse_any_type(Parser *parser) {
    const IrType *type;
    scan_nest(parser);
    if (scan_accept(parser, "tensor")) {
        scan_expect(parser, "<");
        type = ir_type(parser->module, parse_shape_and_element(parser));
        scan_expect(parser, ">");
    } else if (scan_looking_at(parser, "!tt.ptr")) {
        type = parse_pointer_type(parser);
    } else if (scan_looking_at(parser, "!tt.tensordesc")) {
        type = parse_descriptor_type(parser);
    } else {
        scan_accept(parser, "!");
        type = parse_element(parser);
    }
    unnest(parser);
    return type;
}

const IrType *parse_type(Parser *parser) {
    const IrType *type = parse_any_type(parser);
    return type->kind == IR_BLOCK && type->is_unsigned ? ir_block_type(parser->module, type, type) : type;
}

IrTypeList parse_types(Parser *parser) {
    IrTypeList types = {0};
    do
        PUSH(parser->arena, types, parse_type(parser));
    while (scan_accept(parser, ","));
    return types;
}

IrTypeList parse_result_types(Parser *parser) {
    IrTypeList types = {0};
    if (!scan_accept(parser, "(")) {
        PUSH(parser->arena, types, parse_type(parser));
    } else if (!scan_accept(parser, ")")) {
        types = parse_types(parser);
        scan_expect(parser, ")");
    }
    return types;
}
