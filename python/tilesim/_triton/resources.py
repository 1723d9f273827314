"""What a kernel would need of a GPU, from Triton's own compiler."""

import copy
import dataclasses
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import triton
from triton._C.libtriton import nvidia
from triton.backends.nvidia import compiler as nvidia_compiler
from triton.compiler import ASTSource, compiler
from triton.runtime.errors import OutOfResources

from tilesim import _gpus, _session
from tilesim._triton import explain, front_end

_lowering_lock = threading.Lock()


class _LoweringReachedError(Exception):
    """Carries the passes that come before the lowering to LLVM."""


def _stop_lowering(passes: Any, *args: Any) -> None:
    raise _LoweringReachedError(passes)


def shared_bytes(source: Any, target: Any, options: Any) -> int:
    """Stops once shared memory is laid out. The rest can take minutes for a kernel that does not fit."""
    backend = compiler.make_backend(target)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, source.language)
    module = front_end.make_module(source, target, backend, options)
    if not isinstance(source, ASTSource):
        module = compiler.parse(source.path, source.ext, module.context)
    metadata = {"target": target, **vars(options)}
    names = list(stages)
    for name in names[names.index(source.ext) : names.index("llir")]:
        module = stages[name](module, metadata)
    with _lowering_lock, mock.patch.object(nvidia.passes.ttgpuir, "add_to_llvmir", _stop_lowering):
        try:
            stages["llir"](module, metadata)
        except _LoweringReachedError as reached:
            reached.args[0].run(module, "allocate")
    return int(module.get_int_attr("ttg.shared"))


def registers_and_spills(compiled: Any) -> tuple[int, int]:
    capability = compiled.metadata.target.arch
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.ptx")
        source.write_text(compiled.asm["ptx"])
        architecture = nvidia_compiler.sm_arch_from_capability(capability)
        command = [
            nvidia_compiler.get_ptxas(capability).path,
            "-v",
            f"--gpu-name={architecture}",
            source.name,
        ]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    registers, stack_bytes = (
        re.findall(pattern, log) for pattern in (r"(\d+) registers", r"(\d+) bytes stack")
    )
    return max(map(int, registers)), max(map(int, stack_bytes), default=0) // 4


def _halved(source: Any, path: tuple[int, ...]) -> Any:
    smaller = copy.copy(source)
    smaller.constants = {**source.constants, path: source.constants[path] // 2}
    return smaller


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


def _smaller_variants(source: Any, options: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each has a description, a source and options."""
    for stages in range(options.num_stages - 1, 0, -1):
        yield "stages", source, dataclasses.replace(options, num_stages=stages)
    for _ in range(6):
        for path in _block_sizes(source)[:3]:
            yield "blocks", _halved(source, path), options
        if not _block_sizes(source):
            return
        source = _halved(source, _block_sizes(source)[0])


def _suggestions(kernel: Any, limit: int) -> list[str]:
    found: dict[str, str] = {}
    for family, source, options in _smaller_variants(kernel.src, kernel.options):
        if family in found:
            continue
        try:
            needed = shared_bytes(source, kernel.target, options)
        except (triton.CompilationError, RuntimeError):
            continue
        changes = [f"num_stages={options.num_stages}"] if family == "stages" else []
        for path, value in getattr(source, "constants", {}).items():
            if value is not kernel.src.constants[path]:
                changes.append(f"{source.fn.arg_names[path[0]]}={value}")
        if needed <= limit:
            found[family] = f"help: {', '.join(changes)} would fit, with {needed:,} bytes"
    return list(found.values()) or ["help: no smaller num_stages or block size that was tried would fit"]


class _ExplainedOutOfResources(OutOfResources):  # type: ignore[misc]
    _report = ""

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self._report}"


_ExplainedOutOfResources.__name__ = _ExplainedOutOfResources.__qualname__ = "OutOfResources"


def excess(kernel: Any) -> tuple[int, int, str] | None:
    """What the kernel needs, the GPU's limit and the resource's name; or None if it fits."""
    threads, limit = kernel.options.num_warps * _gpus.WARP_SIZE, _session.current.gpu.shared_bytes
    if threads > _gpus.MAX_THREADS_PER_PROGRAM:
        return threads, _gpus.MAX_THREADS_PER_PROGRAM, "threads"
    return (kernel.metadata.shared, limit, "shared memory") if kernel.metadata.shared > limit else None


def explain_excess(kernel: Any) -> Exception:
    gpu, error = _session.current.gpu, _ExplainedOutOfResources(*excess(kernel) or ())
    if error.name == "threads":
        need, lines = f"{error.required:,} threads", ["help: num_warps=32 is the most that would fit"]
    else:
        need, lines = f"{error.required:,} bytes of shared memory", _suggestions(kernel, error.limit)
    message = f"`{kernel.name}` needs {need}, and the {gpu.name} (sm_{gpu.capability}) allows {error.limit:,}"
    error._report = explain.report_at_definition(
        "out-of-resources", message, getattr(kernel.src, "fn", None), lines
    )
    return error
