/* What the three parts of the parser share. */
#pragma once

#include "ptx/program.h"
#include "support/table.h"

typedef struct PtxFunction PtxFunction;

/* What a name stands for. */
typedef struct {
    enum { PTX_NAMES_VALUE, PTX_NAMES_RANGE, PTX_NAMES_VARIABLE, PTX_NAMES_FUNCTION, PTX_NAMES_TARGETS } what;
    PtxValue value; /* a register, a label or a variable's address; for a range, its type */
    uint32_t count; /* the registers of a range, or the bytes of a variable */
    PtxSpace space; /* of a variable */
    PtxOperand targets;
    PtxFunction *function;
} PtxSymbol;

struct PtxFunction {
    const char *name;
    PtxValue label, return_address;
    LIST(PtxSymbol *) results, parameters;
    LIST(PtxFunction *) callees;
    bool has_body;
    enum { PTX_UNSEEN, PTX_OPEN, PTX_CLOSED } visit;
};

typedef struct PtxScope {
    Table symbols, ranges;
    struct PtxScope *outer;
    uint32_t depth;
} PtxScope;

/* A label that is used, perhaps before its line. */
typedef struct {
    PtxOperand *operand;
    uint32_t part;
    const char *name;
    PtxScope *scope;
} PtxJump;

/* The file of a location, which is known only at the end: by its number, or else by how its name ends. */
typedef struct {
    Location *location;
    uint64_t number;
} PtxFileUse;

typedef struct {
    Arena *arena;
    PtxProgram *program;
    const char *text, *at;
    bool is_inline;    /* then registers need no declaration, and the last `;` may be missing */
    bool has_clusters; /* known before the kernel says so, as functions may come first */
    bool is_in_asm;    /* where LLVM's `.loc` counts the rows of the asm as lines of the source */
    PtxScope *scope, *module;
    PtxFunction *function, *kernel;
    Table opcodes, files, places;
    LIST(PtxJump) jumps;
    LIST(PtxFileUse) file_uses;
    LIST(const char *) file_names;
    LIST(PtxSymbol *) dynamic_shared;
    const Location *location;
    PtxValue carry;
} PtxParser;

/* scan.c */
_Noreturn void ptx_throw(PtxParser *p, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void ptx_throw_unreadable(PtxParser *p);
/* The next character that is not blank or in a comment. */
char ptx_peek(PtxParser *p);
bool ptx_accept(PtxParser *p, char wanted);
void ptx_expect(PtxParser *p, char wanted);
bool ptx_accept_word(PtxParser *p, const char *wanted);
/* A name, a directive, or an opcode with its modifiers. */
const char *ptx_scan_word(PtxParser *p);
PtxValue ptx_scan_number(PtxParser *p);
uint32_t ptx_scan_count(PtxParser *p, uint32_t most);
const char *ptx_scan_string(PtxParser *p);
void ptx_skip_past(PtxParser *p, char last);
void ptx_open_scope(PtxParser *p);
PtxSymbol *ptx_declare(PtxParser *p, PtxScope *scope, const char *name, PtxSymbol symbol);
PtxSymbol *ptx_look_up(PtxParser *p, PtxScope *scope, const char *name);

/* parse_module.c */
PtxSymbol *ptx_parse_variable(PtxParser *p, const char *space, bool is_external);
void ptx_parse_location(PtxParser *p);

/* parse_body.c. Reads up to the `}` that closes the present scope, or the end of inline PTX. */
void ptx_parse_body(PtxParser *p);
void ptx_add_label(PtxParser *p, PtxValue label);
void ptx_add_instruction(PtxParser *p, PtxOpcode opcode, const PtxValue *values, uint32_t count);

static inline PtxValue ptx_new_label(PtxProgram *program) {
    return (PtxValue){.place = program->label_count++, .kind = PTX_TARGET};
}
