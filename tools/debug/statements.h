/* As much of Python's syntax as tells where a statement starts and what it assigns. */
#pragma once

#include "support/arena.h"

typedef struct {
    const char *start, *end;
} Text;

typedef struct {
    uint32_t line, last_line, indent;
    Text text; /* without the indentation */
} Statement;

typedef LIST(Statement) Statements;

Statements statement_split(Arena *arena, const char *source);
/* The first statement that ends on `line` or later; the end of the list if there is none. */
const Statement *statement_from(Statements statements, uint32_t line);
/* The character at a location within the statement. */
const char *statement_character_at(const Statement *statement, const Location *location);

enum { MAX_TARGETS = 32 };

/* `a, b = x, y` has two targets and two values; `a, b = f()` has one value; `for a in` has none. */
typedef struct {
    uint32_t target_count, value_count;
    Text targets[MAX_TARGETS], values[MAX_TARGETS];
} Assignment;

/* It has no targets if the statement assigns nothing. */
Assignment statement_read_assignment(const Statement *statement);
/* The name in `x`, `x.to(...)` or `tl.multiple_of(x, ...)`, which may all be `x` itself. Otherwise empty. */
Text statement_copied_name(Text value);

/* The identifier that `text` starts with. */
Text statement_leading_name(const char *text);
static inline Text whole_text(const char *text) { return (Text){text, text + strlen(text)}; }
static inline size_t text_length(Text text) { return (size_t)(text.end - text.start); }
static inline bool text_is(Text text, const char *word) {
    return strlen(word) == text_length(text) && starts_with(text.start, word);
}
static inline const char *skip_blanks(const char *text) { return text + strspn(text, " \t\r\n"); }
