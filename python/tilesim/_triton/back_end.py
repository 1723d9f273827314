"""Triton's own back end and ptxas. They need no GPU, and run where a crash of theirs harms nobody."""

import dataclasses
import functools
import itertools
import math
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton import knobs
from triton._C.libtriton import get_cache_invalidating_env_vars, ir, nvidia
from triton.backends.nvidia import compiler as nvidia_compiler
from triton.compiler import ASTSource, compiler
from triton.runtime.cache import get_cache_key

from tilesim import _patches, _session
from tilesim._errors import refusal
from tilesim._triton import cache, dependencies, front_end, isolation, places

compile_for_gpu = triton.compile
PTX_VERSION = 87  # that of CUDA 12.8. Laying out memory asks only for this number, not for ptxas itself.
_PTXAS_LINE = re.compile(r"ptxas\S* (\S+), line (\d+); (?:error|fatal)")
_MOST_LOG_BYTES = 1 << 16


class Allocation(NamedTuple):
    """What one program needs."""

    warps: int
    shared_bytes: int
    tensor_memory_columns: int
    scratch_bytes: int
    scratch_alignment: int
    largest_in_tensor_memory: Any  # the fields of a Place, or None


class Texts(NamedTuple):
    ttgir: str
    ptx: str


class Usage(NamedTuple):
    """Of one thread."""

    registers: int
    stack_bytes: int
    spilled_bytes: int


class Failure(Exception):
    def __init__(self, job: "Compilation", step: str, error: str, log: str) -> None:
        super().__init__(log)
        self.job, self.step, self.error, self.log = job, step, error, log


class _LoweringReachedError(Exception):
    """Carries the passes that come before the lowering to LLVM."""


def _stop_lowering(passes: Any, *args: Any) -> None:
    raise _LoweringReachedError(passes)


def _ptxas(capability: int) -> Path:
    try:
        return Path(nvidia_compiler.get_ptxas(capability).path)
    except RuntimeError as error:
        variable = "TRITON_PTXAS_BLACKWELL_PATH" if "blackwell" in str(error) else "TRITON_PTXAS_PATH"
        raise refusal(
            "unsupported",
            f"compiling for sm_{capability} takes NVIDIA's ptxas, and Triton says: {error}\n"
            f"   help: set {variable} to a CUDA toolkit's ptxas, or install PyPI's Triton, which has one\n"
            "   help: `tilesim check` needs no ptxas without --target",
        ) from None


def usage_of(ptx: str, capability: int, fuses: bool) -> Usage:
    architecture = nvidia_compiler.sm_arch_from_capability(capability)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        options = ["-v", f"--fmad={str(bool(fuses)).lower()}", f"--gpu-name={architecture}", "kernel.ptx"]
        done = subprocess.run([_ptxas(capability), *options], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    registers, stack, spills = (
        [*map(int, re.findall(rf"(\d+) {what}", done.stderr))]
        for what in ("registers", "bytes stack", "bytes spill stores")
    )
    return Usage(max(registers), max(stack, default=0), sum(spills))


def _source_of_ptx_error(log: str) -> str:
    """As a line of the log. ptxas names a line of a file that Triton leaves behind."""
    if not (found := _PTXAS_LINE.search(log)):
        return ""
    ptx = Path(found[1]).read_text()
    Path(found[1]).unlink()
    _, line = next(itertools.islice(places.of_ptx(ptx), int(found[2]) - 1, None), ("", None))
    return f"\n{line[0]}:{line[1]}:0: error: " if line and line[1] else ""


@dataclasses.dataclass
class Compilation:
    source: Any
    target: Any
    options: Any
    is_cached: bool = True  # here and by Triton, for a source that is compiled as it is written

    @functools.cached_property
    def _key(self) -> str | None:
        is_repeatable = not knobs.runtime.add_stages_inspection_hook and not knobs.compilation.override
        if not (self.is_cached and is_repeatable and cache.is_on()) or self.options.ir_override:
            return None
        key = dependencies.key_of(self.source, self.target, self.options)
        return key.digest if key else None

    def remember(self, question: str, answer: Callable[[], Any]) -> Any:
        return cache.remember(self._key, question, answer)

    def _apart(self, work: Callable[[], Any]) -> list[Any]:
        with front_end.lock:  # so that the child does not find it held
            value, error, log = isolation.run_apart(work)
        if error in ("SIGKILL", "SIGINT", "SIGTERM", "MemoryError", "OSError", "PermissionError"):
            raise refusal("limit", f"Triton's compiler was stopped by {error}: {log[-300:]}".rstrip(": \n"))
        log += _source_of_ptx_error(log)
        return [value, error, log[:_MOST_LOG_BYTES] + log[_MOST_LOG_BYTES:][-_MOST_LOG_BYTES:]]

    def _value_of(self, step: str, outcome: list[Any]) -> Any:
        value, error, log = outcome
        if error:
            raise Failure(self, step, error, log)
        return value

    def _lower_until_llvm(self) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        """Returns the module, the compiler's stages and their metadata."""
        source, backend = self.source, compiler.make_backend(self.target)
        options = dataclasses.replace(self.options, ptx_version=self.options.ptx_version or PTX_VERSION)
        stages: dict[str, Any] = {}
        backend.add_stages(stages, options, source.language)
        module = front_end.make_module(source, self.target, backend, options)
        if not isinstance(source, ASTSource):
            module = compiler.parse(source.path, source.ext, module.context)
        metadata, names = {"target": self.target, **vars(options)}, list(stages)
        for name in names[names.index(source.ext) : names.index("llir")]:
            module = stages[name](module, metadata)
        return module, stages, metadata

    def _lower_to_ptx(self) -> Texts:
        module, stages, metadata = self._lower_until_llvm()
        return Texts(str(module), stages["ptx"](stages["llir"](module, metadata), metadata))

    @functools.cached_property
    def _lowered(self) -> Any:
        return self._apart(self._lower_to_ptx)

    def texts(self) -> Texts:
        """Stops before ptxas, which can take minutes."""
        return Texts(*self._value_of("texts", self._lowered))

    def _lower_until_allocated(self) -> Allocation:
        source, options = self.source, self.options
        module, stages, metadata = self._lower_until_llvm()
        with _patches.patched(nvidia.passes.ttgpuir, "add_to_llvmir", _stop_lowering):
            try:
                stages["llir"](module, metadata)
            except _LoweringReachedError as reached:
                reached.args[0].run(module, "allocate")
        tiles = places.of_ops(str(module), r"ttng\.tmem_alloc .*-> \(?!ttg\.memdesc<([\dx]+)x", source.name)
        return Allocation(
            module.get_int_attr("ttg.total-num-warps") or options.num_warps,
            module.get_int_attr("ttg.shared"),
            module.get_int_attr("ttg.tensor_memory_size") or 0,
            module.get_int_attr("ttg.global_scratch_memory_size") or 0,
            module.get_int_attr("ttg.global_scratch_memory_alignment") or 1,
            max(tiles, key=lambda tile: math.prod(map(int, tile[0][1].split("x"))), default=(0, None))[1],
        )

    @functools.cached_property
    def _allocated(self) -> Any:
        return self.remember("allocate", lambda: self._apart(self._lower_until_allocated))

    def allocate(self) -> Allocation:
        """Stops once memory is laid out. The rest can take minutes for a kernel that does not fit."""
        return Allocation(*self._value_of("allocate", self._allocated))

    def compile_here(self, **variables: str) -> Any:
        source = self.source if isinstance(self.source, ASTSource) else self.source.path
        variables |= get_cache_invalidating_env_vars()
        return compile_for_gpu(source, target=self.target, options=vars(self.options), _env_vars=variables)

    def _compile_or_load(self) -> Any:
        """Under Triton's key alone, the code of a twin in another file would do, with its locations."""
        place = places.of_definition(getattr(self.source, "fn", None))
        return self.compile_here(TILESIM_KEY=self._key or str(place))

    def _compile_in_child(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if not self.is_cached:
                knobs.cache.dir, knobs.cache.manager_class = folder, None
            self._compile_or_load()

    @functools.cached_property
    def _assembled(self) -> Any:
        def assemble_apart() -> list[Any]:
            # Triton then reads its own files for the key once, and not in each child.
            get_cache_key(self.source, compiler.make_backend(self.target), self.options, {})
            return self._apart(self._compile_in_child)

        return self.remember(f"assemble {dependencies.stamp(_ptxas(self.target.arch))}", assemble_apart)

    def assemble(self) -> None:
        """All of the compiler. Its result stays in Triton's cache."""
        self._value_of("assemble", self._assembled)

    @functools.cached_property
    def compiled(self) -> Any:
        if _session.watches_gpu:  # Triton then works as it always does
            return self.compile_here()
        self.assemble()
        return self._compile_or_load()

    @functools.cached_property
    def usage(self) -> Usage:
        def ask_ptxas() -> Usage:
            return usage_of(self.compiled.asm["ptx"], self.target.arch, self.options.enable_fp_fusion)

        return Usage(*self.remember(f"usage {dependencies.stamp(_ptxas(self.target.arch))}", ask_ptxas))


def compile_text(text: str, target: Any, options: Any) -> Any:
    """Compiles the front end's IR. Triton skips its first passes for IR from a file, so they are run here."""
    backend = compiler.make_backend(target)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.ttir")
        path.write_text(text)
        context = ir.context()
        source = compiler.IRSource(str(path), context, backend)
        source.module.context = context
        stages: dict[str, Any] = {}
        backend.add_stages(stages, options, source.language)
        path.write_text(str(stages["ttir"](source.module, {})))
        return Compilation(compiler.IRSource(str(path), context, backend), target, options).compiled
