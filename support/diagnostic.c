#include "support/diagnostic.h"

#include <stdio.h>

void diagnostic_set_with_list(Diagnostic *diagnostic, Severity severity, const char *kind,
                              const Location *location, const char *format, va_list arguments) {
    *diagnostic = (Diagnostic){.severity = severity, .kind = kind, .location = location};
    vsnprintf(diagnostic->message, sizeof diagnostic->message, format, arguments);
}

void diagnostic_set(Diagnostic *diagnostic, Severity severity, const char *kind, const Location *location,
                    const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diagnostic_set_with_list(diagnostic, severity, kind, location, format, arguments);
    va_end(arguments);
}

static void append_with_list(char *buffer, size_t size, const char *format, va_list arguments) {
    size_t used = strlen(buffer);
    vsnprintf(buffer + used, size - used, format, arguments);
}

void text_append(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_with_list(buffer, size, format, arguments);
    va_end(arguments);
}

void diagnostic_add_detail(Diagnostic *diagnostic, const char *format, ...) {
    if (diagnostic->detail[0])
        text_append(diagnostic->detail, sizeof diagnostic->detail, "\n");
    va_list arguments;
    va_start(arguments, format);
    append_with_list(diagnostic->detail, sizeof diagnostic->detail, format, arguments);
    va_end(arguments);
}

void diagnostic_add_note(Diagnostic *diagnostic, const Location *location, const char *format, ...) {
    if (diagnostic->note_count == MAX_NOTES || !location)
        return;
    Note *note = &diagnostic->notes[diagnostic->note_count++];
    note->location = location;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note->text, sizeof note->text, format, arguments);
    va_end(arguments);
}

bool diagnostic_reject(Diagnostic *diagnostic, const char *kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diagnostic_set_with_list(diagnostic, SEVERITY_BAD_INPUT, kind, NULL, format, arguments);
    va_end(arguments);
    return false;
}

void diagnostic_set_from_text(Diagnostic *diagnostic, Severity severity, const char *kind, const char *text) {
    const size_t length = strcspn(text, "\n");
    diagnostic_set(diagnostic, severity, kind, NULL, "%.*s", (int)length, text);
    diagnostic_add_detail(diagnostic, "%s", text + length + (text[length] != '\0'));
}
