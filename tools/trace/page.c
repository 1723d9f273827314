/* Writes the page: page/page.html with its style and scripts, and the trace as data within it. */
#include "support/file.h"
#include "tools/trace/trace.h"

/* embed.py makes these: the text before the trace, between it and the heap, and after that. */
extern const unsigned char TRACE_PAGE_PART_0[], TRACE_PAGE_PART_1[], TRACE_PAGE_PART_2[];

typedef struct {
    const json_t *document;
    const Heap *heap;
} Data;

/* Only a `<` can end a script element or start a comment in it, and JSON has them only within strings. */
static int print_escaped(const char *text, size_t size, void *out) {
    for (const char *bracket; (bracket = memchr(text, '<', size)); text = bracket + 1) {
        fwrite(text, 1, (size_t)(bracket - text), out);
        fputs("\\u003c", out);
        size -= (size_t)(bracket + 1 - text);
    }
    fwrite(text, 1, size, out);
    return 0;
}

static bool print_page(FILE *out, const void *context, Diagnostic *error) {
    const Data *data = context;
    fputs((const char *)TRACE_PAGE_PART_0, out);
    if (json_dump_callback(data->document, print_escaped, out, JSON_COMPACT) != 0)
        return out_of_memory(error);
    fputs((const char *)TRACE_PAGE_PART_1, out);
    heap_print_base64(out, data->heap);
    fputs((const char *)TRACE_PAGE_PART_2, out);
    return true;
}

bool trace_write_page(const char *path, const json_t *document, const Heap *heap, Diagnostic *error) {
    return file_write(path, print_page, &(Data){document, heap}, error);
}
