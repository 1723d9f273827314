"""What `triton.compile` returns under tilesim."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import triton
from triton import knobs
from triton._C.libtriton import ir
from triton.compiler import ASTSource, CompiledKernel, compiler
from triton.language import constexpr

from tilesim import _core, _session, _tensors
from tilesim._errors import refusal
from tilesim._triton import front_end, resources
from tilesim._triton.arguments import Signature
from tilesim._triton.driver import current_target

compile_for_gpu = triton.compile
_front_end_lock = threading.RLock()  # Python 3.11 cannot parse on two threads at once


class _Assembly(Mapping[str, Any]):
    def __init__(self, kernel: "SimulatedKernel") -> None:
        self._kernel = kernel

    def __getitem__(self, stage: str) -> Any:
        return self._kernel.compiled.asm[stage]

    def __iter__(self) -> Iterator[str]:
        yield from self._kernel.compiled.asm

    def __len__(self) -> int:
        return len(self._kernel.compiled.asm)


class _Metadata:
    def __init__(self, kernel: "SimulatedKernel") -> None:
        vars(self).update(vars(kernel.options), name=kernel.name, target=kernel.target, _kernel=kernel)

    @functools.cached_property
    def shared(self) -> int:
        return resources.shared_bytes(self._kernel.src, self._kernel.target, self._kernel.options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._kernel.compiled.metadata, name)


def _options_for_session(options: Any) -> Any:
    """Without `debug`, Triton's overflow checks are dead code. `check` wants the user's assertions alone."""
    if options.debug:
        return options
    return dataclasses.replace(options, debug=_session.current.checks, sanitize_overflow=False)


class SimulatedKernel(CompiledKernel):  # type: ignore[misc]
    """Runs the front end's IR. Triton's compiler runs only if someone asks for what it alone knows."""

    module = function = None
    packed_metadata = ()
    n_max_threads = 1024

    def __init__(self, source: Any, target: Any, options: dict[str, Any]) -> None:
        self.src, self.target = source, target
        backend = compiler.make_backend(target)
        self.options = backend.parse_options({**options, **source.parse_options()})
        if isinstance(source, ASTSource):
            source.hash()  # this is how Triton learns which globals must not change
            self._text = front_end.make_text(source, target, backend, _options_for_session(self.options))
            self.name = self._text[self._text.index("public @") + 8 :].partition("(")[0].strip('"')
            names = source.fn.arg_names
            types = {names.index(name): type_name for name, type_name in source.signature.items()}
            self._constants = {
                names[path[0]]: value for path, value in source.constants.items() if len(path) == 1
            }
            self._signature = Signature(types, source.constants)
        else:
            self._text, self.name, self._constants = source.src, source.name.lstrip("@"), {}
            self._signature = Signature(source.signature, {})
        self._stage = getattr(source, "ext", "ttir")
        if override := getattr(self.options, "ir_override", None):
            self._text, self._stage = Path(override).read_text(), Path(override).suffix[1:]
        self.asm, self.metadata = _Assembly(self), _Metadata(self)
        self._follows_pointers = "tt.int_to_ptr" in self._text or "!tt.ptr<!tt.ptr" in self._text
        self._parsed: _core.Kernel | None = None

    @functools.cached_property
    def compiled(self) -> Any:
        source = self.src if isinstance(self.src, ASTSource) else self.src.path
        return compile_for_gpu(source, target=self.target, options=vars(self.options))

    @functools.cached_property
    def _usage(self) -> tuple[int, int]:
        return resources.registers_and_spills(self.compiled)

    n_regs = property(lambda self: self._usage[0])
    n_spills = property(lambda self: self._usage[1])
    hash = property(lambda self: self.compiled.hash)
    kernel = property(lambda self: self.compiled.kernel)
    metadata_group = property(lambda self: self.compiled.metadata_group)

    def fits(self) -> bool:
        return not _session.current.enforces_limits or resources.excess(self) is None

    def _init_handles(self) -> None:
        if self._parsed:
            return
        if self._stage != "ttir":
            raise refusal(
                "unsupported", f"`{self.name}` is not a Triton kernel but {self._stage}, which needs a GPU"
            )
        if not self.fits():
            raise resources.explain_excess(self)
        facts = {
            f"constant:{name}": str(value.value if isinstance(value, constexpr) else value)
            for name, value in self._constants.items()
        }
        facts |= {"num_warps": str(self.options.num_warps), "target": f"sm_{self.options.arch[2:]}"}
        self._parsed = front_end.parse(self._text, self.name, facts)

    def add_finding(self, kind: str, text: str, argument: str) -> None:
        self._init_handles()
        assert self._parsed
        _core.add_finding(_session.current.core, self._parsed, kind, text, argument)

    def launch_metadata(self, grid: Any, stream: Any, *args: Any) -> Any:
        runtime = knobs.runtime
        if getattr(runtime.launch_enter_hook, "calls", runtime.launch_enter_hook) or getattr(
            runtime.launch_exit_hook, "calls", runtime.launch_exit_hook
        ):
            return super().launch_metadata(grid, stream, *args)
        return None

    def run(
        self, x: int, y: int, z: int, stream: Any, function: Any, packed: Any, about: Any, enter: Any,
        leave: Any, *values: Any,
    ) -> None:  # fmt: skip
        if self._parsed is None:
            self._init_handles()
            assert self._parsed
        if about is not None and enter:
            enter(about)
        session, signature = _session.current, self._signature
        with _tensors.without_redirection():
            _core.launch(
                session.core,
                self._parsed,
                signature.kinds,
                _tensors.plain_type if session.verb == "run" else None,
                _tensors.describe,
                x,
                y,
                z,
                values if signature.is_flat else signature.flatten(values),
                _tensors.exposed_memories() if self._follows_pointers else (),
            )
        if about is not None and leave:
            leave(about)


@contextlib.contextmanager
def without_gpu_compiler() -> Iterator[None]:
    """For code that reads what only that compiler knows just to keep a record of it."""
    with (
        mock.patch.multiple(SimulatedKernel, hash="00", n_regs=None, n_spills=None),
        mock.patch.multiple(_Metadata, shared=0, __getattr__=object.__getattribute__),
    ):
        yield


def _compile(src: Any, target: Any = None, options: Any = None, _env_vars: Any = None) -> Any:
    target = target or current_target()
    if getattr(target, "backend", None) != "cuda":
        return compile_for_gpu(src, target=target, options=options)
    if isinstance(src, str | Path):
        src = compiler.IRSource(str(src), ir.context(), compiler.make_backend(target))
    with _front_end_lock:
        return SimulatedKernel(src, target, options or {})


def install() -> None:
    triton.compile = triton.compiler.compile = compiler.compile = _compile
