#include "support/element.h"

const ElementInfo ELEMENTS[ELEMENT_COUNT] = {
    [ELEMENT_I1] = {"i1", "i1", "bool", 1, 1},
    [ELEMENT_I8] = {"i8", "i8", "int8", 8, 1},
    [ELEMENT_I16] = {"i16", "i16", "int16", 16, 2},
    [ELEMENT_I32] = {"i32", "i32", "int32", 32, 4},
    [ELEMENT_I64] = {"i64", "i64", "int64", 64, 8},
    [ELEMENT_E4M3] = {"f8E4M3FN", "fp8e4nv", "float8_e4m3fn", 8, 1},
    [ELEMENT_E5M2] = {"f8E5M2", "fp8e5", "float8_e5m2", 8, 1},
    [ELEMENT_E4M3_FNUZ] = {"f8E4M3FNUZ", "fp8e4b8", "float8_e4m3fnuz", 8, 1},
    [ELEMENT_E5M2_FNUZ] = {"f8E5M2FNUZ", "fp8e5b16", "float8_e5m2fnuz", 8, 1},
    [ELEMENT_F16] = {"f16", "fp16", "float16", 16, 2},
    [ELEMENT_BF16] = {"bf16", "bf16", "bfloat16", 16, 2},
    [ELEMENT_F32] = {"f32", "fp32", "float32", 32, 4},
    [ELEMENT_F64] = {"f64", "fp64", "float64", 64, 8},
    [ELEMENT_POINTER] = {"!tt.ptr", "i64", "pointer", 64, 8},
};
