"""Whether a kernel fits a GPU, what would make it fit, and how many of its programs run at once."""

import copy
import dataclasses
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from triton.runtime.errors import OutOfResources

from tilesim import _gpus, _session
from tilesim._triton import places, reports
from tilesim._triton.back_end import Compilation, Failure

_UNITS = {"threads": "threads", "shared memory": "bytes", "tensor memory": "columns"}


class Excess(NamedTuple):
    """As `OutOfResources` takes it."""

    required: int
    limit: int
    name: str


def _needs(job: Compilation) -> list[Excess]:
    gpu, allocation = _session.current.gpu, job.allocate()
    return [
        Excess(allocation.shared_bytes, gpu.shared_bytes, "shared memory"),
        Excess(allocation.tensor_memory_columns, gpu.tensor_memory_columns, "tensor memory"),
        Excess(allocation.warps * _gpus.WARP_SIZE, _gpus.MAX_THREADS_PER_PROGRAM, "threads"),
    ]


def excess(job: Compilation) -> Excess | None:
    """No GPU has more threads, so that limit holds without a --target too."""
    threads = job.options.num_warps * _gpus.WARP_SIZE
    if threads > _gpus.MAX_THREADS_PER_PROGRAM:
        return Excess(threads, _gpus.MAX_THREADS_PER_PROGRAM, "threads")
    needs = _needs(job) if _session.current.enforces_limits else []
    return next((need for need in needs if need.required > need.limit), None)


def with_options(job: Compilation, **changes: Any) -> Compilation:
    return dataclasses.replace(job, options=dataclasses.replace(job.options, **changes))


def _halved(job: Compilation, path: tuple[int, ...]) -> Compilation:
    smaller = copy.copy(job.source)
    smaller.constants = {**smaller.constants, path: smaller.constants[path] // 2}
    return dataclasses.replace(job, source=smaller)


def _block_sizes(source: Any) -> list[tuple[int, ...]]:
    """The constants that may be block sizes: those named like one first, then the largest."""
    sizes = {
        path: value
        for path, value in getattr(source, "constants", {}).items()
        if len(path) == 1 and type(value) is int and value >= 32 and value.bit_count() == 1
    }
    tiles = [
        path for path in sizes if re.search("(?i)block|tile|chunk|^B[A-Z]$", source.fn.arg_names[path[0]])
    ]
    return sorted(tiles or sizes, key=lambda path: -sizes[path])


def with_smaller_blocks(job: Compilation, rounds: int) -> Iterator[Compilation]:
    for _ in range(rounds):
        if not (paths := _block_sizes(job.source)):
            return
        yield from (_halved(job, path) for path in paths[:3])
        job = _halved(job, paths[0])


def changes(job: Compilation, variant: Compilation) -> str:
    """As the launch would spell them."""
    options = [(name, new) for name, new in vars(variant.options).items() if new != vars(job.options)[name]]
    constants = [
        (job.source.fn.arg_names[path[0]], value)
        for path, value in getattr(variant.source, "constants", {}).items()
        if value is not job.source.constants[path]
    ]
    return ", ".join(f"{name}={value}" for name, value in (*options, *constants))


def _first_that_fits(job: Compilation, variants: Iterator[Compilation], name: str) -> Iterator[str]:
    for variant in variants:
        try:
            if excess(variant):
                continue
        except Failure:
            continue
        required = next(need.required for need in _needs(variant) if need.name == name)
        yield f"help: {changes(job, variant)} would fit, with {required:,} {_UNITS[name]}"
        return


def _suggestions(job: Compilation, name: str) -> list[str]:
    if name == "threads":
        most = _gpus.MAX_THREADS_PER_PROGRAM // _gpus.WARP_SIZE
        if job.options.num_warps > most:
            return [f"help: num_warps={most} is the most that would fit"]
        return ["help: warp specialization adds warps to `num_warps`; lower that, or do without it"]
    fewer_stages = (with_options(job, num_stages=n) for n in range(job.options.num_stages - 1, 0, -1))
    found = [
        *_first_that_fits(job, fewer_stages, name),
        *_first_that_fits(job, with_smaller_blocks(job, 6), name),
    ]
    return found or ["help: no smaller num_stages or block size that was tried would fit"]


class _ExplainedOutOfResources(OutOfResources):  # type: ignore[misc]
    _report = ""

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self._report}"


_ExplainedOutOfResources.__name__ = _ExplainedOutOfResources.__qualname__ = "OutOfResources"


def refuse(job: Compilation, name: str, need: Excess) -> None:
    """Raises what Triton would. `run` raises only for shared memory and `num_warps`, and otherwise warns."""
    session, gpu = _session.current, _session.current.gpu
    amount = f"{need.required:,} {_UNITS[need.name]}" + f" of {need.name}" * (need.name != "threads")
    message = f"`{name}` needs {amount}, and the {gpu.name} (sm_{gpu.capability}) allows {need.limit:,}"
    place = places.of_definition(getattr(job.source, "fn", None))
    if need.name == "tensor memory" and (tile := job.allocate().largest_in_tensor_memory):
        place = places.Place(*tile)
    lines = _suggestions(job, need.name)
    stops_run = need.name == "shared memory" or need.required == job.options.num_warps * _gpus.WARP_SIZE
    if not session.enforces_limits or not (session.checks or stops_run):
        reports.announce("launch", name, [message, *lines], [place, places.of_launch()])
        return
    error = _ExplainedOutOfResources(*need)
    error._report = reports.render("out-of-resources", message, place, lines)
    raise error


def resident_programs(job: Compilation) -> int:
    """The most that run at once. What this session does not compile for is taken to need nothing."""
    session, warps, shared, registers = _session.current, job.options.num_warps, 0, 0
    if session.enforces_limits:
        warps, shared = job.allocate().warps, job.allocate().shared_bytes
    if session.enforces_limits and session.checks:
        registers = job.usage.registers
    blocks = session.gpu.blocks_per_multiprocessor(warps, shared, registers) * session.gpu.multiprocessors
    return int(blocks // job.options.num_ctas)
