#include "session/report.h"

#include "support/file.h"

#include <stdlib.h>

enum { LONGEST_EXCERPT = 160, MOST_CALLERS = 8 };

#define BOLD "\033[1m"
#define RED "\033[1;31m"
#define YELLOW "\033[1;33m"
#define BLUE "\033[1;34m"
#define PLAIN "\033[0m"

/* The bytes of the character that starts `text`, or 0 if they are not UTF-8. */
static size_t character_bytes(const unsigned char *text, size_t length) {
    const unsigned lead = text[0];
    const size_t bytes = lead < 0x80   ? 1
                         : lead < 0xc2 ? 0
                         : lead < 0xe0 ? 2
                         : lead < 0xf0 ? 3
                         : lead < 0xf5 ? 4
                                       : 0;
    if (bytes > length)
        return 0;
    uint32_t code = lead & (0xffU >> (bytes + 1));
    for (size_t i = 1; i < bytes; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    const bool is_overlong = (bytes == 3 && code < 0x800) || (bytes == 4 && code < 0x10000);
    return is_overlong || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : bytes;
}

static void print_characters(FILE *out, const char *text, size_t length, bool allows_controls) {
    const unsigned char *at = (const unsigned char *)text;
    for (size_t bytes; length; at += bytes, length -= bytes) {
        bytes = character_bytes(at, length);
        const bool is_control = (*at < ' ' && *at != '\t' && *at != '\n') || *at == 0x7f ||
                                (bytes == 2 && *at == 0xc2 && at[1] < 0xa0);
        if (bytes && (allows_controls || !is_control))
            fwrite(at, 1, bytes, out);
        else
            fputc('?', out);
        bytes = MAX(bytes, 1U);
    }
}

void report_print_safely(FILE *out, const char *text, size_t length) {
    print_characters(out, text, length, false);
}

static void print_text(FILE *out, const char *text) { report_print_safely(out, text, strlen(text)); }
static const char *paint(bool in_colour, const char *colour) { return in_colour ? colour : ""; }

static void print_excerpt(FILE *out, const Kernel *kernel, const Location *location, bool in_colour) {
    size_t length;
    const char *line = kernel_source_line(kernel, location, &length);
    if (!line)
        return;
    const size_t column = MIN(location->column, length);
    const size_t skipped =
        length > LONGEST_EXCERPT && column > LONGEST_EXCERPT / 2 ? column - LONGEST_EXCERPT / 2 : 0;
    const int width = MAX(snprintf(NULL, 0, "%u", location->line), 2) + 2;
    fprintf(out, "%s%*u |%s ", paint(in_colour, BLUE), width, location->line, paint(in_colour, PLAIN));
    report_print_safely(out, line + skipped, MIN(length - skipped, (size_t)LONGEST_EXCERPT));
    fprintf(out, "\n%s%*s |%s ", paint(in_colour, BLUE), width, "", paint(in_colour, PLAIN));
    for (size_t i = skipped; i < column; i++)
        if ((line[i] & 0xc0) != 0x80)
            fputc(line[i] == '\t' ? '\t' : ' ', out);
    fprintf(out, "%s^%s\n", paint(in_colour, RED), paint(in_colour, PLAIN));
}

static void print_place(FILE *out, const Location *location, bool in_colour) {
    fprintf(out, "  %s-->%s ", paint(in_colour, BLUE), paint(in_colour, PLAIN));
    print_text(out, location->file);
    fprintf(out, ":%u:%u", location->line, location->column + 1);
}

static void print_callers(FILE *out, const Location *location, bool in_colour) {
    for (unsigned depth = 0; location && location->caller && depth < MOST_CALLERS; depth++) {
        location = location->caller;
        print_place(out, location, in_colour);
        fputs(" makes the call\n", out);
    }
}

static void print_diagnostic(FILE *out, const Diagnostic *diagnostic, const Kernel *kernel, bool in_colour) {
    const bool is_warning = diagnostic->severity == SEVERITY_WARNING;
    fprintf(out, "%s%s[%s]%s%s: ", paint(in_colour, is_warning ? YELLOW : RED),
            is_warning ? "warning" : "error", diagnostic->kind, paint(in_colour, PLAIN),
            paint(in_colour, BOLD));
    print_text(out, diagnostic->message);
    fprintf(out, "%s\n", paint(in_colour, PLAIN));
    const Location *location = kernel_users_location(diagnostic->location);
    if (location) {
        print_place(out, location, in_colour);
        if (kernel && kernel->original && *kernel->original->name) {
            fputs(" in ", out);
            print_text(out, kernel->original->name);
        }
        if (diagnostic->in_program)
            fprintf(out, ", program (%u, %u, %u)", diagnostic->program[0], diagnostic->program[1],
                    diagnostic->program[2]);
        fputc('\n', out);
        print_excerpt(out, kernel, location, in_colour);
    }
    for (const char *line = diagnostic->detail; *line; line += strspn(line, "\n")) {
        fputs("   ", out);
        report_print_safely(out, line, strcspn(line, "\n"));
        fputc('\n', out);
        line += strcspn(line, "\n");
    }
    print_callers(out, location, in_colour);
    for (const Note *note = diagnostic->notes; note < diagnostic->notes + diagnostic->note_count; note++) {
        print_place(out, kernel_users_location(note->location), in_colour);
        fputc(' ', out);
        print_text(out, note->text);
        fputc('\n', out);
        if (!location || kernel_users_location(note->location)->line != location->line)
            print_excerpt(out, kernel, kernel_users_location(note->location), in_colour);
    }
}

char *report_render(const Diagnostic *diagnostic, const Kernel *kernel, bool in_colour) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    print_diagnostic(out, diagnostic, kernel, in_colour);
    fclose(out);
    return text;
}

json_t *report_json_text(const char *text) {
    json_t *string = json_string(text);
    char *cleaned = NULL;
    size_t size;
    FILE *out = string ? NULL : open_memstream(&cleaned, &size);
    if (!out)
        return string;
    print_characters(out, text, strlen(text), true);
    fclose(out);
    string = json_string(cleaned);
    free(cleaned);
    return string;
}

/* A baseline knows a line by its text, and SARIF needs it to count characters where Triton counts bytes. */
static void add_locations(json_t *locations, json_t *sources, const Kernel *kernel,
                          const Location *location) {
    for (location = kernel_users_location(location); location; location = location->caller) {
        json_array_append_new(locations, json_pack("{so sI sI}", "file", report_json_text(location->file),
                                                   "line", (json_int_t)location->line, "column",
                                                   (json_int_t)location->column + 1));
        size_t length = 0;
        const char *line = kernel_source_line(kernel, location, &length);
        char text[4 * LONGEST_EXCERPT];
        snprintf(text, sizeof text, "%.*s", (int)MIN(length, sizeof text), line ? line : "");
        json_array_append_new(sources, report_json_text(text));
    }
}

json_t *report_as_json(const Diagnostic *diagnostic, const Kernel *kernel) {
    json_t *locations = json_array(), *sources = json_array();
    add_locations(locations, sources, kernel, diagnostic->location);
    for (uint32_t i = 0; i < diagnostic->note_count; i++)
        add_locations(locations, sources, kernel, diagnostic->notes[i].location);
    json_t *finding =
        json_pack("{ss ss so so so so so}", "kind", diagnostic->kind, "severity",
                  diagnostic->severity == SEVERITY_WARNING ? "warning" : "error", "message",
                  report_json_text(diagnostic->message), "detail", report_json_text(diagnostic->detail),
                  "kernel", report_json_text(kernel && kernel->original ? kernel->original->name : ""),
                  "locations", locations, "sources", sources);
    if (diagnostic->in_program)
        json_object_set_new(finding, "program",
                            json_pack("[III]", (json_int_t)diagnostic->program[0],
                                      (json_int_t)diagnostic->program[1],
                                      (json_int_t)diagnostic->program[2]));
    return finding;
}

static bool dump_json(FILE *out, const void *document, Diagnostic *error) {
    if (json_dumpf(document, out, JSON_INDENT(2)) != 0 && !ferror(out))
        return out_of_memory(error);
    fputc('\n', out);
    return true;
}

bool report_write_json(const char *path, const json_t *document, Diagnostic *error) {
    return file_write(path, dump_json, document, error);
}
