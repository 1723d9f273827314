// Blocks and memory. Each thread holds its share of a block in an array, or computes it from a formula.

#define FORMULA(Type, name, ...) const auto name = [&](u32 i) -> Type { return __VA_ARGS__; }

// A launch may add how many blocks should fit on a multiprocessor.
#ifndef BOUNDS
#define BOUNDS THREADS
#endif

extern __shared__ __align__(128) char shared[];

struct Launch {
    u64 first_program, scratch, log;
    uint3 grid;
    u32 log_capacity;
};

INLINE uint3 program_in_part(const Launch &launch) {
    const u64 number = launch.first_program + blockIdx.x, row = number / launch.grid.x;
    return make_uint3(number % launch.grid.x, row % launch.grid.y, row / launch.grid.y);
}

// An array too long for registers, in global scratch.
template <class T> struct Spilled {
    char *start;
    INLINE T &operator[](u32 i) const { return ((T *)start)[i * THREADS + threadIdx.x]; }
};

// A block pointer or a descriptor.
template <u32 RANK> struct Window {
    address base;
    bool pads_with_nan;
    i64 shape[RANK], strides[RANK], offsets[RANK];
};
INLINE bool is_below(u64 index, i64 length) { return index < u64(max(length, 0LL)); }

template <class T> INLINE BITS_LIKE(T) count_turns(T start, T end, T step) {
    typedef BITS_LIKE(T) U;
    return start < end && step > 0 ? (U(end) - U(start) - 1) / U(step) + 1 : 0;
}

// Between threads

// Sends both the rows and the columns of a matrix to different banks of shared memory.
INLINE u32 across_banks(u32 i) { return i ^ ((i >> 5 ^ i >> 10) & 31); }

template <class T> INLINE T shuffle(T value, u32 lane) {
    const u64 bits = bits_of(value);
    return from_bits<T>(sizeof(T) == 8 ? __shfl_xor_sync(~0U, bits, lane) : __shfl_xor_sync(~0U, u32(bits), lane));
}
template <class T> INLINE void shuffle_in_order(T &low, T &high, T value, u32 lane) {
    const T other = shuffle(value, lane);
    low = choose(threadIdx.x & lane, other, value);
    high = choose(threadIdx.x & lane, value, other);
}

// `place` is the result's index without its bits along the axis.
template <u32 INNER, u32 LENGTH, u32 RESULT_LENGTH, class T> INLINE T gather(const T *source, i64 index, u32 place) {
    return u64(index) < LENGTH ? source[(place / INNER / RESULT_LENGTH * LENGTH + index) * INNER + place % INNER] : T();
}

// Global memory. A load keeps what was there where its mask is false.

template <u32 BYTES> struct __align__(BYTES < 4 ? 4 : BYTES) Words { u32 at[(BYTES + 3) / 4]; };

#define IF_MASK(text) "{ .reg .pred p; setp.ne.u32 p, %" text "; }"
#define WORD_ACCESSES(suffix, order)                                                               \
    INLINE void read##suffix(Words<1> &w, address a, u32 mask) {                                   \
        asm volatile(IF_MASK("2, 0; @p ld" order ".u8 %0, [%1]") : "+r"(w.at[0]) : "l"(a), "r"(mask));  \
    }                                                                                              \
    INLINE void read##suffix(Words<2> &w, address a, u32 mask) {                                   \
        asm volatile(IF_MASK("2, 0; @p ld" order ".u16 %0, [%1]") : "+r"(w.at[0]) : "l"(a), "r"(mask)); \
    }                                                                                              \
    INLINE void read##suffix(Words<4> &w, address a, u32 mask) {                                   \
        asm volatile(IF_MASK("2, 0; @p ld" order ".b32 %0, [%1]") : "+r"(w.at[0]) : "l"(a), "r"(mask)); \
    }                                                                                              \
    INLINE void read##suffix(Words<8> &w, address a, u32 mask) {                                   \
        asm volatile(IF_MASK("3, 0; @p ld" order ".v2.b32 {%0, %1}, [%2]")                         \
                     : "+r"(w.at[0]), "+r"(w.at[1]) : "l"(a), "r"(mask));                          \
    }
WORD_ACCESSES(, ".global")
WORD_ACCESSES(_volatile, ".volatile.global")
INLINE void read(Words<16> &w, address a, u32 mask) {
    asm volatile(IF_MASK("5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]")
                 : "+r"(w.at[0]), "+r"(w.at[1]), "+r"(w.at[2]), "+r"(w.at[3]) : "l"(a), "r"(mask));
}
INLINE void write(Words<1> w, address a, u32 mask) {
    asm volatile(IF_MASK("0, 0; @p st.global.u8 [%1], %2") :: "r"(mask), "l"(a), "r"(w.at[0]));
}
INLINE void write(Words<2> w, address a, u32 mask) {
    asm volatile(IF_MASK("0, 0; @p st.global.u16 [%1], %2") :: "r"(mask), "l"(a), "r"(w.at[0]));
}
INLINE void write(Words<4> w, address a, u32 mask) {
    asm volatile(IF_MASK("0, 0; @p st.global.b32 [%1], %2") :: "r"(mask), "l"(a), "r"(w.at[0]));
}
INLINE void write(Words<8> w, address a, u32 mask) {
    asm volatile(IF_MASK("0, 0; @p st.global.v2.b32 [%1], {%2, %3}") :: "r"(mask), "l"(a), "r"(w.at[0]), "r"(w.at[1]));
}
INLINE void write(Words<16> w, address a, u32 mask) {
    asm volatile(IF_MASK("0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}")
                 :: "r"(mask), "l"(a), "r"(w.at[0]), "r"(w.at[1]), "r"(w.at[2]), "r"(w.at[3]));
}

// COUNT elements of an array, from `first`, as words and back.
template <u32 COUNT, class Array> INLINE auto pack(Array &array, u32 first) {
    const u32 BYTES = sizeof array[0];
    Words<COUNT * BYTES> words = {};
    EACH(k, COUNT) {
        const u64 bits = bits_of(array[first + k]);
        words.at[k * BYTES / 4] |= u32(bits) << k * BYTES % 4 * 8;
        if (BYTES == 8) words.at[k * BYTES / 4 + BYTES / 8] = bits >> 32;
    }
    return words;
}
template <class T> INLINE void set_bits(T &to, u64 bits) { to = from_bits<T>(bits); }
INLINE void set_bits(bool &to, u64 bits) { to = u8(bits); }
template <u32 COUNT, class Array, class W> INLINE void unpack(Array &array, u32 first, W words) {
    const u32 BYTES = sizeof array[0];
    EACH(k, COUNT) {
        const u64 high = BYTES == 8 ? words.at[k * BYTES / 4 + BYTES / 8] : 0;
        set_bits(array[first + k], high << 32 | words.at[k * BYTES / 4] >> k * BYTES % 4 * 8);
    }
}

template <u32 COUNT, class Array> INLINE void load(Array &array, u32 first, address a, bool mask) {
    auto words = pack<COUNT>(array, first);
    read(words, a, mask);
    unpack<COUNT>(array, first, words);
}
template <class T> INLINE void load(T &value, address a, bool mask) {
    T *array = &value;
    load<1>(array, 0, a, mask);
}
template <class T> INLINE void load_volatile(T &value, address a, bool mask) {
    T *array = &value;
    auto words = pack<1>(array, 0);
    read_volatile(words, a, mask);
    unpack<1>(array, 0, words);
}
template <u32 COUNT, class Array> INLINE void store(Array &array, u32 first, address a, bool mask) {
    write(pack<COUNT>(array, first), a, mask);
}
template <class T> INLINE void store(T value, address a, bool mask) {
    T *array = &value;
    store<1>(array, 0, a, mask);
}

// Atomics. What the GPU has no instruction for is a compare-and-swap of the word around the element.

template <class T, class Update> INLINE T atomic_update(address a, Update update) {
    typedef typename Unsigned<sizeof(T) == 8 ? 8 : 4>::Type Word;
    Word *word = (Word *)(a - a % sizeof(Word));
    const u32 shift = a % sizeof(Word) * 8;
    const Word others = ~(Word(BITS_LIKE(T)(-1)) << shift);
    for (Word seen = *(volatile Word *)word;;) {
        const T old = from_bits<T>(seen >> shift);
        const Word found = atomicCAS(word, seen, (seen & others) | Word(bits_of(T(update(old)))) << shift);
        if (found == seen) return old;
        seen = found;
    }
}
#define ATOMIC(name, expression)                                                                   \
    template <class T> INLINE T atomic_##name(address a, T b) {                                    \
        return atomic_update<T>(a, [=](T old) { return expression; });                             \
    }
#define NATIVE(name, T, instruction, kind)                                                         \
    INLINE T atomic_##name(address a, T b) {                                                       \
        asm volatile("atom.global." instruction " %0, [%1], %0;" : "+" kind(b) : "l"(a));          \
        return b;                                                                                  \
    }
#define INTEGER_ATOMIC(name, instruction, expression)                                              \
    ATOMIC(name, expression) NATIVE(name, u32, instruction "32", "r") NATIVE(name, u64, instruction "64", "l")

template <class T> INLINE T rounded_like(T, f32 a) { return narrow<T>(a); }
template <class T> INLINE T rounded_like(T, u32 a) { return from_bits<T>(a); }
INLINE f64 rounded_like(f64, f64 a) { return a; }

#define BITWISE_ATOMIC(name, expression)                                                           \
    INTEGER_ATOMIC(name, #name ".b", expression)                                                   \
    NATIVE(name, f32, #name ".b32", "f") NATIVE(name, f64, #name ".b64", "d")
BITWISE_ATOMIC(and, old & b)
BITWISE_ATOMIC(or, old | b)
BITWISE_ATOMIC(xor, old ^ b)
INTEGER_ATOMIC(add, "add.u", rounded_like(old, wide(old) + wide(b)))
INTEGER_ATOMIC(max, "max.s", sx(old) > sx(b) ? old : b)
INTEGER_ATOMIC(min, "min.s", sx(old) < sx(b) ? old : b)
INTEGER_ATOMIC(umax, "max.u", old > b ? old : b)
INTEGER_ATOMIC(umin, "min.u", old < b ? old : b)
INTEGER_ATOMIC(exchange, "exch.b", b)
ATOMIC(fmax, rounded_like(old, fmax(wide(old), wide(b))))
ATOMIC(fmin, rounded_like(old, fmin(wide(old), wide(b))))
NATIVE(add, f32, "add.f32", "f")
NATIVE(add, f64, "add.f64", "d")
template <class T> INLINE T atomic_compare_exchange(address a, T expected, T b) {
    typedef typename Unsigned<sizeof(T) == 8 ? 8 : 4>::Type Word;
    if (sizeof(T) >= 4) return from_bits<T>(atomicCAS((Word *)a, Word(bits_of(expected)), Word(bits_of(b))));
    return atomic_update<T>(a, [=](T old) { return choose(bits_of(old) == bits_of(expected), b, old); });
}

// The log of assertions and prints

struct Record {
    u64 program, bits;
    u32 turn, reporter, operand, index;
};
struct Log {
    u64 failure, count;
    Record records[1];
};

INLINE u64 number_of(uint3 program, const Launch &launch) {
    return (u64(program.z) * launch.grid.y + program.y) * launch.grid.x + program.x;
}
INLINE bool report_failure(const Launch &launch, uint3 program, u32 reporter, u32 index) {
    atomicMax(&((Log *)launch.log)->failure, ~(number_of(program, launch) << 32 | reporter << 20 | index));
    return true;
}
template <class T>
INLINE void print(const Launch &launch, uint3 program, u32 turn, u32 reporter, u32 operand, u32 index, T value) {
    Log *log = (Log *)launch.log;
    const u64 place = atomicAdd(&log->count, 1);
    if (place < launch.log_capacity)
        log->records[place] = {number_of(program, launch), bits_of(value), turn, reporter, operand, index};
}
