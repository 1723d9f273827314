/* What the files of the parser share. */
#pragma once

#include "ir/ir.h"

typedef struct {
    const char *start;
    size_t length;
} TextSpan;

/* The names that a region adds, to be forgotten at its end. */
typedef struct NameScope {
    LIST(TextSpan) value_names;
    Table labels;
    IrRegion *region;
} NameScope;

typedef struct {
    IrModule *module;
    Arena *arena;
    const char *file, *text;
    const char *at;         /* the start of the next token */
    const char *token_end;  /* the end of the last one */
    const char *counted_to; /* line numbers are counted lazily, up to here */
    const char *counted_line_start;
    uint32_t counted_lines;
    unsigned depth;
    Table opcodes, values, aliases;
    NameScope *scope;
    IrBlock *block;
} Parser;

/* scan.c: tokens. Each function that consumes one also skips the space and comments behind it. */

_Noreturn void scan_throw(Parser *parser, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void scan_throw_expected(Parser *parser, const char *what);
/* A position in the IR text itself. Text that we wrote has no file, and gives NULL. */
const Location *scan_location(Parser *parser, const char *position);
void scan_skip_to(Parser *parser, const char *position);
bool scan_looking_at(const Parser *parser, const char *token);
bool scan_on_same_line(const Parser *parser);
bool scan_accept(Parser *parser, const char *token);
void scan_expect(Parser *parser, const char *token);
bool scan_at_word(const Parser *parser);
TextSpan scan_word(Parser *parser);
/* A name behind `sigil`, such as %x, ^bb1 or #loc. */
TextSpan scan_name(Parser *parser, char sigil);
const char *scan_string(Parser *parser);
/* A keyword, a string or an @symbol. */
const char *scan_text(Parser *parser);
int64_t scan_integer(Parser *parser);
/* Steps over a string, a word, a group in brackets or else one character. */
void scan_skip_token(Parser *parser);
void scan_nest(Parser *parser);
static inline void unnest(Parser *parser) { parser->depth--; }
static inline bool span_is(TextSpan span, const char *text) {
    return strlen(text) == span.length && memcmp(span.start, text, span.length) == 0;
}

/* parse_type.c */

const IrType *parse_type(Parser *parser);
/* These take the type with or without its `!tt.ptr` or `!tt.tensordesc`. */
const IrType *parse_pointer_type(Parser *parser);
const IrType *parse_descriptor_type(Parser *parser);
IrTypeList parse_types(Parser *parser);
/* One type, or any number in parentheses. */
IrTypeList parse_result_types(Parser *parser);

/* parse_attribute.c */

void parse_dictionary(Parser *parser, IrOp *op);
/* The `{}` directive. */
void parse_attributes(Parser *parser, IrOp *op);
void parse_constant(Parser *parser, IrOp *op);

/* parse_location.c */

void parse_find_aliases(Parser *parser);
/* Reads `loc(...)` if it is next. Gives `otherwise` if it is not, or if it names no place. */
const Location *parse_location(Parser *parser, const Location *otherwise);

/* parse_op.c */

void parse_operand(Parser *parser, IrOp *op);
void parse_operands(Parser *parser, IrOp *op);
void parse_add_result(Parser *parser, IrOp *op, const IrType *type);
void parse_add_results(Parser *parser, IrOp *op, IrTypeList types);
/* Checks `types` against the operands from `first` on. */
void parse_match_types(Parser *parser, const IrOp *op, uint32_t first, IrTypeList types);
void parse_function_type(Parser *parser, IrOp *op);
void parse_by_syntax(Parser *parser, IrOp *op, const char *syntax);
IrOp *parse_op(Parser *parser);

/* parse_derived.c */

/* False, having read nothing, if the next op is not one of its own. */
bool parse_derived_op(Parser *parser, IrOp *op);

/* parse_module.c */

void parse_function(Parser *parser);

/* parse_control.c */

/* An argument of a region's first block that is declared before the region opens. */
typedef struct {
    TextSpan name;
    const IrType *type;
    const Location *location;
} Parameter;
typedef LIST(Parameter) ParameterList;

void parse_define_values(Parser *parser, TextSpan name, IrValue **values, uint32_t count);
ParameterList parse_parameters(Parser *parser);
void parse_region(Parser *parser, IrRegion *region, ParameterList parameters);
void parse_custom_op(Parser *parser, IrOp *op);
