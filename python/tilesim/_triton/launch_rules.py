"""The launches that Triton's launcher or CUDA refuses, or silently skips. docs/refusals.md lists them."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from triton.runtime import _allocation

from tilesim import _gpus, _session, _tensors
from tilesim._triton import places, reports, resources

MOST_PROGRAMS = 2**31 - 1
_SIGNED_LIMITS = {f"i{bits}": 2 ** (bits - 1) for bits in (8, 16, 32, 64)}
_DESCRIPTOR_UNIT, _DESCRIPTOR_STRIDE_LIMIT = 16, 2**40  # in bytes, from cuTensorMapEncodeTiled


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    stream: Any
    arguments: list[tuple[str, str, Any]]  # the name, type and value of each that is no constant


class _Problem(NamedTuple):
    lines: list[str]
    is_error: bool = True
    place: places.Place | None = None  # in the kernel


Rule = Callable[[Launch], Iterator[_Problem]]


def _on_target(lines: list[str], place: places.Place | None = None) -> _Problem:
    """Other GPUs may take it, so it is an error only on one that the user has named."""
    return _Problem(lines, _session.current.enforces_limits, place)


def _as_c_int(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def is_skipped(grid: tuple[int, ...]) -> bool:
    """Whether it has no programs, here as on a GPU."""
    return math.prod(grid) <= 0


def _grid(launch: Launch) -> Iterator[_Problem]:
    grid, programs, blocks = launch.grid, math.prod(launch.grid), launch.kernel.options.num_ctas
    if min(grid) < 0 and is_skipped(grid):
        lines = [f"the grid {grid} has a negative axis, so nothing runs", "help: pass 0 if there is no work"]
        yield _Problem(lines, is_error=False)
    elif programs > MOST_PROGRAMS >= grid[0] and _as_c_int(programs) <= 0:
        yield _Problem([
            f"a GPU would silently skip this launch: its grid {grid} has {programs:,} programs",
            f"Triton multiplies the axes in 32 bits, gets {_as_c_int(programs):,}, and launches nothing",
            "help: keep the product below 2^31, with larger blocks or a loop in the kernel",
        ])  # fmt: skip
    elif programs > 0 and grid[0] * blocks > MOST_PROGRAMS >= grid[0]:
        yield _Problem([
            f"CUDA refuses {grid[0]:,} programs of num_ctas={blocks}: an axis has under 2^31 thread blocks",
            "help: use larger blocks, or a loop in the kernel",
        ])  # fmt: skip


def _cluster(launch: Launch) -> Iterator[_Problem]:
    blocks, most = launch.kernel.options.num_ctas, _gpus.MAX_BLOCKS_PER_CLUSTER
    if blocks > most and not is_skipped(launch.grid):
        message = f"CUDA refuses num_ctas={blocks}: a cluster has at most {most} thread blocks"
        yield _Problem([message, "help: up to num_ctas=8 works on every GPU that has clusters"])


def _cooperative_grid(launch: Launch) -> Iterator[_Problem]:
    programs, most = math.prod(launch.grid), resources.resident_programs(launch.kernel.job)
    if programs > most:
        yield _on_target([
            f"CUDA refuses a cooperative launch of {programs:,} programs",
            f"all must run at once, and the {_session.current.gpu.name} holds {most:,} of this kernel",
            f"help: launch at most {most:,} programs, and loop over the work in each",
        ])  # fmt: skip


def _scratch(launch: Launch) -> Iterator[_Problem]:
    session, kernel = _session.current, launch.kernel
    allocator = _allocation._allocator.get()
    advice = (
        "help: before the launch, on its thread, call triton.set_allocator("
        'lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))'
    )
    if isinstance(allocator, _allocation.NullAllocator):
        made = places.of_ops(kernel._text, r"tt\.make_tensor_descriptor", kernel.name)
        place = next((place for _, place in made), None)
        what = "a descriptor that is made in a kernel" if place else "this kernel"
        message = f"{what} needs scratch memory on sm_{session.gpu.capability}, and no allocator is set"
        yield _on_target([message, advice], place)
    elif session.enforces_limits and session.checks and not is_skipped(launch.grid):
        size = kernel.job.allocate().scratch_bytes * math.prod(launch.grid) * kernel.options.num_ctas
        if fault := _fault_of_scratch(
            allocator(size, kernel.job.allocate().scratch_alignment, launch.stream), size, launch
        ):
            yield _Problem(
                [f"the allocator was asked for {size:,} bytes of scratch memory, and gave {fault}", advice]
            )


def _fault_of_scratch(given: Any, size: int, launch: Launch) -> str | None:
    if given is None:
        return "None"
    if _tensors.on_host({"scratch": given}) and _has_tensor_on_gpu(launch):
        return "a CPU tensor"
    with _tensors.without_redirection():
        memory = _tensors.describe(given)
    return f"{memory.size - memory.offset:,}" if 0 < memory.size < size + memory.offset else None


def _tensor_of(type_name: str, value: Any) -> Any:
    return value.base if type_name.startswith("tensordesc") else value


def _has_tensor_on_gpu(launch: Launch) -> bool:
    return any(getattr(_tensor_of(kind, value), "is_cuda", False) for _, kind, value in launch.arguments)


def _devices(launch: Launch) -> Iterator[_Problem]:
    """A launch on CPU tensors alone is meant for tilesim, and is left in peace."""
    tensors = {name: value for name, kind, value in launch.arguments if kind[0] in "*t"}
    on_host = _tensors.on_host(tensors)
    if 0 < len(on_host) < len(tensors) and _has_tensor_on_gpu(launch):
        yield _Problem([
            f"the launch argument `{on_host[0]}` is a CPU tensor, and others are on `cuda`",
            'Triton raises "Pointer argument cannot be accessed from Triton (cpu tensor?)"',
            f'help: create it with device="cuda", or pass `{on_host[0]}.cuda()`',
        ])  # fmt: skip


def _integers(launch: Launch) -> Iterator[_Problem]:
    """Triton gives an argument a type that fits it, unless an annotation or a signature has fixed one."""
    for name, kind, value in launch.arguments:
        if (
            type(value) is int
            and kind in _SIGNED_LIMITS
            and not -_SIGNED_LIMITS[kind] <= value < _SIGNED_LIMITS[kind]
        ):
            yield _Problem([
                f"the launch argument `{name}` is {value:,}, which its type int{kind[1:]} cannot hold",
                "Triton raises OverflowError or lets it wrap, by its version",
                f"help: annotate it with a wider type, as in `{name}: tl.int64`",
            ])  # fmt: skip


def _faults_of_descriptor(descriptor: Any) -> Iterator[str]:
    """Its constructor checks some of these, but a `pre_hook` may change it afterwards."""
    size, unit = descriptor.base.dtype.itemsize, _DESCRIPTOR_UNIT
    with _tensors.without_redirection():
        offset = _tensors.describe(descriptor.base).offset
    if offset % unit:
        yield f"it must start at a multiple of {unit} bytes, and starts {offset} bytes into its storage"
    if not all(0 < side <= MOST_PROGRAMS for side in descriptor.shape):
        yield f"each side must be from 1 to 2^31 - 1, and its shape is {list(descriptor.shape)}"
    *outer, last = descriptor.strides
    if last != 1 or not all(
        0 <= step * size < _DESCRIPTOR_STRIDE_LIMIT and step * size % unit == 0 for step in outer
    ):
        yield (
            f"the last stride must be 1 and the others multiples of {unit} bytes from 0 to 2^40, "
            f"and they are {list(descriptor.strides)} elements of {size} bytes"
        )
    if descriptor.block_shape[-1] * size % unit:
        yield f"a row of its block needs {unit} bytes at least, and has {descriptor.block_shape[-1] * size}"


def _descriptors(launch: Launch) -> Iterator[_Problem]:
    for name, kind, value in launch.arguments:
        if kind.startswith("tensordesc"):
            for fault in _faults_of_descriptor(value):
                advice = "help: copy the tensor into a layout that allows it, or use pointers"
                yield _on_target([f"CUDA refuses the descriptor `{name}`", fault, advice])


def rules_for(kernel: Any) -> list[Rule]:
    """Those that a launch of it could break in this session."""
    session, options = _session.current, kernel.options
    types = [type_name for _, type_name, _ in kernel._signature.leaves]
    if session.enforces_limits:
        needs_scratch = kernel.job.allocate().scratch_bytes > 0
    else:
        needs_scratch = session.gpu.has_tma and "tt.make_tensor_descriptor" in kernel._text
    applies = {
        _devices: True,
        _integers: any(type_name in _SIGNED_LIMITS for type_name in types),
        _cluster: options.num_ctas > 1,
        _cooperative_grid: options.launch_cooperative_grid,
        _scratch: needs_scratch,
        _descriptors: session.gpu.has_tma and any(type_name.startswith("tensordesc") for type_name in types),
    }
    return [rule for rule, does_apply in applies.items() if does_apply]


def judge(launch: Launch, rules: list[Rule]) -> None:
    for rule in (_grid, *rules):
        for lines, is_error, place in rule(launch):
            reports.announce(
                "launch", launch.kernel.name, lines, [place, places.of_launch()], is_error=is_error
            )
