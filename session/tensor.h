/* A launch's memory as the user sees it: tensors, their indices and their values. */
#pragma once

#include "session/launch.h"

/* An argument with a view that is known to lie within its buffer. */
typedef struct {
    const char *name;
    uint32_t buffer;
    size_t offset; /* in bytes */
    Element element;
    bool is_unsigned;
    TensorView view;
    uint64_t count;
} Tensor;

/* Without a usable view, the tensor is the rest of its buffer. */
Tensor launch_tensor(const Launch *launch, uint32_t argument);
void tensor_make_contiguous(TensorView *view);
/* The byte in the buffer where the element that is `position`th in row-major order starts. */
size_t tensor_byte(const Tensor *tensor, uint64_t position);
/* Finds the index of the element at `byte` of the buffer. Fails if the view has none there. */
bool tensor_find(const Tensor *tensor, size_t byte, int64_t index[MAX_VIEW_RANK]);
/* Appends "x[3, 17]" for a byte of a buffer, by `preferred` if it can: an argument, or -1. */
void tensor_append_element_name(char *text, size_t size, const Launch *launch, uint32_t buffer, size_t byte,
                                int preferred);
/* Appends `name`, then "[1, 2]". */
void tensor_append_numbers(char *text, size_t size, const char *name, const int64_t *numbers, uint32_t count);
/* Appends an element of a value of `type`. A pointer is shown as what it points to. */
void tensor_append_value(char *text, size_t size, const Launch *launch, const IrType *type, int64_t lane);
/* Appends "float32[128, 64]". */
void tensor_append_type(char *text, size_t size, const Tensor *tensor);
/* Appends as many digits as tell the value from its neighbours. */
void tensor_append_lane(char *text, size_t size, Element element, bool is_unsigned, int64_t lane);

int64_t tensor_load(const char *memory, Element element);
void tensor_store(char *memory, Element element, int64_t lane);
double tensor_lane_as_number(Element element, bool is_unsigned, int64_t lane);

/* What memory that was allocated without values holds under `check`, over and over. It is a NaN in the 16-,
 * 32- and 64-bit float types, and is no likely integer. */
#define UNWRITTEN_BITS 0x7ff57fa77fb37f9dU
void tensor_fill_unwritten(char *memory, size_t bytes);
