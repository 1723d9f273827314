#include "session/tensor.h"

#include "support/number.h"

#include <inttypes.h>
#include <math.h>

void tensor_make_contiguous(TensorView *view) {
    uint64_t stride = 1;
    for (uint32_t axis = view->rank; axis-- > 0; stride *= (uint64_t)view->shape[axis])
        view->strides[axis] = (int64_t)stride;
    view->is_known = true;
}

static bool count_if_inside(Tensor *tensor, size_t bytes) {
    const uint64_t most_elements = (uint64_t)1 << 40;
    const TensorView *view = &tensor->view;
    const int64_t size = ELEMENTS[tensor->element].bytes;
    int64_t low = 0, high = 0, reach;
    tensor->count = 1;
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] < 0 ||
            __builtin_mul_overflow(tensor->count, view->shape[axis], &tensor->count) ||
            __builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach) ||
            reach > (int64_t)most_elements || reach < -(int64_t)most_elements)
            return false;
        *(reach < 0 ? &low : &high) += reach;
    }
    return !tensor->count || (tensor->count <= most_elements && tensor->offset <= bytes &&
                              (int64_t)tensor->offset + low * size >= 0 &&
                              tensor->offset + (size_t)((high + 1) * size) <= bytes);
}

Tensor launch_tensor(const Launch *launch, uint32_t argument) {
    const ArgumentInfo *info = &launch->argument_info[argument];
    Tensor tensor = {launch_name(launch, argument),
                     launch->arguments[argument].buffer,
                     launch_offset(launch, argument),
                     tensor_element(launch_type(launch, argument)),
                     info->is_unsigned,
                     info->view,
                     0};
    const size_t bytes = launch->buffers[tensor.buffer].bytes;
    if (!tensor.view.is_known || !count_if_inside(&tensor, bytes)) {
        tensor.count = tensor.offset < bytes ? (bytes - tensor.offset) / ELEMENTS[tensor.element].bytes : 0;
        tensor.view = (TensorView){.rank = 1, .shape = {(int64_t)tensor.count}, .strides = {1}};
    }
    return tensor;
}

size_t tensor_byte(const Tensor *tensor, uint64_t position) {
    int64_t element = 0;
    for (uint32_t axis = tensor->view.rank; axis-- > 0; position /= (uint64_t)tensor->view.shape[axis])
        element += (int64_t)(position % (uint64_t)tensor->view.shape[axis]) * tensor->view.strides[axis];
    return tensor->offset + (size_t)(element * ELEMENTS[tensor->element].bytes);
}

/* Takes the axis with the largest stride first. Views whose axes overlap need a search, which is cut short.
 */
static bool find_index(const TensorView *view, unsigned left, int64_t rest, int64_t *index, int *budget) {
    int64_t stride = 0, span = 0;
    uint32_t chosen = 0;
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        const int64_t own = left >> axis & 1 ? imaxabs(view->strides[axis]) : 0;
        span += own * (view->shape[axis] - 1);
        chosen = own > stride ? axis : chosen;
        stride = MAX(stride, own);
    }
    if (!stride || rest < 0 || rest > span)
        return rest == 0;
    span -= stride * (view->shape[chosen] - 1);
    for (int64_t i = MIN(rest / stride, view->shape[chosen] - 1);
         i >= 0 && rest - i * stride <= span && --*budget > 0; i--) {
        index[chosen] = view->strides[chosen] < 0 ? view->shape[chosen] - 1 - i : i;
        if (find_index(view, left & ~(1U << chosen), rest - i * stride, index, budget))
            return true;
    }
    return false;
}

bool tensor_find(const Tensor *tensor, size_t byte, int64_t index[MAX_VIEW_RANK]) {
    const TensorView *view = &tensor->view;
    const int64_t size = ELEMENTS[tensor->element].bytes, distance = (int64_t)(byte - tensor->offset);
    int64_t rest = distance / size - (distance % size < 0);
    unsigned axes = 0;
    int budget = 1 << 12;
    for (uint32_t axis = 0; tensor->count && axis < view->rank; axis++) {
        index[axis] = 0;
        axes |= (unsigned)(view->shape[axis] > 1) << axis;
        rest -= MIN(view->strides[axis] * (view->shape[axis] - 1), 0);
    }
    return tensor->count && find_index(view, axes, rest, index, &budget);
}

void tensor_append_numbers(char *text, size_t size, const char *name, const int64_t *numbers,
                           uint32_t count) {
    text_append(text, size, "%s[", name);
    for (uint32_t i = 0; i < count; i++)
        text_append(text, size, "%s%" PRId64, i ? ", " : "", numbers[i]);
    text_append(text, size, "]");
}

void tensor_append_element_name(char *text, size_t size, const Launch *launch, uint32_t buffer, size_t byte,
                                int preferred) {
    int64_t index[MAX_VIEW_RANK];
    Tensor owner = {0};
    for (int i = preferred < 0 ? 0 : -1; i < (int)launch->argument_count; i++) {
        const uint32_t argument = (uint32_t)(i < 0 ? preferred : i);
        if (!is_tensor_type(launch_type(launch, argument)) || launch->arguments[argument].buffer != buffer)
            continue;
        const Tensor tensor = launch_tensor(launch, argument);
        if (tensor_find(&tensor, byte, index)) {
            tensor_append_numbers(text, size, tensor.name, index, tensor.view.rank);
            return;
        }
        owner = owner.name ? owner : tensor;
    }
    if (!owner.name) {
        text_append(text, size, "byte %zu of buffer %u", byte, buffer);
        return;
    }
    const int64_t distance = (int64_t)(byte - owner.offset) / ELEMENTS[owner.element].bytes;
    if (owner.view.rank == 1 && owner.view.strides[0] == 1)
        tensor_append_numbers(text, size, owner.name, &distance, 1);
    else
        text_append(text, size, "%s %c %" PRIu64, owner.name, distance < 0 ? '-' : '+',
                    distance < 0 ? 0 - (uint64_t)distance : (uint64_t)distance);
}

void tensor_append_type(char *text, size_t size, const Tensor *tensor) {
    text_append(text, size, "%s", tensor->is_unsigned && tensor->element != ELEMENT_I1 ? "u" : "");
    tensor_append_numbers(text, size, ELEMENTS[tensor->element].user_name, tensor->view.shape,
                          tensor->view.rank);
}

/* The digits of `value`, without an exponent if that is as short. */
static void append_decimal(char *text, size_t size, double value, int digits) {
    char written[40];
    const int exponent = value == 0 ? 0 : (int)floor(log10(fabs(value)));
    number_write_rounded(written, sizeof written, value,
                         exponent >= digits && exponent < 7 ? exponent + 1 : digits);
    text_append(text, size, "%s%s", written, strpbrk(written, ".e") ? "" : ".0");
}

void tensor_append_lane(char *text, size_t size, Element element, bool is_unsigned, int64_t lane) {
    if (element == ELEMENT_I1) {
        text_append(text, size, lane ? "True" : "False");
    } else if (element == ELEMENT_POINTER) {
        text_append(text, size, "0x%" PRIx64, (uint64_t)lane);
    } else if (element_is_integer(element)) {
        text_append(text, size, is_unsigned ? "%" PRIu64 : "%" PRId64,
                    is_unsigned ? (int64_t)lane_to_bits(element, lane) : lane);
    } else if (!isfinite(lane_to_double(element, lane))) {
        const double value = lane_to_double(element, lane);
        text_append(text, size, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    } else {
        const double value = lane_to_double(element, lane);
        int digits = ELEMENTS[element].bits == 8 ? 4 : 1;
        for (char written[40]; digits < 17; digits++) {
            number_write_rounded(written, sizeof written, value, digits);
            if (lane_to_double(element, lane_from_double(element, number_read_double(written, NULL))) ==
                value)
                break;
        }
        append_decimal(text, size, value, digits);
    }
}

int64_t tensor_load(const char *memory, Element element) {
    uint64_t bits = 0;
    memcpy(&bits, memory, ELEMENTS[element].bytes);
    return lane_from_bits(element, element == ELEMENT_I1 ? bits != 0 : bits);
}

void tensor_store(char *memory, Element element, int64_t lane) {
    const uint64_t bits = lane_to_bits(element, lane);
    memcpy(memory, &bits, ELEMENTS[element].bytes);
}

double tensor_lane_as_number(Element element, bool is_unsigned, int64_t lane) {
    if (element_is_float(element))
        return lane_to_double(element, lane);
    return is_unsigned || element == ELEMENT_I1 ? (double)lane_to_bits(element, lane) : (double)lane;
}

void tensor_fill_unwritten(char *memory, size_t bytes) {
    const uint64_t bits = UNWRITTEN_BITS;
    size_t done = 0;
    for (; done + sizeof bits <= bytes; done += sizeof bits)
        memcpy(memory + done, &bits, sizeof bits);
    memcpy(memory + done, &bits, bytes - done);
}

void tensor_append_value(char *text, size_t size, const Launch *launch, const IrType *type, int64_t lane) {
    enum { NEARBY_BYTES = 1 << 20 }; /* masked-off lanes often point a little past a tensor */
    uint32_t nearest = NO_BUFFER;
    uint64_t least = NEARBY_BYTES;
    for (uint32_t i = 0; type->pointee && i < launch->buffer_count; i++) {
        const uint64_t byte = (uint64_t)lane - (uintptr_t)launch->buffers[i].start,
                       bytes = launch->buffers[i].bytes;
        const uint64_t distance = byte < bytes ? 0 : MIN(byte - bytes + 1, 0 - byte);
        nearest = distance < least ? i : nearest;
        least = MIN(least, distance);
    }
    if (nearest == NO_BUFFER)
        tensor_append_lane(text, size, type->element, false, lane);
    else
        tensor_append_element_name(text, size, launch, nearest,
                                   (uint64_t)lane - (uintptr_t)launch->buffers[nearest].start, -1);
}
