/* Writing the code's text. */
#include "gpu/generator.h"
#include "support/file.h"

void gen_add_text(Generator *g, CodeText *text, const char *more) {
    for (; *more; more++)
        PUSH(g->arena, *text, *more);
}

void gen_line(Generator *g, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_allocate(g->arena, size, 1);
    vsnprintf(text, size, format, again);
    va_end(again);
    g->indent -= *text == '}';
    for (unsigned i = 0; *text && i < g->indent; i++)
        gen_add_text(g, &g->body, "    ");
    gen_add_text(g, &g->body, text);
    gen_add_text(g, &g->body, "\n");
    for (const char *end = text; end; end = strchr(end + (*end != '\0'), '\n'))
        g->body_lines++;
    g->indent += ends_with(text, "{");
}

const char *gen_new_name(Generator *g, const char *hint) {
    return FORMAT(g, "%.32s_%u", hint && *hint != '_' ? text_plain_name(hint, "v") : "v", g->name_count++);
}

const char *gen_type_name(Element element) {
    static const char *const names[ELEMENT_COUNT] = {"bool", "u8",   "u16",      "u32",      "u64",
                                                     "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "f16",
                                                     "bf16", "f32",  "f64",      "address"};
    return names[element];
}

const char *gen_join(Generator *g, const char *list, const char *separator, const char *item) {
    return FORMAT(g, "%s%s%s", list, *list && *item ? separator : "", item);
}

void gen_throw_unsupported(Generator *g, const char *what) {
    arena_throw(g->arena, "unsupported", g->op->location, "the GPU path cannot run this `%s`: %s",
                ir_name(g->op), what);
}
