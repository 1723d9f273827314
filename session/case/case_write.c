/* Writing a case. */
#include "session/case/case.h"
#include "session/report.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    char name[128];
    const StoredType *type;
    bool has_changed;
} CaseEntry;

typedef struct {
    const Launch *launch;
    CaseEntry *entries; /* by buffer */
    char *header;
} Case;

static const char *before_of(const Launch *launch, uint32_t buffer) {
    return launch->buffer_info[buffer].before ? launch->buffer_info[buffer].before
                                              : launch->buffers[buffer].start;
}

static bool is_taken(const CaseEntry *entries, uint32_t count, const char *name) {
    for (uint32_t i = 0; i < count; i++)
        if (same_text(entries[i].name, name))
            return true;
    return false;
}

static void describe_buffer(const Launch *launch, uint32_t buffer, CaseEntry *entries) {
    const BufferInfo *info = &launch->buffer_info[buffer];
    const size_t bytes = launch->buffers[buffer].bytes;
    CaseEntry *entry = &entries[buffer];
    const char *name = info->name;
    bool is_unsigned = info->is_unsigned;
    for (uint32_t i = 0; !*name && i < launch->argument_count; i++) {
        if (launch->arguments[i].buffer == buffer) {
            name = text_plain_name(launch_name(launch, i), "tensor");
            is_unsigned = launch->argument_info[i].is_unsigned;
        }
    }
    snprintf(entry->name, sizeof entry->name, "%s", *name ? name : "memory");
    for (uint32_t number = buffer; is_taken(entries, buffer, entry->name); number++)
        snprintf(entry->name, sizeof entry->name, "%s_%u", *name ? name : "memory", number);
    const bool is_typed = info->element != ELEMENT_COUNT && bytes % ELEMENTS[info->element].bytes == 0;
    entry->type =
        is_typed ? case_stored_type(info->element, is_unsigned) : case_stored_type(ELEMENT_I8, true);
    entry->has_changed =
        bytes && memcmp(before_of(launch, buffer), launch->buffers[buffer].start, bytes) != 0;
}

static json_t *place_json(const Case *c, uint32_t buffer, size_t offset) {
    return json_pack("{so sI}", "buffer", report_json_text(c->entries[buffer].name), "offset",
                     (json_int_t)offset);
}

/* NULL if `address` is in no buffer. */
static json_t *find_place(const Case *c, uint64_t address) {
    for (uint32_t i = 0; i < c->launch->buffer_count; i++)
        if (address - (uintptr_t)c->launch->buffers[i].start < c->launch->buffers[i].bytes)
            return place_json(c, i, address - (uintptr_t)c->launch->buffers[i].start);
    return NULL;
}

static json_t *numbers_json(const int64_t *numbers, uint32_t count) {
    json_t *array = json_array();
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(numbers[i]));
    return array;
}

static json_t *type_json(const IrType *type, bool is_unsigned) {
    char text[200] = "";
    const char *name = ELEMENTS[tensor_element(type)].triton_name;
    text_append(text, sizeof text, "%s%c%s",
                type->pointee                 ? "*"
                : type->kind == IR_DESCRIPTOR ? "tensordesc<"
                                              : "",
                is_unsigned && *name == 'i' ? 'u' : *name, name + 1);
    for (uint32_t axis = 0; axis < type->rank; axis++)
        text_append(text, sizeof text, "%s%u%s", axis ? ", " : "[", type->shape[axis],
                    axis + 1 == type->rank ? "]>" : "");
    return json_string(text);
}

static json_t *argument_json(const Case *c, uint32_t index) {
    const Launch *launch = c->launch;
    const IrType *type = launch_type(launch, index);
    const Argument *argument = &launch->arguments[index];
    const ArgumentInfo *info = &launch->argument_info[index];
    json_t *json = json_pack("{so so}", "name", report_json_text(launch_name(launch, index)), "type",
                             type_json(type, info->is_unsigned));
    if (!is_tensor_type(type)) {
        char value[48] = "";
        tensor_append_lane(value, sizeof value, type->element, info->is_unsigned, argument->lane);
        json_object_set_new(json, "value", json_string(value));
        if (type->element == ELEMENT_I64)
            json_object_update_new(json, find_place(c, (uint64_t)argument->lane));
        return json;
    }
    const Tensor tensor = launch_tensor(launch, index);
    json_object_update_new(
        json, place_json(c, tensor.buffer, MIN(tensor.offset, launch->buffers[tensor.buffer].bytes)));
    json_object_set_new(json, "shape", numbers_json(tensor.view.shape, tensor.view.rank));
    json_object_set_new(json, "strides", numbers_json(tensor.view.strides, tensor.view.rank));
    if (argument->pads_with_nan)
        json_object_set_new(json, "padding", json_string("nan"));
    return json;
}

/* The 64-bit integers that are addresses within the launch's buffers. */
static json_t *pointers_json(const Case *c) {
    const Launch *launch = c->launch;
    json_t *pointers = json_array();
    const uint32_t tables = kernel_makes_pointers(launch->kernel) ? launch->buffer_count : 0;
    for (uint32_t buffer = 0; buffer < tables; buffer++) {
        const Element element = c->entries[buffer].type->element;
        for (size_t offset = 0;
             (element == ELEMENT_I64 || element == ELEMENT_POINTER) && offset < launch->buffers[buffer].bytes;
             offset += 8) {
            json_t *target =
                find_place(c, (uint64_t)tensor_load(before_of(launch, buffer) + offset, ELEMENT_I64));
            json_t *pointer = target ? place_json(c, buffer, offset) : NULL;
            if (target && json_object_set_new(pointer, "target", target) == 0)
                json_array_append(pointers, pointer);
            json_decref(pointer);
        }
    }
    return pointers;
}

static json_t *texts_json(NamedTexts texts) {
    json_t *object = json_object();
    EACH (text, texts) {
        json_t *name = report_json_text(text->name);
        json_object_set_new(object, json_string_value(name), report_json_text(text->text));
        json_decref(name);
    }
    return object;
}

static void set_unless_empty(json_t *object, const char *key, json_t *array) {
    if (json_array_size(array))
        json_object_set(object, key, array);
    json_decref(array);
}

static json_t *launch_json(const Case *c, const PlanSettings *settings, const char *observed_on) {
    const Launch *launch = c->launch;
    const Kernel *kernel = launch->kernel;
    json_t *arguments = json_array(), *fresh = json_array();
    for (uint32_t i = 0; i < launch->argument_count; i++)
        json_array_append_new(arguments, argument_json(c, i));
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (launch->buffer_info[i].is_fresh)
            json_array_append_new(fresh, report_json_text(c->entries[i].name));
    json_t *params = json_pack(
        "{so s[III] si so so so so so}", "kernel", report_json_text(kernel->original->name), "grid",
        (json_int_t)launch->grid[0], (json_int_t)launch->grid[1], (json_int_t)launch->grid[2], "num_warps",
        settings->warps, "target", json_sprintf("sm_%u", settings->target->capability), "triton",
        report_json_text(kernel->triton_version ? kernel->triton_version : "unknown"), "observed_on",
        report_json_text(observed_on), "constants", texts_json(kernel->constants), "args", arguments);
    set_unless_empty(params, "pointers", pointers_json(c));
    set_unless_empty(params, "uninitialized", fresh);
    return params;
}

/* Metadata holds only strings. */
static json_t *as_string(json_t *value) {
    char *text = json_dumps(value, 0);
    json_t *string = text ? json_string(text) : NULL;
    free(text);
    json_decref(value);
    return string;
}

/* Calls `visit` for each tensor in the order of the file: the widest first, so that all are aligned. */
static void each_tensor(const Case *c, void (*visit)(const Case *, uint32_t buffer, bool is_after, void *),
                        void *context) {
    for (unsigned bytes = 8; bytes; bytes /= 2)
        for (uint32_t i = 0; i < c->launch->buffer_count; i++)
            for (int is_after = 0; ELEMENTS[c->entries[i].type->element].bytes == bytes &&
                                   is_after <= c->entries[i].has_changed;
                 is_after++)
                visit(c, i, is_after, context);
}

typedef struct {
    json_t *header;
    json_int_t offset;
} Listing;

static void list_tensor(const Case *c, uint32_t buffer, bool is_after, void *context) {
    Listing *listing = context;
    const CaseEntry *entry = &c->entries[buffer];
    const json_int_t bytes = (json_int_t)c->launch->buffers[buffer].bytes;
    char key[160];
    snprintf(key, sizeof key, "%s/%s", is_after ? "after" : "before", entry->name);
    json_t *tensor = json_pack("{ss s[I] s[II]}", "dtype", entry->type->safetensors, "shape",
                               bytes / ELEMENTS[entry->type->element].bytes, "data_offsets", listing->offset,
                               listing->offset + bytes);
    json_object_set_new(listing->header, key, tensor);
    listing->offset += bytes;
}

static char *make_header(const Case *c, const PlanSettings *settings, const char *observed_on) {
    const Kernel *kernel = c->launch->kernel;
    errno = 0; /* Jansson leaves out what it cannot allocate, and this tells of it */
    json_t *metadata = json_pack("{ss so so so}", "format", CASE_FORMAT, "ir", report_json_text(kernel->text),
                                 "launch", as_string(launch_json(c, settings, observed_on)), "sources",
                                 as_string(texts_json(kernel->sources)));
    if (kernel->optimized_text)
        json_object_set_new(metadata, "optimized_ir", report_json_text(kernel->optimized_text));
    if (kernel->compiler_options)
        json_object_set_new(metadata, "compiler_options", report_json_text(kernel->compiler_options));
    if (kernel->triton_code)
        json_object_set_new(metadata, kernel->has_only_ptx ? "only_triton_code" : "triton_code",
                            report_json_text(kernel->triton_code));
    Listing listing = {.header = json_pack("{so}", "__metadata__", metadata)};
    each_tensor(c, list_tensor, &listing);
    char *text = json_dumps(listing.header, JSON_COMPACT);
    const bool is_whole = errno != ENOMEM;
    json_decref(listing.header);
    if (is_whole)
        return text;
    free(text);
    return NULL;
}

static void write_tensor(const Case *c, uint32_t buffer, bool is_after, void *out) {
    if (c->launch->buffers[buffer].bytes)
        fwrite(is_after ? c->launch->buffers[buffer].start : before_of(c->launch, buffer), 1,
               c->launch->buffers[buffer].bytes, out);
}

static bool write_case(FILE *out, const void *context, Diagnostic *error) {
    (void)error;
    const Case *c = context;
    const uint64_t length = round_up(strlen(c->header), sizeof length);
    fwrite(&length, sizeof length, 1, out);
    fprintf(out, "%s%*s", c->header, (int)(length - strlen(c->header)), "");
    each_tensor(c, write_tensor, out);
    return true;
}

bool case_write(const Launch *launch, const PlanSettings *settings, const char *observed_on, const char *path,
                Diagnostic *error) {
    Case c = {.launch = launch, .entries = calloc(launch->buffer_count + 1, sizeof(CaseEntry))};
    for (uint32_t i = 0; c.entries && i < launch->buffer_count; i++)
        describe_buffer(launch, i, c.entries);
    c.header = c.entries ? make_header(&c, settings, observed_on) : NULL;
    bool ok = c.header ? file_write(path, write_case, &c, error) : out_of_memory(error);
    free(c.header);
    free(c.entries);
    return ok;
}
