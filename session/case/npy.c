/* NumPy's .npy files, of format versions 1 to 3. */
#include "session/case/case.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, HEADER_ALIGNMENT = 64 };

typedef struct {
    const StoredType *type;
    bool is_big_endian, is_fortran;
    TensorView view;
    const char *data;
    size_t data_bytes;
} Header;

/* What follows a key of the header, which is a Python dict. */
static const char *value_of(const char *dict, const char *key) {
    const char *found = strstr(dict, key);
    found = found ? found + strlen(key) : "";
    return found + strspn(found, "'\": \t");
}

static const char *read_dict(const char *dict, Header *header) {
    const char *descr = value_of(dict, "descr"), *shape = value_of(dict, "shape");
    header->is_big_endian = *descr == '>';
    descr += *descr && strchr("<>|=", *descr);
    for (const StoredType *type = CASE_STORED_TYPES; type->safetensors && !header->type; type++)
        if (type->numpy && starts_with(descr, type->numpy) && descr[2] && strchr("'\"", descr[2]))
            header->type = type;
    if (!header->type)
        return "its elements are not booleans, integers or real floats";
    header->is_fortran = starts_with(value_of(dict, "fortran_order"), "True");
    if (*shape++ != '(')
        return "its header has no shape";
    for (char *end; *(shape += strspn(shape, ", L")) != ')'; shape = end) {
        const long long side = strtoll(shape, &end, 10);
        if (end == shape || side < 0)
            return "its shape cannot be read";
        if (header->view.rank == MAX_VIEW_RANK)
            return "it has more than 8 axes";
        header->view.shape[header->view.rank++] = side;
    }
    return NULL;
}

/* Returns what is wrong, or NULL. */
static const char *read_header(Contents contents, Header *header) {
    if (contents.size < MAGIC_BYTES + 6 || memcmp(contents.bytes, MAGIC, MAGIC_BYTES) != 0)
        return "it does not start as one does";
    const char version = contents.bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return "its format version is not 1, 2 or 3";
    const size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes;
    size_t length = 0;
    memcpy(&length, contents.bytes + MAGIC_BYTES + 2, length_bytes);
    if (length > contents.size - start)
        return "it is cut short";
    header->data = contents.bytes + start + length;
    header->data_bytes = contents.size - start - length;
    char *dict = strndup(contents.bytes + start, length);
    const char *problem = dict ? read_dict(dict, header) : "out of memory";
    free(dict);
    size_t bytes = problem ? 0 : ELEMENTS[header->type->element].bytes;
    for (uint32_t axis = 0; !problem && axis < header->view.rank; axis++)
        if (__builtin_mul_overflow(bytes, header->view.shape[axis], &bytes))
            return "it is cut short";
    return problem ? problem : bytes > header->data_bytes ? "it is cut short" : NULL;
}

static int64_t element_at(const Header *header, uint64_t position) {
    const unsigned bytes = ELEMENTS[header->type->element].bytes;
    uint64_t place = header->is_fortran ? 0 : position;
    for (uint32_t axis = header->view.rank; header->is_fortran && axis-- > 0;
         position /= (uint64_t)header->view.shape[axis])
        place = place * (uint64_t)header->view.shape[axis] + position % (uint64_t)header->view.shape[axis];
    char element[8];
    for (unsigned i = 0; i < bytes; i++)
        element[i] = header->data[place * bytes + (header->is_big_endian ? bytes - 1 - i : i)];
    return tensor_load(element, header->type->element);
}

/* Floats are rounded to the argument's type. Integers must fit it, as signed or unsigned numbers. */
static bool convert(const StoredType *from, Element to, int64_t *lane) {
    if (from->element == to)
        return true;
    if (element_is_float(to)) {
        *lane = lane_from_double(to, tensor_lane_as_number(from->element, from->is_unsigned, *lane));
        return true;
    }
    const unsigned bits = ELEMENTS[to].bits;
    const int64_t value = from->is_unsigned || from->element == ELEMENT_I1
                              ? (int64_t)lane_to_bits(from->element, *lane)
                              : *lane;
    *lane = sign_extend((uint64_t)value, bits);
    return element_is_integer(from->element) && !(from->is_unsigned && value < 0 && bits < 64) &&
           (*lane == value || zero_extend((uint64_t)value, bits) == (uint64_t)value);
}

bool npy_read(Contents contents, const char *path, Launch *launch, uint32_t argument, Diagnostic *error) {
    Header header = {0};
    const char *problem = read_header(contents, &header);
    if (problem)
        return diagnostic_reject(error, "invalid-npy", "%s is not a usable .npy file: %s", path, problem);
    uint64_t count;
    char *memory = launch_new_tensor(launch, argument, header.view, &count, error);
    const Element element = tensor_element(launch_type(launch, argument));
    launch->argument_info[argument].is_unsigned = header.type->is_unsigned && element_is_integer(element);
    for (uint64_t i = 0; memory && i < count; i++) {
        int64_t lane = element_at(&header, i);
        if (!convert(header.type, element, &lane))
            return diagnostic_reject(
                error, "argument", "argument `%s` is a tensor of %s, which cannot hold the %s%s values of %s",
                launch_name(launch, argument), ELEMENTS[element].user_name,
                header.type->is_unsigned ? "u" : "", ELEMENTS[header.type->element].user_name, path);
        tensor_store(memory + i * ELEMENTS[element].bytes, element, lane);
    }
    return memory != NULL;
}

static bool write_array(FILE *out, const void *context, Diagnostic *error) {
    (void)error;
    const NpyArray *array = context;
    const StoredType *type = case_stored_type(array->element, array->is_unsigned);
    type = type->numpy ? type : case_stored_type(ELEMENT_F32, false);
    const unsigned bytes = ELEMENTS[type->element].bytes;
    char dict[1024] = "";
    uint64_t count = 1;
    text_append(dict, sizeof dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                bytes == 1 ? '|' : '<', type->numpy);
    for (uint32_t axis = 0; axis < array->rank; count *= (uint64_t)array->shape[axis++])
        text_append(dict, sizeof dict, "%" PRId64 ", ", array->shape[axis]);
    text_append(dict, sizeof dict, "), }");
    const size_t start = MAGIC_BYTES + 4,
                 length = round_up(start + strlen(dict) + 1, HEADER_ALIGNMENT) - start;
    fprintf(out, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, (int)(length & 0xff), (int)(length >> 8), (int)length - 1,
            dict);
    for (uint64_t i = 0; i < count && !ferror_unlocked(out); i++) {
        char element[8];
        tensor_store(element, type->element, array->lane_at(array->context, i));
        fwrite_unlocked(element, bytes, 1, out);
    }
    return true;
}

bool npy_write(const NpyArray *array, const char *path, Diagnostic *error) {
    return file_write(path, write_array, array, error);
}

typedef struct {
    Tensor tensor;
    const char *memory;
} StoredTensor;

static int64_t tensor_lane(const void *context, uint64_t position) {
    const StoredTensor *stored = context;
    return tensor_load(stored->memory + tensor_byte(&stored->tensor, position), stored->tensor.element);
}

bool launch_write_tensors(const Launch *launch, const char *folder, Diagnostic *error) {
    enum { MOST_REPEATS = 1 << 24 };
    bool ok = file_make_folder(folder, error);
    for (uint32_t i = 0; ok && i < launch->argument_count; i++) {
        if (!is_tensor_type(launch_type(launch, i)))
            continue;
        const StoredTensor stored = {launch_tensor(launch, i),
                                     launch->buffers[launch->arguments[i].buffer].start};
        const Tensor *tensor = &stored.tensor;
        if (tensor->count > launch->buffers[tensor->buffer].bytes + MOST_REPEATS)
            return diagnostic_reject(
                error, "limit", "`%s` repeats its elements too often to be written out; write a case instead",
                tensor->name);
        char path[PATH_MAX], numbered[32];
        snprintf(numbered, sizeof numbered, "arg%u", i);
        const char *name = text_plain_name(tensor->name, numbered);
        for (uint32_t other = 0; other < i; other++)
            name = same_text(launch_name(launch, other), name) ? numbered : name;
        snprintf(path, sizeof path, "%s/%s.npy", folder, name);
        ok = npy_write(&(NpyArray){tensor->element, tensor->is_unsigned, tensor->view.rank,
                                   tensor->view.shape, tensor_lane, &stored},
                       path, error);
    }
    return ok;
}
