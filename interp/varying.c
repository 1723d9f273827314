#include "interp/varying.h"

#include "ir/dependence.h"

Layout axis_layout(const IrType *type, uint32_t axis) {
    Layout layout = type->shape[axis] - 1;
    for (uint32_t inner = axis + 1; inner < type->rank; inner++)
        layout *= type->shape[inner];
    return layout;
}

uint32_t lane_of_index(Layout layout, uint32_t index) {
    uint32_t lane = 0;
    for (uint32_t bit = 1; layout; layout &= layout - 1, bit <<= 1)
        lane |= index & lowest_bit(layout) ? bit : 0;
    return lane;
}

uint32_t index_of_lane(Layout layout, uint32_t lane) {
    uint32_t index = 0;
    for (; layout; layout &= layout - 1, lane >>= 1)
        index |= lane & 1 ? lowest_bit(layout) : 0;
    return index;
}

Remap remap_of_move(const IrValue *result, unsigned bytes) {
    Remap remap = {.bytes = bytes, .offset = ir_moved_from((IrElement){result, 0}).index};
    for (uint32_t bit = 0; 1U << bit < result->type->count; bit++)
        remap.strides[bit] = ir_moved_from((IrElement){result, 1U << bit}).index - remap.offset;
    remap_prepare(&remap);
    return remap;
}

void append_block_index(char *text, size_t size, const IrType *type, uint32_t index) {
    const char *open = type->rank > 1 ? "[" : "", *close = type->rank > 1 ? "]" : "";
    for (uint32_t axis = 0; axis < type->rank; axis++)
        append_text(text, size, "%s%u", axis ? ", " : open, lane_of_index(axis_layout(type, axis), index));
    for (uint32_t axis = 0; axis < type->rank; axis++)
        append_text(text, size, "%s%s%s%u", axis ? "" : close, axis ? ", " : " of ", axis ? "" : open,
                    type->shape[axis]);
    append_text(text, size, "%s", close);
}

bool find_dims(const IrType *type, Layout layout, Dims *dims) {
    *dims = (Dims){0};
    if (layout & ~full_layout(type))
        return false;
    for (uint32_t axis = 0; axis < type->rank; axis++) {
        Layout part = layout & axis_layout(type, axis);
        if (part && dims->rank == MAX_DIMS)
            return false;
        if (part)
            dims->sides[dims->rank++] = layout_lanes(part);
    }
    return true;
}

Layout dim_layout(const Dims *dims, Layout layout, uint32_t dim) {
    uint32_t lanes = dims->sides[dim] - 1;
    for (uint32_t inner = dim + 1; inner < dims->rank; inner++)
        lanes *= dims->sides[inner];
    return index_of_lane(layout, lanes);
}

uint32_t dims_lanes(const Dims *dims) {
    uint32_t lanes = 1;
    for (uint32_t dim = 0; dim < dims->rank; dim++)
        lanes *= dims->sides[dim];
    return lanes;
}

int64_t lane_of_literal(Element element, const IrLiteral *literal) {
    return literal->is_decimal ? lane_from_double(element, literal->decimal)
                               : lane_from_bits(element, (uint64_t)literal->bits);
}
