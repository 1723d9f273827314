/* Source locations, and the `#name = loc(...)` aliases that may be defined after their use. */
#include "ir/parser.h"

typedef struct {
    const char *definition; /* just behind the alias's name */
    const Location *location;
    bool is_parsed;
} Alias;

void parse_find_aliases(Parser *parser) {
    for (const char *line = parser->text; *line; line += strcspn(line, "\n")) {
        line += strspn(line, " \t\r\n");
        if (*line != '#')
            continue;
        size_t length = strcspn(line + 1, " \t\r\n=");
        Alias *alias = NEW(parser->arena, Alias);
        alias->definition = line + 1 + length;
        *table_place(parser->arena, &parser->aliases, line + 1, length) = alias;
    }
}

static const Location *parse_place(Parser *parser);

static const Location *parse_alias(Parser *parser) {
    TextSpan name = scan_name(parser, '#');
    Alias *alias = table_find(&parser->aliases, name.start, name.length);
    if (!alias)
        return NULL; /* a function cut out of a larger file still runs */
    if (!alias->is_parsed) {
        const char *resume = parser->token_end;
        scan_skip_to(parser, alias->definition);
        scan_expect(parser, "=");
        scan_expect(parser, "loc");
        scan_expect(parser, "(");
        alias->location = parse_place(parser);
        alias->is_parsed = true;
        scan_skip_to(parser, resume);
    }
    return alias->location;
}

static const Location *parse_call_site(Parser *parser) {
    scan_expect(parser, "(");
    const Location *callee = parse_place(parser);
    scan_expect(parser, "at");
    const Location *caller = parse_place(parser);
    scan_expect(parser, ")");
    return ir_called_from(parser->arena, callee, caller);
}

/* Of several places that an optimizer has merged, the first stands for all. */
static const Location *parse_fused(Parser *parser) {
    if (scan_looking_at(parser, "<"))
        scan_skip_token(parser);
    scan_expect(parser, "[");
    const Location *first = NULL;
    do {
        const Location *next = parse_place(parser);
        first = first && first->file ? first : next;
    } while (scan_accept(parser, ","));
    scan_expect(parser, "]");
    return first;
}

static const Location *parse_file_or_name(Parser *parser) {
    Location *location = NEW(parser->arena, Location);
    const char *text = scan_string(parser);
    if (scan_accept(parser, ":")) {
        location->file = text;
        location->line = (uint32_t)scan_integer(parser);
        location->column = scan_accept(parser, ":") ? (uint32_t)scan_integer(parser) : 0;
        if (scan_accept(parser, "to"))
            while (!scan_looking_at(parser, ")") && !scan_looking_at(parser, "at") &&
                   !strchr(",]", *parser->at))
                scan_skip_token(parser);
        return location;
    }
    if (scan_accept(parser, "(")) {
        const Location *inner = parse_place(parser);
        scan_expect(parser, ")");
        if (inner)
            *location = *inner;
    }
    location->name = text;
    location->first_name = location->first_name ? location->first_name : text;
    return location;
}

static const Location *parse_place(Parser *parser) {
    const Location *location = NULL;
    scan_nest(parser);
    if (*parser->at == '#')
        location = parse_alias(parser);
    else if (scan_accept(parser, "callsite"))
        location = parse_call_site(parser);
    else if (scan_accept(parser, "fused"))
        location = parse_fused(parser);
    else if (!scan_accept(parser, "unknown"))
        location = parse_file_or_name(parser);
    unnest(parser);
    return location;
}

const Location *parse_location(Parser *parser, const Location *otherwise) {
    if (!scan_accept(parser, "loc"))
        return otherwise;
    scan_expect(parser, "(");
    const Location *location = parse_place(parser);
    scan_expect(parser, ")");
    if (!location || location->file || !otherwise)
        return location ? location : otherwise;
    Location *named = arena_copy(parser->arena, otherwise, sizeof *named);
    named->name = location->name;
    return named;
}
