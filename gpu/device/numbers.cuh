// Numbers. An integer is unsigned until `sx` reads its sign. A narrow float is only stored: it is computed as
// a float32 and rounded.

#define INLINE __device__ __forceinline__
#define EVERY(i, count, step) _Pragma("unroll") for (u32 i = 0; i < (count); i += (step))
#define EACH(i, count) EVERY(i, count, 1)

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef float f32;
typedef double f64;
typedef u64 address;

struct f16 { u16 bits; };
struct bf16 { u16 bits; };
// With HAS_MINUS_ZERO, codes above LARGEST are infinity or NaN. Without it, the code of -0 is the only NaN.
template <u32 FRACTION, u32 BIAS, u32 LARGEST, bool HAS_MINUS_ZERO> struct f8 { u8 bits; };
typedef f8<3, 7, 0x7e, true> e4m3;
typedef f8<2, 15, 0x7b, true> e5m2;
typedef f8<3, 8, 0x7f, false> e4m3fnuz;
typedef f8<2, 16, 0x7f, false> e5m2fnuz;

template <u32 BYTES> struct Unsigned { typedef u64 Type; };
template <> struct Unsigned<1> { typedef u8 Type; };
template <> struct Unsigned<2> { typedef u16 Type; };
template <> struct Unsigned<4> { typedef u32 Type; };
#define BITS_LIKE(T) typename Unsigned<sizeof(T)>::Type

template <class To, class From> INLINE To bitcast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}
template <class T> INLINE u64 bits_of(T value) { return bitcast<BITS_LIKE(T)>(value); }
template <class T> INLINE T from_bits(u64 bits) { return bitcast<T>((BITS_LIKE(T))bits); }
template <> INLINE bool from_bits<bool>(u64 bits) { return bits & 1; }
template <class T> INLINE T choose(bool condition, T yes, T no) { return condition ? yes : no; }

// Integers

INLINE i32 sx(bool a) { return -i32(a); }
INLINE i32 sx(u8 a) { return (signed char)a; }
INLINE i32 sx(u16 a) { return (short)a; }
INLINE i32 sx(u32 a) { return a; }
INLINE i64 sx(u64 a) { return a; }
INLINE u32 wide(bool a) { return a; }
INLINE u32 wide(u8 a) { return a; }
INLINE u32 wide(u16 a) { return a; }
INLINE u32 wide(u32 a) { return a; }
INLINE u64 wide(u64 a) { return a; }

// Division by zero and overflow are undefined in C, so neither reaches the `/`.
template <class T> INLINE bool is_minus_one(T b) { return (T(-1) < 0) & (b == T(-1)); }
template <class T> INLINE T safe_divisor(T b) { return choose<T>((b == 0) | is_minus_one(b), 1, b); }
template <class T> INLINE T quotient(T a, T b) {
    const T exact = a / safe_divisor(b);
    const T by_zero = u64(a) >> 32 ? T(-1) : T(~0U); // as Triton's code gives
    return choose<T>(b == 0, by_zero, choose<T>(is_minus_one(b), 0 - (BITS_LIKE(T))a, exact));
}
template <class T> INLINE T modulo(T a, T b) { return a % safe_divisor(b) + (b == 0 ? a : 0); }
template <class T> INLINE T shift_left(T a, T b) { return b < sizeof(T) * 8 ? a << b : 0; }
template <class T, class U> INLINE T shift_right(T a, U b) {
    return b < sizeof(T) * 8 ? a >> b : a >> (sizeof(T) * 8 - 1) >> 1;
}
INLINE u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }
INLINE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }
template <class T> INLINE T multiply_add(T a, T b, T c) { return a * b + c; }
// As on the tensor cores, the sum saturates after each 32 products.
template <u32 DEPTH, u32 STRIDE> INLINE u32 add_byte_products(const u32 *left, const u32 *right, u32 total) {
    u32 part = 0;
#pragma unroll 4
    for (u32 k = 0; k < DEPTH; k++) {
        part += left[k] * right[k * STRIDE];
        if (k % 32 == 31 || k == DEPTH - 1) {
            asm("add.sat.s32 %0, %0, %1;" : "+r"(total) : "r"(part));
            part = 0;
        }
    }
    return total;
}

// Floats

#define INSTRUCTION(Result, name, Operand, text, out, in)                                          \
    INLINE Result name(Operand a) {                                                                \
        Result result;                                                                             \
        asm(text " %0, %1;" : "=" out(result) : in(a));                                            \
        return result;                                                                             \
    }
INSTRUCTION(f32, fast_exp2, f32, "ex2.approx.ftz.f32", "f", "f")
INSTRUCTION(f32, exp2_with_subnormals, f32, "ex2.approx.f32", "f", "f")
INSTRUCTION(f32, fast_sqrt, f32, "sqrt.approx.ftz.f32", "f", "f")
INSTRUCTION(f32, fast_rsqrt, f32, "rsqrt.approx.ftz.f32", "f", "f")
INSTRUCTION(f32, from_f16, u16, "cvt.f32.f16", "f", "h")
INSTRUCTION(u16, to_f16, f32, "cvt.rn.f16.f32", "h", "f")
INSTRUCTION(u16, to_f16_toward_zero, f32, "cvt.rz.f16.f32", "h", "f")
#define TO_INTEGER(name, Result, ptx, out)                                                         \
    INSTRUCTION(Result, name, f32, "cvt.rzi." ptx ".f32", out, "f")                                \
    INSTRUCTION(Result, name, f64, "cvt.rzi." ptx ".f64", out, "d")
TO_INTEGER(to_i16, u16, "s16", "h")
TO_INTEGER(to_u16, u16, "u16", "h")
TO_INTEGER(to_i32, u32, "s32", "r")
TO_INTEGER(to_u32, u32, "u32", "r")
TO_INTEGER(to_i64, u64, "s64", "l")
TO_INTEGER(to_u64, u64, "u64", "l")

INLINE f32 not_a_number() { return __uint_as_float(0x7fc00000); }
INLINE f32 infinity() { return __uint_as_float(0x7f800000); }
INLINE f32 flush(f32 a) { return fabsf(a) < 1.17549435e-38F ? copysignf(0, a) : a; }
INLINE f64 flush(f64 a) { return a; }
INLINE f32 step_over_subnormals(f32 from, f32 to, f32 next) {
    return from == 0 && fabsf(to) > 0 ? copysignf(1.17549435e-38F, to) : next;
}
INLINE f32 fast_exp(f32 a) { return exp2_with_subnormals(a * 1.4426950408889634F); }
INLINE f64 fast_exp(f64 a) { return exp(a); }
INLINE f64 fast_exp2(f64 a) { return exp2(a); }
INLINE f64 fast_sqrt(f64 a) { return sqrt(a); }
INLINE f64 fast_rsqrt(f64 a) { return rsqrt(a); }
INLINE f64 fast_divide(f64 a, f64 b) { return a / b; }
INLINE f32 fast_divide(f32 a, f32 b) {
    f32 result;
    asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}
INLINE f32 multiply_add(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
INLINE f64 multiply_add(f64 a, f64 b, f64 c) { return fma(a, b, c); }
template <class T> INLINE T float_remainder(T a, T b) { return isinf(b) ? a : fma(-trunc(a / b), b, a); }
template <class T> INLINE T minimum(T a, T b) { return a != a ? a : b != b ? b : fmin(a, b); }
template <class T> INLINE T maximum(T a, T b) { return a != a ? a : b != b ? b : fmax(a, b); }
INLINE f32 truncate_to_tf32(f32 a) { return __uint_as_float(__float_as_uint(a) & ~0x1fff); }
INLINE f32 round_to_tf32(f32 a) { return a != a ? a : truncate_to_tf32(__uint_as_float(__float_as_uint(a) + 0x1000)); }

template <class T> INLINE T with_sign(T a, u64 sign) {
    const u32 top = sizeof(T) * 8 - 1;
    return from_bits<T>((bits_of(a) & ~(1ULL << top)) | sign << top);
}
template <u32 F, u32 B, u32 L> INLINE f8<F, B, L, false> with_sign(f8<F, B, L, false> a, u64 sign) {
    return {u8(a.bits & 0x7f ? (a.bits & 0x7f) | sign << 7 : a.bits)};
}
template <class T> INLINE T magnitude(T a) { return with_sign(a, 0); }
template <class T> INLINE T negated(T a) { return with_sign(a, bits_of(a) >> (sizeof(T) * 8 - 1) ^ 1); }

// Narrow floats

INLINE f32 wide(f32 a) { return a; }
INLINE f64 wide(f64 a) { return a; }
INLINE f32 wide(f16 a) { return from_f16(a.bits); }
INLINE f32 wide(bf16 a) { return __uint_as_float(u32(a.bits) << 16); }
INLINE f32 wide(e5m2 a) { return from_f16(a.bits << 8); }
#if __CUDA_ARCH__ >= 890
INSTRUCTION(u32, from_e4m3_pair, u16, "cvt.rn.f16x2.e4m3x2", "r", "h")
INLINE f32 wide(e4m3 a) { return from_f16(from_e4m3_pair(a.bits)); }
#endif
// The bits, moved into a float32, are the value times a power of two.
template <u32 F, u32 B, u32 L, bool Z> INLINE f32 wide(f8<F, B, L, Z> a) {
    const u32 code = a.bits & 0x7f;
    const f32 size = __uint_as_float(code << (23 - F)) * __uint_as_float((254 - B) << 23);
    return (Z ? code > L : a.bits == 0x80) ? not_a_number() : a.bits & 0x80 ? -size : size;
}

INLINE void round_into(f16 &to, f32 a, bool truncates) { to.bits = truncates ? to_f16_toward_zero(a) : to_f16(a); }
INLINE void round_into(bf16 &to, f32 a, bool truncates) {
    const u32 bits = __float_as_uint(a);
    to.bits = a != a ? 0x7fff : (bits + (truncates ? 0 : 0x7fff + (bits >> 16 & 1))) >> 16;
#if __CUDA_ARCH__ >= 800
    if (!truncates) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(a));
#endif
}
// Counts steps of the last place at this exponent. A count that rounds up carries into the next one.
template <u32 F, u32 B, u32 L, bool Z> INLINE void round_into(f8<F, B, L, Z> &to, f32 a, bool truncates) {
#if __CUDA_ARCH__ < 900
    a = from_f16(to_f16_toward_zero(a)); // as Triton does on these GPUs
#endif
    const f32 size = fminf(fabsf(a), 131072);
    const u32 exponent = max(__float_as_uint(size) >> 23, 128 - B);
    const f32 steps = size * __uint_as_float((254 + F - exponent) << 23);
    u32 code = min(((exponent - (128 - B)) << F) + (truncates ? __float2uint_rz(steps) : __float2uint_rn(steps)), L);
    if (truncates && L == 0x7b && isinf(a)) code++;
    to.bits = a != a ? (Z ? 0x7f : 0x80) : code | (Z || code ? __float_as_uint(a) >> 31 << 7 : 0);
}
INLINE void round_into(f32 &to, f32 a, bool) { to = a; }

template <class T> INLINE T narrow(f32 a) {
    T result;
    round_into(result, a, false);
    return result;
}
// Rounding to odd first makes the two roundings one.
template <class T> INLINE T narrow(f64 a) {
    const f32 cut = __double2float_rz(a);
    return narrow<T>(__uint_as_float(__float_as_uint(cut) | (cut != a)));
}
template <class T> INLINE T toward_zero(f32 a) {
    T result;
    round_into(result, a, true);
    return result;
}
template <class T> INLINE T toward_zero(f64 a) { return toward_zero<T>(__double2float_rz(a)); }

INLINE f32 decode_e2m1(u32 code) { return from_f16((code & 7) << 9 | (code & 8) << 12) * 16384; }
template <class T> INLINE f32 decode_scale(u8 exponent, bool has_nan) {
    return has_nan && exponent == 0xff ? not_a_number() : wide(narrow<T>(__uint_as_float(u32(exponent) << 23)));
}
