"""Atomics, locks, sorting, transposes and random numbers."""

import torch
import triton
import triton.language as tl

from .registry import integers, normal, workload


@triton.jit
def scatter_add_kernel(rows, targets, table, WIDTH: tl.constexpr):
    lane = tl.arange(0, WIDTH)
    row = tl.load(rows + tl.program_id(0) * WIDTH + lane)
    tl.atomic_add(table + tl.load(targets + tl.program_id(0)) * WIDTH + lane, row, sem="relaxed")


@workload
def scatter_add(device, big):
    count, slots, width = (8192, 1000, 256) if big else (200, 5, 32)
    rows, targets = normal(device, count, width), integers(device, slots, count)
    table = torch.zeros(slots, width, device=device)

    def launch():
        scatter_add_kernel[(count,)](rows, targets, table.zero_(), WIDTH=width)
        return table

    return launch, lambda: torch.zeros_like(table).index_add_(0, targets, rows)


@triton.jit
def locked_sum_kernel(rows, partial, locks, GROUPS: tl.constexpr, WIDTH: tl.constexpr):
    lane = tl.arange(0, WIDTH)
    group = tl.program_id(0) % GROUPS
    row = tl.load(rows + tl.program_id(0) * WIDTH + lane)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    slot = partial + group * WIDTH + lane
    tl.store(slot, tl.load(slot) + row)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


@workload
def locked_sum(device, big):
    count, groups, width = (4096, 32, 1024) if big else (64, 4, 128)
    rows = normal(device, count, width)
    partial = torch.zeros(groups, width, device=device)
    locks = torch.zeros(groups, dtype=torch.int32, device=device)

    def launch():
        locked_sum_kernel[(count,)](rows, partial.zero_(), locks, GROUPS=groups, WIDTH=width)
        return partial

    return launch, lambda: rows.view(-1, groups, width).sum(0)


@triton.jit
def sort_kernel(x, out, WIDTH: tl.constexpr):
    index = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + index, tl.sort(tl.load(x + index)))


@workload
def sort(device, big):
    rows, width = (256, 256) if big else (3, 16)
    x = normal(device, rows, width)
    out = torch.zeros_like(x)

    def launch():
        sort_kernel[(rows,)](x, out, WIDTH=width)
        return out

    return launch, lambda: x.sort(1).values


@triton.jit
def transpose_kernel(x, out, M, N, TILE: tl.constexpr):
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inside = (row[:, None] < M) & (column[None, :] < N)
    tile = tl.load(x + row[:, None] * N + column[None, :], mask=inside)
    tl.store(out + column[:, None] * M + row[None, :], tile.T, mask=inside.T)


@workload
def transpose(device, big):
    M, N = (2000, 2000) if big else (45, 70)
    x = normal(device, M, N)
    out, expected = torch.zeros(N, M, device=device), torch.zeros(N, M, device=device)

    def launch():
        transpose_kernel[(triton.cdiv(M, 32), triton.cdiv(N, 32))](x, out, M, N, TILE=32)
        return out

    return launch, lambda: expected.copy_(x.T)


@triton.jit
def dropout_kernel(x, out, count, rate, seed, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + index, mask=index < count)
    kept = tl.rand(seed, index) > rate
    tl.store(out + index, tl.where(kept, value / (1 - rate), 0.0), mask=index < count)


@workload
def dropout(device, big):
    """The reference draws other random numbers: compare the kept values, or with the H100 case."""
    count = 1 << 20 if big else 3001
    x = normal(device, count)
    out = torch.zeros_like(x)

    def launch():
        dropout_kernel[(triton.cdiv(count, 1024),)](x, out, count, 0.25, 1234, BLOCK=1024)
        return out

    return launch, lambda: torch.dropout(x, 0.25, True)
