#include "interp/varying.h"

#include "ir/dependence.h"

VaryingBits varying_of_axis(const IrType *type, uint32_t axis) {
    VaryingBits varying = type->shape[axis] - 1;
    for (uint32_t inner = axis + 1; inner < type->rank; inner++)
        varying *= type->shape[inner];
    return varying;
}

uint32_t varying_lane_of_index(VaryingBits varying, uint32_t index) {
    uint32_t lane = 0;
    for (uint32_t bit = 1; varying; varying &= varying - 1, bit <<= 1)
        lane |= index & lowest_bit(varying) ? bit : 0;
    return lane;
}

uint32_t varying_index_of_lane(VaryingBits varying, uint32_t lane) {
    uint32_t index = 0;
    for (; varying; varying &= varying - 1, lane >>= 1)
        index |= lane & 1 ? lowest_bit(varying) : 0;
    return index;
}

Remap plan_remap_of_move(const IrValue *result, unsigned bytes) {
    Remap remap = {.bytes = bytes, .offset = ir_moved_from((IrElement){result, 0}).index};
    for (uint32_t bit = 0; 1U << bit < result->type->count; bit++)
        remap.strides[bit] = ir_moved_from((IrElement){result, 1U << bit}).index - remap.offset;
    cpu_prepare_remap(&remap);
    return remap;
}

void varying_append_index(char *text, size_t size, const IrType *type, uint32_t index) {
    const char *open = type->rank > 1 ? "[" : "", *close = type->rank > 1 ? "]" : "";
    for (uint32_t axis = 0; axis < type->rank; axis++)
        text_append(text, size, "%s%u", axis ? ", " : open,
                    varying_lane_of_index(varying_of_axis(type, axis), index));
    for (uint32_t axis = 0; axis < type->rank; axis++)
        text_append(text, size, "%s%s%s%u", axis ? "" : close, axis ? ", " : " of ", axis ? "" : open,
                    type->shape[axis]);
    text_append(text, size, "%s", close);
}

bool dims_find(const IrType *type, VaryingBits varying, Dims *dims) {
    *dims = (Dims){.lanes = varying_lanes(varying)};
    if (varying & ~varying_all(type))
        return false;
    for (uint32_t axis = 0; axis < type->rank; axis++) {
        VaryingBits part = varying & varying_of_axis(type, axis);
        if (part && dims->rank == MAX_DIMS)
            return false;
        if (part)
            dims->sides[dims->rank++] = varying_lanes(part);
    }
    return true;
}

VaryingBits varying_of_dim(const Dims *dims, VaryingBits varying, uint32_t dim) {
    uint32_t lanes = dims->sides[dim] - 1;
    for (uint32_t inner = dim + 1; inner < dims->rank; inner++)
        lanes *= dims->sides[inner];
    return varying_index_of_lane(varying, lanes);
}

int64_t plan_lane_of_literal(Element element, const IrLiteral *literal) {
    return literal->is_decimal ? lane_from_double(element, literal->decimal)
                               : lane_from_bits(element, (uint64_t)literal->bits);
}
