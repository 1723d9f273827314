/* Reading a case. Nothing in it is trusted: every number is checked before it is used. */
#include "session/case/case.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

enum {
    LENGTH_BYTES = 8,
    MAX_HEADER_BYTES = 100 << 20, /* safetensors' own limit */
    MAX_BUFFERS = 1 << 14
};

typedef struct {
    const char *path;
    const char *data;
    size_t data_bytes, unclaimed_bytes;
    json_t *header, *params, *buffers_by_name;
    Launch *launch;
    Diagnostic *error;
} CaseReader;

static void name_damage(const CaseReader *reader, const char *format, ...) PRINTF_LIKE(2);
/* A macro, so that the analyzer sees that it is false. */
#define damaged(...) (name_damage(__VA_ARGS__), false)

static void name_damage(const CaseReader *reader, const char *format, ...) {
    char cause[300];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    (void)diagnostic_reject(reader->error, "invalid-case", "%s is not a usable case: %s", reader->path,
                            cause);
}

static const char *text_in(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}
static const json_t *metadata_of(const CaseReader *reader) {
    return json_object_get(reader->header, "__metadata__");
}

static bool is_count(const json_t *value, uint64_t most) {
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           (uint64_t)json_integer_value(value) <= most;
}

/* False only if memory ran out. Jansson's parser would then overrun its buffer, so ask for the room first. */
static bool load_json(const CaseReader *reader, const char *text, size_t size, json_t **json,
                      json_error_t *problem) {
    enum { WORKING_BYTES_PER_BYTE = 5 };
    void *volatile room = malloc(WORKING_BYTES_PER_BYTE * size + 1);
    const bool has_room = room != NULL;
    free(room);
    errno = 0;
    *json = has_room ? json_loadb(text, size, 0, problem) : NULL;
    return (has_room && errno != ENOMEM) || out_of_memory(reader->error);
}

/* Metadata holds JSON as strings. `*json` is NULL if there is none. */
static bool load_metadata(const CaseReader *reader, const char *key, json_t **json) {
    const char *text = text_in(metadata_of(reader), key);
    *json = NULL;
    return !text || load_json(reader, text, strlen(text), json, NULL);
}

static bool read_header(CaseReader *reader, Contents contents) {
    uint64_t length = 0;
    if (contents.size < LENGTH_BYTES)
        return damaged(reader, "it ends after %zu bytes", contents.size);
    memcpy(&length, contents.bytes, LENGTH_BYTES);
    if (length > contents.size - LENGTH_BYTES || length > MAX_HEADER_BYTES)
        return damaged(
            reader, "it is cut short, or is no safetensors file: its header would take %llu of its %zu bytes",
            (unsigned long long)length, contents.size);
    json_error_t problem;
    if (!load_json(reader, contents.bytes + LENGTH_BYTES, length, &reader->header, &problem))
        return false;
    if (!json_is_object(reader->header))
        return damaged(reader, "its header is not a JSON object: %s", problem.text);
    reader->data = contents.bytes + LENGTH_BYTES + length;
    reader->unclaimed_bytes = reader->data_bytes = contents.size - LENGTH_BYTES - length;
    const char *format = text_in(metadata_of(reader), "format");
    if (!format || !starts_with(format, "tilesim-case/"))
        return diagnostic_reject(reader->error, "invalid-case",
                                 "%s holds tensors but no launch, as a file of weights does; "
                                 "pass a case that `tilesim record` or `tilesim run -o` wrote",
                                 reader->path);
    if (!same_text(format, CASE_FORMAT))
        return diagnostic_reject(reader->error, "invalid-case",
                                 "%s has the format %.40s, and this tilesim reads " CASE_FORMAT
                                 "; a newer tilesim may open it",
                                 reader->path, format);
    if (!load_metadata(reader, "launch", &reader->params))
        return false;
    return json_is_object(reader->params) ||
           damaged(reader, "its `launch` is missing or is not a JSON object");
}

/* Finds the bytes of a tensor. Tensors do not overlap, so together they cannot outgrow the file. */
static bool find_tensor(CaseReader *reader, const char *name, const json_t *entry, const char **bytes,
                        size_t *size) {
    const json_t *offsets = json_object_get(entry, "data_offsets");
    const json_t *begin = json_array_get(offsets, 0), *end = json_array_get(offsets, 1);
    if (!is_count(end, INT64_MAX) || !is_count(begin, (uint64_t)json_integer_value(end)))
        return damaged(reader, "the offsets of `%.60s` are wrong", name);
    *size = (size_t)(json_integer_value(end) - json_integer_value(begin));
    if (!is_count(end, reader->data_bytes) || *size > reader->unclaimed_bytes)
        return damaged(reader, "it is cut short: `%.60s` ends at byte %lld of %zu", name,
                       (long long)json_integer_value(end), reader->data_bytes);
    *bytes = reader->data + json_integer_value(begin);
    reader->unclaimed_bytes -= *size;
    return true;
}

static bool read_before(CaseReader *reader, const char *key, const json_t *entry) {
    const char *name = strchr(key, '/') + 1, *dtype = text_in(entry, "dtype"), *bytes = "";
    size_t size = 0;
    if (reader->launch->buffer_count == MAX_BUFFERS)
        return damaged(reader, "it has more than %d buffers", MAX_BUFFERS);
    if (!find_tensor(reader, key, entry, &bytes, &size))
        return false;
    const uint32_t buffer = launch_allocate_buffer(reader->launch, size, reader->error);
    if (buffer == NO_BUFFER)
        return false;
    memcpy(reader->launch->buffers[buffer].start, bytes, size);
    BufferInfo *info = &reader->launch->buffer_info[buffer];
    snprintf(info->name, sizeof info->name, "%s", strlen(name) < sizeof info->name ? name : "");
    const StoredType *type = CASE_STORED_TYPES;
    while (type->safetensors && !(dtype && same_text(type->safetensors, dtype)))
        type++;
    if (type->safetensors && size % ELEMENTS[type->element].bytes)
        return damaged(reader, "`%.60s` has %zu bytes, which are not whole elements of %s", key, size, dtype);
    info->element = type->element;
    info->is_unsigned = type->is_unsigned;
    return json_object_set_new(reader->buffers_by_name, name, json_integer(buffer)) == 0 ||
           out_of_memory(reader->error);
}

static bool find_buffer(const CaseReader *reader, const char *name, uint32_t *buffer) {
    const json_t *number = name ? json_object_get(reader->buffers_by_name, name) : NULL;
    *buffer = (uint32_t)json_integer_value(number);
    return number || damaged(reader, "it has no tensor `before/%.60s`", name ? name : "");
}

static bool read_after(CaseReader *reader, const char *key, const json_t *entry) {
    const char *bytes = "";
    size_t size = 0;
    uint32_t buffer;
    if (!find_buffer(reader, strchr(key, '/') + 1, &buffer) ||
        !find_tensor(reader, key, entry, &bytes, &size))
        return false;
    if (size != reader->launch->buffers[buffer].bytes)
        return damaged(reader, "`%.60s` has %zu bytes, but %zu before the launch", key, size,
                       reader->launch->buffers[buffer].bytes);
    char *recorded = reader->launch->buffer_info[buffer].recorded = malloc(size + 1);
    return recorded ? memcpy(recorded, bytes, size) != NULL : out_of_memory(reader->error);
}

static bool read_tensors(CaseReader *reader, const char *prefix,
                         bool (*read)(CaseReader *, const char *, const json_t *)) {
    const char *key;
    json_t *entry;
    json_object_foreach(reader->header, key, entry) {
        if (starts_with(key, prefix) && !read(reader, key, entry))
            return false;
    }
    return true;
}

/* Reads the `buffer` and `offset` of an object. */
static bool read_place(const CaseReader *reader, const json_t *place, uint32_t *buffer, size_t *offset) {
    const json_t *number = json_object_get(place, "offset");
    if (!find_buffer(reader, text_in(place, "buffer"), buffer))
        return false;
    *offset = (size_t)json_integer_value(number);
    return !number || is_count(number, reader->launch->buffers[*buffer].bytes) ||
           damaged(reader, "an offset lies outside the buffer `%.60s`", text_in(place, "buffer"));
}

static void read_view(const json_t *argument, TensorView *view) {
    const json_t *shape = json_object_get(argument, "shape"), *strides = json_object_get(argument, "strides");
    const size_t rank = json_array_size(shape);
    if (!json_is_array(shape) || rank > MAX_VIEW_RANK || json_array_size(strides) != rank)
        return;
    *view = (TensorView){.is_known = true, .rank = (uint32_t)rank};
    for (size_t axis = 0; axis < rank; axis++) {
        view->shape[axis] = json_integer_value(json_array_get(shape, axis));
        view->strides[axis] = json_integer_value(json_array_get(strides, axis));
    }
}

static bool read_argument(const CaseReader *reader, uint32_t index, const json_t *argument) {
    Launch *launch = reader->launch;
    const char *type = text_in(argument, "type"), *value = text_in(argument, "value"),
               *padding = text_in(argument, "padding");
    uint32_t buffer;
    size_t offset;
    launch->argument_info[index].is_unsigned =
        type && (*type == 'u' || starts_with(type, "*u") || starts_with(type, "tensordesc<u"));
    if (!json_object_get(argument, "buffer"))
        return value ? launch_set_number(launch, index, value, reader->error)
                     : damaged(reader, "argument %u has no `value` or `buffer`", index);
    if (!read_place(reader, argument, &buffer, &offset))
        return false;
    if (value && launch_type(launch, index)->element == ELEMENT_I64) /* an address, passed as a number */
        return launch_set_integer(launch, index, (int64_t)((uintptr_t)launch->buffers[buffer].start + offset),
                                  reader->error);
    if (!launch_set_pointer(launch, index, buffer, offset, reader->error))
        return false;
    launch->arguments[index].pads_with_nan = padding && same_text(padding, "nan");
    read_view(argument, &launch->argument_info[index].view);
    return true;
}

/* An entry of a table of pointers gets the address that its target has here. */
static bool read_pointer(const CaseReader *reader, const json_t *pointer) {
    uint32_t table, target;
    size_t place, offset;
    if (!read_place(reader, pointer, &table, &place) ||
        !read_place(reader, json_object_get(pointer, "target"), &target, &offset))
        return false;
    const Buffer *buffers = reader->launch->buffers;
    const uint64_t address = (uintptr_t)buffers[target].start + offset;
    if (buffers[table].bytes - place < sizeof address)
        return damaged(reader, "a pointer lies outside its table");
    char *recorded = reader->launch->buffer_info[table].recorded;
    if (recorded && memcmp(recorded + place, buffers[table].start + place, sizeof address) == 0)
        memcpy(recorded + place, &address, sizeof address);
    memcpy(buffers[table].start + place, &address, sizeof address);
    return true;
}

static bool read_launch(const CaseReader *reader) {
    Launch *launch = reader->launch;
    const json_t *grid = json_object_get(reader->params, "grid"),
                 *arguments = json_object_get(reader->params, "args");
    int64_t sides[3];
    for (size_t axis = 0; axis < 3; axis++) {
        if (json_array_size(grid) != 3 || !json_is_integer(json_array_get(grid, axis)))
            return damaged(reader, "its `grid` is not three whole numbers");
        sides[axis] = json_integer_value(json_array_get(grid, axis));
    }
    if (!launch_set_grid(launch, sides, reader->error))
        return false;
    const char *observed_on = text_in(reader->params, "observed_on");
    bool has_results = false;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        has_results |= launch->buffer_info[i].recorded != NULL;
    snprintf(launch->observed_on, sizeof launch->observed_on, "%s",
             observed_on && *observed_on ? observed_on
             : has_results               ? "an unknown device"
                                         : "");
    if (json_array_size(arguments) != launch->argument_count)
        return damaged(reader, "it lists %zu arguments, but its kernel takes %u", json_array_size(arguments),
                       launch->argument_count);
    for (uint32_t i = 0; i < launch->argument_count; i++)
        if (!read_argument(reader, i, json_array_get(arguments, i)))
            return false;
    const json_t *pointers = json_object_get(reader->params, "pointers"),
                 *fresh = json_object_get(reader->params, "uninitialized");
    for (size_t i = 0; i < json_array_size(pointers); i++)
        if (!read_pointer(reader, json_array_get(pointers, i)))
            return false;
    for (uint32_t i = 0, buffer; i < json_array_size(fresh); i++) {
        if (!find_buffer(reader, json_string_value(json_array_get(fresh, i)), &buffer))
            return false;
        launch->buffer_info[buffer].is_fresh = true;
    }
    return true;
}

static bool describe_each(Kernel *kernel, const char *prefix, json_t *texts, Diagnostic *error) {
    const char *name;
    json_t *text;
    json_object_foreach(texts, name, text) {
        char key[4200];
        snprintf(key, sizeof key, "%s:%s", prefix, name);
        if (json_is_string(text) && !kernel_describe(kernel, key, json_string_value(text), error))
            return false;
    }
    return true;
}

static bool read_kernel(const CaseReader *reader, const Options *options, Kernel **kernel) {
    const char *key = options->optimized ? "optimized_ir" : "ir", *text = text_in(metadata_of(reader), key);
    if (!text)
        return damaged(reader, "it has no `%s`", key);
    char file[4200];
    snprintf(file, sizeof file, "%s (%s)", reader->path, key);
    if (!kernel_parse(kernel, text, strlen(text), file, options->kernel, reader->error))
        return false;
    json_t *sources;
    bool ok = load_metadata(reader, "sources", &sources) &&
              describe_each(*kernel, "source", sources, reader->error) &&
              describe_each(*kernel, "constant", json_object_get(reader->params, "constants"), reader->error);
    json_decref(sources);
    const json_t *warps = json_object_get(reader->params, "num_warps");
    (*kernel)->warps = is_count(warps, 64) ? (unsigned)json_integer_value(warps) : 0;
    const char *const info[][2] = {{"target", text_in(reader->params, "target")},
                                   {"triton", text_in(reader->params, "triton")},
                                   {"optimized_ir", text_in(metadata_of(reader), "optimized_ir")},
                                   {"compiler_options", text_in(metadata_of(reader), "compiler_options")},
                                   {"triton_code", text_in(metadata_of(reader), "triton_code")},
                                   {"only_triton_code", text_in(metadata_of(reader), "only_triton_code")}};
    for (size_t i = 0; ok && i < COUNT_OF(info); i++)
        ok = !info[i][1] || kernel_describe(*kernel, info[i][0], info[i][1], reader->error);
    return ok;
}

static bool case_read(Contents contents, const char *path, const Options *options, Launch **launch,
                      Kernel **kernel, Diagnostic *error) {
    CaseReader reader = {.path = path, .buffers_by_name = json_object(), .error = error};
    bool ok = read_header(&reader, contents) && read_kernel(&reader, options, kernel);
    if (ok) {
        *launch = reader.launch = launch_create(*kernel);
        ok = *launch ? read_tensors(&reader, "before/", read_before) &&
                           read_tensors(&reader, "after/", read_after) && read_launch(&reader)
                     : out_of_memory(error);
    }
    json_decref(reader.header);
    json_decref(reader.params);
    json_decref(reader.buffers_by_name);
    return ok;
}

static bool looks_like_case(Contents contents, const char *path) {
    return ends_with(path, ".safetensors") ||
           (contents.size > LENGTH_BYTES && !contents.bytes[LENGTH_BYTES - 1] &&
            contents.bytes[LENGTH_BYTES] == '{');
}

static bool may_be_ir(Contents contents, const char *path, Diagnostic *error) {
    if (starts_with(contents.bytes, "\x93NUMPY"))
        return diagnostic_reject(error, "usage",
                                 "%s is a NumPy array: pass a .ttir file, and the array as --arg NAME=%s",
                                 path, path);
    if (starts_with(contents.bytes, "\177ELF"))
        return diagnostic_reject(
            error, "unsupported",
            "%s is machine code: pass the kernel's .ttir file, or the script that launches it", path);
    if (starts_with(contents.bytes, "; ModuleID"))
        return diagnostic_reject(error, "unsupported",
                                 "%s is LLVM IR: pass the .ttir file that lies beside it", path);
    if (starts_with(contents.bytes, "PK\3\4"))
        return diagnostic_reject(
            error, "unsupported",
            "%s is an archive, as PyTorch's weights are: pass a case, a .ttir file or a script", path);
    return contents.size <= MAX_IR_BYTES ||
           diagnostic_reject(error, "limit", "%s is not a case, and is larger than %d MiB, the limit for IR",
                             path, MAX_IR_BYTES >> 20);
}

bool launch_read_file(const char *path, Contents *contents, Diagnostic *error) {
    Contents start = {0};
    CaseReader reader = {.path = path, .error = error};
    bool ok = true;
    if (file_read_start_if_large(path, LENGTH_BYTES + MAX_HEADER_BYTES, &start))
        ok = looks_like_case(start, path) ? read_header(&reader, start) : may_be_ir(start, path, error);
    free(start.bytes);
    json_decref(reader.header);
    json_decref(reader.params);
    *contents = (Contents){0};
    return ok && file_read(path, MAX_TENSOR_FILE_BYTES, contents, error);
}

static bool ir_read(Contents contents, const char *path, const Options *options, Launch **launch,
                    Kernel **kernel, Diagnostic *error) {
    if (!may_be_ir(contents, path, error) ||
        !kernel_parse(kernel, contents.bytes, contents.size, path, options->kernel, error))
        return false;
    kernel_find_sources(*kernel);
    *launch = launch_create(*kernel);
    return *launch || out_of_memory(error);
}

bool launch_read(Contents contents, const char *path, const Options *options, Launch **launch,
                 Kernel **kernel, Diagnostic *error) {
    *launch = NULL;
    *kernel = NULL;
    const bool ok = (looks_like_case(contents, path) ? case_read : ir_read)(contents, path, options, launch,
                                                                            kernel, error);
    if (ok && *launch) {
        (*launch)->is_from_file = true;
        snprintf((*launch)->file, sizeof(*launch)->file, "%s",
                 strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
        return true;
    }
    launch_free(*launch);
    *launch = NULL;
    return false;
}
