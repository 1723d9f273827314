/* The type names of loops.def. TYPE(S, 32) is I32, and TYPE(F64, 32) is F64. */
#pragma once

#include <stdint.h>

typedef int32_t I32;
typedef int64_t I64;
typedef uint32_t U32;
typedef uint64_t U64;
typedef float F32;
typedef double F64;

#define TYPE(name, width) TYPE_##name(width)
#define TYPE_S(width) I##width
#define TYPE_U(width) U##width
#define TYPE_F(width) F##width
#define TYPE_I32(width) I32
#define TYPE_I64(width) I64
#define TYPE_U32(width) U32
#define TYPE_U64(width) U64
#define TYPE_F32(width) F32
#define TYPE_F64(width) F64
