#include "tools/debug/statements.h"

enum { LONGEST_ASSIGNMENT = 1 << 13 };

Text statement_leading_name(const char *text) {
    const char *end = text;
    while (*end == '_' || (*end & 0x80) || ((*end | 0x20) >= 'a' && (*end | 0x20) <= 'z') ||
           (end > text && *end >= '0' && *end <= '9'))
        end++;
    return (Text){text, end};
}

static const char *skip_string(const char *at) {
    const size_t quotes = at[1] == *at && at[2] == *at ? 3 : 1;
    const char *end = at + quotes;
    while (*end && strncmp(end, at, quotes) != 0 && (quotes == 3 || *end != '\n'))
        end += *end == '\\' && end[1] ? 2 : 1;
    return *end == *at ? end + quotes : end;
}

/* The first of `wanted` that is in no bracket, string or comment; or the end. */
static const char *find_outside(Text text, const char *wanted) {
    const char *at = text.start;
    for (unsigned depth = 0; at < text.end && (depth || !strchr(wanted, *at));) {
        depth += strchr("([{", *at) != NULL;
        depth -= depth && strchr(")]}", *at);
        if (*at == '"' || *at == '\'')
            at = skip_string(at);
        else if (*at == '#')
            at += strcspn(at, "\n");
        else
            at += *at == '\\' && at[1] ? 2 + (at[1] == '\r' && at[2]) : 1;
    }
    return MIN(at, text.end);
}

Statements statement_split(Arena *arena, const char *source) {
    Statements statements = {0};
    const char *const end = source + strlen(source);
    for (uint32_t line = 1; source < end; line++) {
        const uint32_t indent = (uint32_t)strspn(source, " \t");
        Statement statement = {line, line, indent, {source + indent, end}};
        statement.text.end = find_outside(statement.text, "\n#");
        for (; source < statement.text.end; source++)
            statement.last_line += *source == '\n';
        if (skip_blanks(statement.text.start) < statement.text.end)
            PUSH(arena, statements, statement);
        source += strcspn(source, "\n");
        source += source < end;
        line = statement.last_line;
    }
    return statements;
}

const Statement *statement_from(Statements statements, uint32_t line) {
    uint32_t low = 0, high = statements.count;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (statements.items[middle].last_line < line)
            low = middle + 1;
        else
            high = middle;
    }
    return statements.items + low;
}

const char *statement_character_at(const Statement *statement, const Location *location) {
    const char *at = statement->text.start - statement->indent;
    for (uint32_t line = statement->line; line < MIN(location->line, statement->last_line); line++)
        at = strchr(at, '\n') + 1;
    return at + MIN(location->column, strcspn(at, "\n"));
}

static Text trim(Text text) {
    text.start = MIN(skip_blanks(text.start), text.end);
    while (text.end > text.start && strchr(" \t\r\n", text.end[-1]))
        text.end--;
    return text;
}

static uint32_t split_tuple(Text text, Text parts[MAX_TARGETS]) {
    text = trim(text);
    if (text_length(text) > 1 && *text.start == '(' &&
        find_outside((Text){text.start + 1, text.end}, ")") == text.end - 1)
        text = trim((Text){text.start + 1, text.end - 1});
    uint32_t count = 0;
    while (text.start < text.end && count < MAX_TARGETS) {
        const char *comma = find_outside(text, ",");
        parts[count++] = trim((Text){text.start, comma});
        text.start = MIN(comma + 1, text.end);
    }
    return count;
}

Assignment statement_read_assignment(const Statement *statement) {
    const Text text = statement->text, first = statement_leading_name(text.start);
    if (text_length(text) > LONGEST_ASSIGNMENT)
        return (Assignment){0};
    if (text_is(first, "for"))
        return (Assignment){.target_count = 1, .targets = {statement_leading_name(skip_blanks(first.end))}};
    const char *equals = find_outside(text, "=");
    if (equals == text.end || equals == text.start || equals[1] == '=' || find_outside(text, ";") < text.end)
        return (Assignment){0};
    Text left = {text.start, find_outside((Text){text.start, equals}, ":")};
    while (left.end > left.start && strchr("+-*/%&|^<>", left.end[-1]))
        left.end--;
    Assignment assignment;
    assignment.target_count = split_tuple(left, assignment.targets);
    assignment.value_count = split_tuple((Text){equals + 1, text.end}, assignment.values);
    for (uint32_t i = 0; i < assignment.target_count; i++)
        if (statement_leading_name(assignment.targets[i].start).end != assignment.targets[i].end)
            return (Assignment){0};
    return text_is(first, "else") ? (Assignment){0} : assignment;
}

Text statement_copied_name(Text value) {
    static const char *const hints[] = {"tl.multiple_of(", "tl.max_contiguous(", "tl.max_constancy("};
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (starts_with(value.start, hints[i])) {
            value.start += strlen(hints[i]);
            value = trim((Text){value.start, find_outside(value, ",")});
            i = (size_t)-1;
        }
    }
    const Text name = statement_leading_name(value.start);
    const bool is_cast = starts_with(name.end, ".to(") && name.end + 4 < value.end &&
                         find_outside((Text){name.end + 4, value.end}, ")") == value.end - 1;
    return name.end == value.end || is_cast ? name : (Text){value.start, value.start};
}
