"""Autotuned kernels."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from .registry import empty, fault, ones, ramp, right, zeros


def tuned(kernel, name="BLOCK", values=(32, 64), **options):
    return triton.autotune([triton.Config({name: value}) for value in values], key=[], **options)(kernel)


def covering(count):
    return lambda meta: (triton.cdiv(count, meta["BLOCK"]),)


def normal(count):
    return torch.randn(count, generator=torch.Generator().manual_seed(0), device="cpu").to("cuda")


@triton.jit
def double(x, out, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, 2 * tl.load(x + index, index < count), index < count)  # fixed_grid tuned_in_place


@fault("autotune")
def fixed_grid(bug):
    tuned(double)[(4,) if bug else covering(256)](normal(256).bfloat16(), empty(256, dtype=torch.bfloat16), 256)


@fault("autotune")
def tuned_in_place(bug):
    x = ramp(100)
    tuned(double, restore_value=None if bug else ["out"])[covering(100)](x, x, 100)


@triton.jit
def add_up(x, out, count, ROUNDS_UP: tl.constexpr, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for step in range(tl.cdiv(count, BLOCK) if ROUNDS_UP else count // BLOCK):
        index = step * BLOCK + tl.arange(0, BLOCK)
        total += tl.load(x + index, index < count, 0.0)
    tl.store(out, tl.sum(total))  # short_tail_is_dropped


@fault("autotune")
def short_tail_is_dropped(bug):
    tuned(add_up)[(1,)](ones(64032), zeros(1), 64032, not bug)


@right
def sum_that_cancels():
    x = normal(50000)
    tuned(add_up, values=(16, 128, 1024))[(1,)](x - x.mean(), zeros(1), 50000, True)


@triton.jit
def split_sum(x, out, SPLITS: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * (64 // SPLITS) + tl.arange(0, 64 // SPLITS)))
    if SPLITS == 1:
        tl.store(out, part)
    else:
        tl.atomic_add(out, part)  # only_one_config_accumulates


@fault("autotune")
def only_one_config_accumulates(bug):
    kernel = tuned(split_sum, "SPLITS", (1, 4), reset_to_zero=None if bug else ["out"])
    kernel[lambda meta: (meta["SPLITS"],)](ones(64), zeros(1))


@right
def hook_clears_the_output():
    configs = [triton.Config({"SPLITS": splits}, pre_hook=lambda args: args["out"].zero_()) for splits in (2, 4)]
    triton.autotune(configs, key=[])(split_sum)[lambda meta: (meta["SPLITS"],)](normal(64), empty(1))


@triton.jit
def negate_described(source, target, BLOCK: tl.constexpr):
    target.store([tl.program_id(0) * BLOCK], tl.zeros([BLOCK], tl.float32) - source.load([tl.program_id(0) * BLOCK]))


@right
def hook_sets_the_block_shape():
    def set_shapes(args):
        args["source"].block_shape = args["target"].block_shape = [args["BLOCK"]]

    configs = [triton.Config({"BLOCK": block}, pre_hook=set_shapes) for block in (32, 64)]
    descriptors = (TensorDescriptor.from_tensor(ramp(128), [4]) for _ in range(2))
    triton.autotune(configs, key=[])(negate_described)[covering(128)](*descriptors)


@triton.jit
def partial_sums(x, parts, BLOCK: tl.constexpr):
    tl.store(parts + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


@right
def parts_for_the_caller_to_add():
    tuned(partial_sums, reset_to_zero=["parts"])[covering(256)](normal(256), zeros(8))


@triton.jit
def increment_listed(table, BLOCK: tl.constexpr):
    pointers = tl.load(table).to(tl.pointer_type(tl.float32)) + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(pointers, tl.load(pointers) + 1)


@right
def experiments_leave_no_trace():
    x = zeros(64)
    tuned(increment_listed)[covering(64)](torch.tensor([x.data_ptr()], device="cuda"))
    assert x.tolist() == [1] * 64
