// Tensor cores. A factor is a tile in shared memory, from which each warp loads fragments of 16 rows by
// 32 bytes.

// Where an element of a tile with rows of ROW elements is. Eight rows in turn start in different banks.
template <class T, u32 ROW> INLINE u32 swizzled(u32 position) {
    const u32 BYTES = ROW * sizeof(T), offset = position * sizeof(T);
    return offset ^ offset / (BYTES > 128 ? BYTES : 128) % (BYTES > 128 ? 8 : BYTES / 16) * 16;
}

template <u32 ROW, u32 COUNT, class Array> INLINE void stage(char *tile, u32 position, Array &array, u32 first) {
    const auto words = pack<COUNT>(array, first);
    *(Words<COUNT * sizeof array[0]> *)(tile + swizzled<BITS_LIKE(array[0]), ROW>(position)) = words;
}
template <u32 ROW, class T> INLINE void stage(char *tile, u32 position, T value) {
    *(T *)(tile + swizzled<T, ROW>(position)) = value;
}

// Starts a copy of 16 bytes from global memory, or of zeros where the mask is false.
template <class T, u32 ROW> INLINE void fetch(char *tile, u32 position, address a, bool mask) {
    const u32 to = u32(__cvta_generic_to_shared(tile)) + swizzled<T, ROW>(position);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(to), "l"(a), "r"(mask ? 16 : 0) : "memory");
}
#if __CUDA_ARCH__ >= 800
INLINE void end_fetches() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <u32 NEWER> INLINE void await_fetches() { asm volatile("cp.async.wait_group %0;" :: "n"(NEWER) : "memory"); }
#endif

typedef Words<16> Fragment;

template <class T, u32 SIDE, u32 DEPTH, bool ALONG_DEPTH> struct Tile {
    char *start;

    INLINE u32 offset(u32 batch, u32 side, u32 k) const {
        side %= SIDE;
        return ALONG_DEPTH ? swizzled<T, DEPTH>((batch * SIDE + side) * DEPTH + k)
                           : swizzled<T, SIDE>((batch * DEPTH + k) * SIDE + side);
    }
    // Its four quarters go down the side first in a left factor, and along the depth first in a right one.
    template <bool IS_RIGHT> INLINE Fragment fragment(u32, u32 batch, u32 side, u32 k) const {
        const u32 lane = threadIdx.x % 32, HALF = 16 / sizeof(T);
        Fragment f;
        if (sizeof(T) == 4 && !ALONG_DEPTH) {
            EACH(q, 4)
                f.at[q] = *(u32 *)(start + offset(batch, side + (q >> IS_RIGHT & 1) * 8 + lane / 4,
                                                  k + (q >> !IS_RIGHT & 1) * HALF + lane % 4));
            return f;
        }
        side += (lane / 8 >> IS_RIGHT & 1) * 8 + (ALONG_DEPTH ? lane % 8 : 0);
        k += (lane / 8 >> !IS_RIGHT & 1) * HALF + (ALONG_DEPTH ? 0 : lane % 8);
        const u32 row = u32(__cvta_generic_to_shared(start)) + offset(batch, side, k);
#define LOAD_MATRICES(how)                                                                         \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"         \
                 : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3]) : "r"(row) : "memory")
        if (ALONG_DEPTH) LOAD_MATRICES("");
        else LOAD_MATRICES(".trans");
        return f;
    }
};

// A left factor that the threads already hold, fragment after fragment.
template <class T> struct InRegisters {
    const T *elements;
    template <bool> INLINE Fragment fragment(u32 number, u32, u32, u32) const {
        return pack<16 / sizeof(T)>(elements, number * 16 / sizeof(T));
    }
};
template <class T> INLINE InRegisters<T> in_registers(const T *elements) { return {elements}; }

// Adds a product to 16 by 8 sums, four to a thread.
#define FLOAT_SUMS "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
#if __CUDA_ARCH__ >= 800
#define FACTORS "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b[0]), "r"(b[1])
#define MMA(T, shape, format)                                                                      \
    INLINE void mma(T, f32 *sum, Fragment a, const u32 *b) {                                       \
        asm volatile("mma.sync.aligned." shape ".row.col.f32." format "." format ".f32 "           \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : FLOAT_SUMS : FACTORS); \
    }
MMA(f16, "m16n8k16", "f16")
MMA(bf16, "m16n8k16", "bf16")
MMA(f32, "m16n8k8", "tf32")
INLINE void mma_in_halves(Words<8> &sum, Fragment a, const u32 *b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
                 : "+r"(sum.at[0]), "+r"(sum.at[1]) : FACTORS);
}
#else
#define FACTORS "r"(a.at[2 * k]), "r"(a.at[2 * k + 1]), "r"(b[k])
INLINE void mma(f16, f32 *sum, Fragment a, const u32 *b) {
    EACH(k, 2)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : FLOAT_SUMS : FACTORS);
}
INLINE void mma_in_halves(Words<8> &sum, Fragment a, const u32 *b) {
    EACH(k, 2)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
                     : "+r"(sum.at[0]), "+r"(sum.at[1]) : FACTORS);
}
#endif
INLINE void mma(f16, f16 *sum, Fragment a, const u32 *b) {
    auto words = pack<4>(sum, 0);
    mma_in_halves(words, a, b);
    unpack<4>(sum, 0, words);
}

template <u32 BATCHES, u32 ROWS, u32 COLUMNS, u32 DEPTH> struct Sides {
    static const u32 B = BATCHES, M = ROWS, N = COLUMNS, K = DEPTH;
};

// The warps share the result in a grid of `Warps`. Each has B by M by N pieces of 16 by 8, K steps deep.
template <class T, class All, class Warps, class Sum, class Left, class Right>
INLINE void multiply(Sum *sums, Left left, Right right) {
    const u32 STEP = 32 / sizeof(T), warp = threadIdx.x / 32;
    const u32 B = All::B / Warps::B, M = All::M / Warps::M / 16, N = All::N / Warps::N / 8, K = All::K / STEP;
    const u32 row = warp % Warps::M * M * 16, column = warp / Warps::M % Warps::N * N * 8;
    EACH(b, B) EACH(k, K) {
        const u32 batch = warp / Warps::M / Warps::N % Warps::B * B + b;
        Fragment lefts[M];
        EACH(m, M) lefts[m] = left.template fragment<false>((b * M + m) * K + k, batch, row + m * 16, k * STEP);
        EVERY(n, N, 2) {
            const Fragment pair = right.template fragment<true>(0, batch, column + n * 8, k * STEP);
            EACH(m, M) EACH(j, N > 1 ? 2 : 1)
                mma(T(), sums + ((b * M + m) * N + n + j) * 4, lefts[m], pair.at + 2 * j);
        }
    }
}
