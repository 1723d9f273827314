/* Tokens of TTIR text. */
#include "ir/parser.h"

#include "support/number.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
static bool is_word_character(char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '$'; }

const Location *scan_location(Parser *parser, const char *position) {
    if (!parser->file)
        return NULL;
    if (!parser->counted_to || position < parser->counted_to) {
        parser->counted_to = parser->counted_line_start = parser->text;
        parser->counted_lines = 1;
    }
    for (; parser->counted_to < position; parser->counted_to++) {
        if (*parser->counted_to == '\n') {
            parser->counted_lines++;
            parser->counted_line_start = parser->counted_to + 1;
        }
    }
    Location *location = NEW(parser->arena, Location);
    location->file = parser->file;
    location->line = parser->counted_lines;
    location->column = (uint32_t)(position - parser->counted_line_start);
    return location;
}

void scan_throw(Parser *parser, const char *format, ...) {
    const Location *location = scan_location(parser, parser->at);
    va_list arguments;
    va_start(arguments, format);
    diagnostic_set_with_list(parser->arena->diagnostic, SEVERITY_BAD_INPUT, "invalid-ir", location, format,
                             arguments);
    va_end(arguments);
    arena_escape(parser->arena);
}

void scan_throw_expected(Parser *parser, const char *what) {
    if (!*parser->at)
        scan_throw(parser, "expected %s, but the text ends here", what);
    size_t length = strcspn(parser->at, " \t\r\n");
    scan_throw(parser, "expected %s, found `%.*s`", what, (int)MIN(length, 30U), parser->at);
}

void scan_skip_to(Parser *parser, const char *position) {
    parser->token_end = position;
    for (;;) {
        position += strspn(position, " \t\r\n");
        if (position[0] != '/' || position[1] != '/')
            break;
        position += strcspn(position, "\n");
    }
    parser->at = position;
}

bool scan_looking_at(const Parser *parser, const char *token) {
    size_t length = strlen(token);
    return strncmp(parser->at, token, length) == 0 &&
           !(is_word_character(token[length - 1]) && is_word_character(parser->at[length]));
}

bool scan_on_same_line(const Parser *parser) {
    return !memchr(parser->token_end, '\n', (size_t)(parser->at - parser->token_end));
}

bool scan_accept(Parser *parser, const char *token) {
    if (!scan_looking_at(parser, token))
        return false;
    scan_skip_to(parser, parser->at + strlen(token));
    return true;
}

void scan_expect(Parser *parser, const char *token) {
    if (!scan_accept(parser, token))
        scan_throw_expected(parser, arena_format(parser->arena, "`%s`", token));
}

bool scan_at_word(const Parser *parser) { return is_letter(*parser->at); }

static TextSpan take(Parser *parser, const char *start, const char *end) {
    scan_skip_to(parser, end);
    return (TextSpan){start, (size_t)(end - start)};
}

TextSpan scan_word(Parser *parser) {
    if (!scan_at_word(parser))
        scan_throw_expected(parser, "a word");
    const char *end = parser->at;
    while (is_word_character(*end))
        end++;
    return take(parser, parser->at, end);
}

TextSpan scan_name(Parser *parser, char sigil) {
    if (*parser->at != sigil || !is_word_character(parser->at[1]))
        scan_throw_expected(parser, arena_format(parser->arena, "a name that starts with `%c`", sigil));
    const char *end = parser->at + 1;
    while (is_word_character(*end) || (*end == '-' && end[1] != '>'))
        end++;
    return take(parser, parser->at + 1, end);
}

static const char *closing_quote(Parser *parser) {
    const char *end = parser->at + 1;
    for (; *end != '"'; end++) {
        end += *end == '\\';
        if (!*end || *end == '\n')
            scan_throw(parser, "this string has no closing quote");
    }
    return end;
}

static int hex_digit(char c) {
    const char *digits = "0123456789abcdef", *found = c > ' ' ? strchr(digits, c | 0x20) : NULL;
    return found ? (int)(found - digits) : -1;
}

const char *scan_string(Parser *parser) {
    if (*parser->at != '"')
        scan_throw_expected(parser, "a string");
    const char *end = closing_quote(parser);
    char *text = arena_allocate(parser->arena, (size_t)(end - parser->at), 1), *out = text;
    for (const char *in = parser->at + 1; in < end; in++) {
        if (*in != '\\') {
            *out++ = *in;
        } else if (hex_digit(in[1]) >= 0 && hex_digit(in[2]) >= 0) {
            *out++ = (char)(hex_digit(in[1]) * 16 + hex_digit(in[2]));
            in += 2;
        } else {
            in++;
            *out++ = (char)(*in == 'n' ? '\n' : *in == 't' ? '\t' : *in);
        }
    }
    scan_skip_to(parser, end + 1);
    return text;
}

const char *scan_text(Parser *parser) {
    scan_accept(parser, "@");
    if (*parser->at == '"')
        return scan_string(parser);
    TextSpan word = scan_word(parser);
    return arena_text(parser->arena, word.start, word.length);
}

int64_t scan_integer(Parser *parser) {
    const char *end = parser->at + (*parser->at == '-');
    if (!is_digit(*end))
        scan_throw_expected(parser, "a whole number");
    bool is_hex = starts_with(end, "0x");
    end += is_hex ? 2 + strspn(end + 2, "0123456789abcdefABCDEF") : strspn(end, "0123456789");
    char digits[32] = "";
    int64_t value;
    text_append(digits, sizeof digits, "%.*s", (int)MIN(end - parser->at, 30), parser->at);
    if (!number_read_integer(digits, 64, &value))
        scan_throw(parser, "`%s` does not fit in 64 bits", digits);
    scan_skip_to(parser, end);
    return value;
}

void scan_nest(Parser *parser) {
    if (++parser->depth > IR_MAX_NESTING)
        arena_throw(parser->arena, "limit", scan_location(parser, parser->at),
                    "the IR nests more than %d deep", IR_MAX_NESTING);
}

void scan_skip_token(Parser *parser) {
    static const char openers[] = "([{<", closers[] = ")]}>";
    if (!*parser->at)
        scan_throw_expected(parser, "more IR");
    const char *opener = strchr(openers, *parser->at);
    if (opener) {
        scan_nest(parser);
        scan_skip_to(parser, parser->at + 1);
        while (*parser->at != closers[opener - openers])
            scan_skip_token(parser);
        unnest(parser);
    }
    if (*parser->at == '"')
        scan_skip_to(parser, closing_quote(parser) + 1);
    else if (scan_at_word(parser))
        scan_word(parser);
    else if (!scan_accept(parser, "->"))
        scan_skip_to(parser, parser->at + 1);
}
