"""Matrix products. References compute in float32, so they run at the speed of the BLAS."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from .registry import integers, normal, workload


@triton.jit
def matmul_kernel(
    a,
    b,
    out,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    PRECISION: tl.constexpr,
    LEAKY: tl.constexpr,
):
    row = tl.program_id(0) * BM + tl.arange(0, BM)
    column = tl.program_id(1) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    a_tile = a + (row % M)[:, None] * K + depth[None, :]
    b_tile = b + depth[:, None] * N + (column % N)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        left = tl.load(a_tile, mask=depth[None, :] < K - start, other=0.0)
        right = tl.load(b_tile, mask=depth[:, None] < K - start, other=0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
        a_tile += BK
        b_tile += BK * N
    if LEAKY:
        total = tl.where(total >= 0, total, 0.01 * total)
    inside = (row[:, None] < M) & (column[None, :] < N)
    tl.store(out + row[:, None] * N + column[None, :], total.to(out.dtype.element_ty), mask=inside)


def product(device, big, dtype, out_dtype, precision=None, leaky=False):
    M, N, K = (1024, 1024, 1024) if big else (70, 90, 200)
    a, b = normal(device, M, K, dtype=dtype), normal(device, K, N, dtype=dtype, seed=1)
    out = torch.zeros(M, N, dtype=out_dtype, device=device)
    tile = 128 if big else 64

    def launch():
        grid = (triton.cdiv(M, tile), triton.cdiv(N, tile))
        matmul_kernel[grid](a, b, out, M, N, K, BM=tile, BN=tile, BK=32, PRECISION=precision, LEAKY=leaky)
        return out

    def reference():
        total = a.float() @ b.float()
        return (F.leaky_relu(total) if leaky else total).to(out_dtype)

    return launch, reference


@workload
def matmul_f32(device, big):
    return product(device, big, torch.float32, torch.float32, precision="ieee")


@workload
def matmul_tf32(device, big):
    return product(device, big, torch.float32, torch.float32, precision="tf32")


@workload
def matmul_f16_leaky(device, big):
    return product(device, big, torch.float16, torch.float16, leaky=True)


@workload
def matmul_bf16(device, big):
    return product(device, big, torch.bfloat16, torch.float32)


@workload
def matmul_fp8(device, big):
    return product(device, big, torch.float8_e4m3fn, torch.float32)


@triton.jit
def descriptor_kernel(a, b, out, M, N, K, TILE: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [TILE, TILE])
    right = tl.make_tensor_descriptor(b, [N, K], [K, 1], [TILE, TILE])
    result = tl.make_tensor_descriptor(out, [M, N], [N, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, TILE):
        total = tl.dot(left.load([row, start]), right.load([column, start]).T, total)
    result.store([row, column], total.to(tl.float16))


@workload
def matmul_descriptor(device, big):
    M, N, K = (1024, 1024, 1024) if big else (70, 88, 200)
    a = normal(device, M, K, dtype=torch.float16)
    b = normal(device, N, K, dtype=torch.float16, seed=1)
    out = torch.zeros(M, N, dtype=torch.float16, device=device)

    def launch():
        triton.set_allocator(lambda size, align, stream: torch.empty(size, dtype=torch.int8, device=device))
        descriptor_kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](a, b, out, M, N, K, TILE=64)
        return out

    return launch, lambda: (a.float() @ b.float().T).half()


@triton.jit
def int4_kernel(a, packed, scales, out, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        depth = start + tl.arange(0, BK)
        words = tl.load(packed + (depth // 4)[:, None] * N + column)
        codes = (words >> (depth % 4 * 4)[:, None]) & 15
        weights = (codes - 8).to(tl.float16) * tl.load(scales + column)
        total += tl.dot(tl.load(a + row * K + depth[None, :]), weights)
    tl.store(out + row * N + column, total)


@workload
def matmul_int4(device, big):
    M, N, K = (128, 2048, 1024) if big else (32, 128, 128)
    a = normal(device, M, K, dtype=torch.float16)
    packed = integers(device, 1 << 16, K // 4, N)
    scales = normal(device, N, dtype=torch.float16, seed=1, scale=0.05)
    out = torch.zeros(M, N, device=device)

    def launch():
        int4_kernel[(M // 32, N // 64)](a, packed, scales, out, N, K, BM=32, BN=64, BK=64)
        return out

    def reference():
        shifts = torch.arange(0, 16, 4, dtype=torch.int32, device=device)[None, :, None]
        codes = ((packed[:, None, :] >> shifts) & 15).reshape(K, N)
        return a.float() @ ((codes - 8).half() * scales).float()

    return launch, reference
