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


@triton.jit
def descend(weights, gradient, rate, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(weights + index, tl.load(weights + index) - rate * tl.load(gradient + index))  # small_step coarse_step


def launch_descent(bug, rate, dtype):
    kernel = tuned(descend, restore_value=None if bug else ["weights"])
    kernel[covering(128)](normal(128).to(dtype), ones(128, dtype=dtype), rate)


@fault("autotune")
def small_step(bug):
    launch_descent(bug, 1e-5, torch.float32)


@fault("autotune")
def coarse_step(bug):
    launch_descent(bug, 1e-2, torch.bfloat16)


@triton.jit
def sum_of_one_block(x, out, count, BLOCK: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    tl.store(out, tl.sum(tl.load(x + lane, mask=lane < count, other=0.0)))  # key_leaves_out_the_size


def wide_enough(configs, arguments, **options):
    return [config for config in configs if config.kwargs["BLOCK"] >= arguments["count"]]


@fault("autotune")
def key_leaves_out_the_size(bug):
    configs = [triton.Config({"BLOCK": size}) for size in (128, 64, 32)]
    tune = triton.autotune(configs, key=[] if bug else ["count"], prune_configs_by={"early_config_prune": wide_enough})
    kernel = tune(sum_of_one_block)
    for count in (20, 50):
        kernel[(1,)](normal(count), empty(1), count)


@triton.jit
def peaks_of_blocks(x, peaks, BLOCK: tl.constexpr):
    tl.store(peaks + tl.program_id(0), tl.max(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


@right
def peaks_for_the_caller_to_compare():
    tuned(peaks_of_blocks)[covering(256)](normal(256), ones(8) * float("-inf"))


@triton.jit
def last_one_reports(x, total, arrived, out, BLOCK: tl.constexpr):
    tl.atomic_add(total, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))
    if tl.atomic_add(arrived, 1) == tl.num_programs(0) - 1:  # count_of_programs_is_kept
        tl.store(out, tl.load(total))


@fault("autotune")
def count_of_programs_is_kept(bug):
    kernel = tuned(last_one_reports, reset_to_zero=["total"] if bug else ["total", "arrived"])
    kernel[covering(256)](normal(256), zeros(1), zeros(1, dtype=torch.int32), empty(1))


@triton.jit
def count_positive(x, count, BLOCK: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * 64 + tl.arange(0, BLOCK))
    tl.atomic_add(count, tl.sum((values > 0).to(tl.int32)))  # counted_result_differs


@fault("autotune")
def counted_result_differs(bug):
    kernel = tuned(count_positive, values=(32 if bug else 64, 64), reset_to_zero=["count"])
    kernel[(4,)](normal(256), zeros(1, dtype=torch.int32))


@triton.jit
def fill_whole_blocks(out, COUNT: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(COUNT % BLOCK == 0)
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)


@right
def later_size_rules_out_a_config():
    kernel = tuned(fill_whole_blocks)
    for count in (64, 96):
        kernel[covering(count)](empty(count), count)
