/* The words and numbers of PTX, and the scopes of its names. */
#include "cpu/formats.h"
#include "ptx/parser.h"
#include "support/number.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_WORD = 4096, MAX_SCOPE_DEPTH = 64 };

void ptx_throw(PtxParser *p, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    /* The files of `.loc` lines come last, so their names may not be known yet. */
    diagnostic_set_with_list(p->arena->diagnostic, SEVERITY_BAD_INPUT, "unsupported",
                             p->program->settings.fallback, format, arguments);
    va_end(arguments);
    uint32_t line = 1;
    for (const char *at = p->text; at < p->at; at++)
        line += *at == '\n';
    if (!p->is_inline && p->location && p->location->line)
        diagnostic_add_detail(p->arena->diagnostic, "at line %u of the PTX, from line %u of the source", line,
                              p->location->line);
    else if (!p->is_inline)
        diagnostic_add_detail(p->arena->diagnostic, "at line %u of the PTX", line);
    arena_escape(p->arena);
}

void ptx_throw_unreadable(PtxParser *p) {
    const char *what = p->is_inline ? "this inline PTX" : "this PTX";
    if (!ptx_peek(p))
        ptx_throw(p, "cannot read %s: it ends too soon", what);
    ptx_throw(p, "cannot read %s at `%.*s`", what, (int)MIN(strcspn(p->at, "\n"), 20U), p->at);
}

char ptx_peek(PtxParser *p) {
    for (;;) {
        p->at += strspn(p->at, " \t\r\n\\");
        if (*p->at != '/')
            return *p->at;
        if (p->at[1] == '/') {
            p->is_in_asm = starts_with(p->at, "// begin inline asm") ||
                           (p->is_in_asm && !starts_with(p->at, "// end inline asm"));
            p->at += strcspn(p->at, "\n");
        } else if (p->at[1] == '*') {
            const char *end = strstr(p->at + 2, "*/");
            p->at = end ? end + 2 : strchr(p->at, '\0');
        } else {
            return '/';
        }
    }
}

bool ptx_accept(PtxParser *p, char wanted) {
    const bool is_there = ptx_peek(p) == wanted;
    p->at += is_there;
    return is_there;
}

void ptx_expect(PtxParser *p, char wanted) {
    if (!ptx_accept(p, wanted))
        ptx_throw_unreadable(p);
}

static size_t word_length(const char *start) {
    const char *at = start;
    for (;;) {
        if (isalnum((unsigned char)*at) || *at == '_' || *at == '$' || *at == '%' || *at == '.')
            at++;
        else if (*at == ':' && at[1] == ':')
            at += 2;
        else
            return (size_t)(at - start);
    }
}

bool ptx_accept_word(PtxParser *p, const char *wanted) {
    const bool is_there = ptx_peek(p) && starts_with(p->at, wanted) && word_length(p->at) == strlen(wanted);
    p->at += is_there ? strlen(wanted) : 0;
    return is_there;
}

/* LLVM's `${1}` is `$1`, and its `${:uid}` a number that is new each time. */
static const char *scan_inline_word(PtxParser *p) {
    char word[MAX_WORD] = "";
    for (size_t length; strlen(word) < MAX_WORD - 1;) {
        length = word_length(p->at);
        text_append(word, sizeof word, "%.*s", (int)MIN(length, (size_t)MAX_WORD), p->at);
        p->at += length;
        if (!length || p->at[-1] != '$' || *p->at != '{' || !strchr(p->at, '}'))
            break;
        text_append(word, sizeof word, "%.*s", (int)MIN(strspn(p->at + 1, "0123456789"), 10U), p->at + 1);
        p->at = strchr(p->at, '}') + 1;
    }
    return arena_text(p->arena, word, strlen(word));
}

const char *ptx_scan_word(PtxParser *p) {
    ptx_peek(p);
    /* A directive ends at the next dot, as in `.reg.b32`. */
    const size_t whole = word_length(p->at);
    const char *dot = *p->at == '.' ? memchr(p->at + 1, '.', whole - 1) : NULL;
    const size_t length = dot ? (size_t)(dot - p->at) : whole;
    if (!length || length >= MAX_WORD)
        ptx_throw_unreadable(p);
    if (p->is_inline && !dot)
        return scan_inline_word(p);
    p->at += length;
    return arena_text(p->arena, p->at - length, length);
}

static PtxValue scan_magnitude(PtxParser *p) {
    if (!isdigit((unsigned char)ptx_peek(p)) && *p->at != '.')
        ptx_throw_unreadable(p);
    const int prefix = *p->at == '0' ? tolower((unsigned char)p->at[1]) : 0;
    const char after_digits = p->at[strspn(p->at, "0123456789")];
    PtxValue number = {.kind = PTX_CONSTANT};
    char *end;
    if (prefix == 'f' || prefix == 'd' || prefix == 'b') {
        number.bits = strtoull(p->at + 2, &end, prefix == 'b' ? 2 : 16);
        number.literal = prefix == 'f' ? PTX_SINGLE : PTX_DOUBLE * (prefix == 'd');
        p->at = end;
    } else if (after_digits == '.' || tolower((unsigned char)after_digits) == 'e') {
        number.bits = bits_of_double(number_read_double(p->at, &p->at));
        number.literal = PTX_DOUBLE;
    } else {
        number.bits = strtoull(p->at, &end, 0);
        number.literal = prefix == 'x' ? PTX_RAW : PTX_DECIMAL;
        p->at = end;
    }
    p->at += *p->at == 'U';
    if (word_length(p->at))
        ptx_throw_unreadable(p);
    return number;
}

PtxValue ptx_scan_number(PtxParser *p) {
    const bool is_negative = ptx_accept(p, '-');
    if (!is_negative)
        ptx_accept(p, '+');
    PtxValue number = scan_magnitude(p);
    if (is_negative && number.literal >= PTX_SINGLE)
        number.bits ^= (uint64_t)1 << (number.literal == PTX_SINGLE ? 31 : 63);
    else if (is_negative)
        number.bits = -number.bits;
    return number;
}

uint32_t ptx_scan_count(PtxParser *p, uint32_t most) {
    const uint64_t count = ptx_scan_number(p).bits;
    if (count > most)
        ptx_throw(p, "this PTX has %" PRIu64 " where the limit is %u", count, most);
    return (uint32_t)count;
}

const char *ptx_scan_string(PtxParser *p) {
    ptx_expect(p, '"');
    LIST(char) text = {0};
    while (*p->at && *p->at != '"') {
        char next = *p->at++;
        if (next == '\\' && strspn(p->at, "01234567") >= 3) {
            next = (char)((p->at[0] - '0') << 6 | (p->at[1] - '0') << 3 | (p->at[2] - '0'));
            p->at += 3;
        } else if (next == '\\' && *p->at) {
            next = *p->at++;
        }
        PUSH(p->arena, text, next);
    }
    ptx_expect(p, '"');
    PUSH(p->arena, text, '\0');
    return text.items;
}

void ptx_skip_past(PtxParser *p, char last) {
    const char *found = strchr(p->at, last);
    p->at = found ? found + 1 : strchr(p->at, '\0');
}

void ptx_open_scope(PtxParser *p) {
    PtxScope *scope = NEW(p->arena, PtxScope);
    *scope = (PtxScope){.outer = p->scope, .depth = p->scope ? p->scope->depth + 1 : 0};
    if (scope->depth > MAX_SCOPE_DEPTH)
        ptx_throw(p, "this PTX nests more than %d scopes", MAX_SCOPE_DEPTH);
    p->scope = scope;
}

PtxSymbol *ptx_declare(PtxParser *p, PtxScope *scope, const char *name, PtxSymbol symbol) {
    PtxSymbol *kept = arena_copy(p->arena, &symbol, sizeof symbol);
    *table_place(p->arena, symbol.what == PTX_NAMES_RANGE ? &scope->ranges : &scope->symbols, name,
                 strlen(name)) = kept;
    return kept;
}

/* A register of a range such as `%r<100>` is made when it is first used. */
PtxSymbol *ptx_look_up(PtxParser *p, PtxScope *scope, const char *name) {
    size_t stem = strlen(name);
    while (stem && isdigit((unsigned char)name[stem - 1]))
        stem--;
    for (; scope; scope = scope->outer) {
        PtxSymbol *symbol = table_find(&scope->symbols, name, strlen(name));
        if (symbol)
            return symbol;
        const PtxSymbol *range = name[stem] ? table_find(&scope->ranges, name, stem) : NULL;
        if (range && strtoull(name + stem, NULL, 10) < range->count)
            return ptx_declare(p, scope, name,
                               (PtxSymbol){.value = ptx_new_register(p->program, range->value.type)});
    }
    return NULL;
}
