"""What `triton.compile` returns under tilesim."""

import contextlib
import contextvars
import functools
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from operator import index
from pathlib import Path
from typing import Any

import triton
from triton import knobs
from triton._C.libtriton import ir
from triton.compiler import ASTSource, CompiledKernel, compiler
from triton.language import constexpr

from tilesim import _cells, _core, _patches, _session, _tensors
from tilesim._comparisons import history, launches
from tilesim._errors import refusal
from tilesim._triton import (
    back_end_errors,
    breakpoints,
    compiled_code,
    coverage_py,
    front_end,
    launch_rules,
    on_model,
    places,
    recompiles,
    resources,
)
from tilesim._triton.arguments import Signature
from tilesim._triton.back_end import Compilation, Failure
from tilesim._triton.back_end import compile_for_gpu as compile_for_gpu
from tilesim._triton.driver import current_target
from tilesim._triton.launch_rules import MOST_PROGRAMS
from tilesim._triton.launcher import FIRST_VALUE, LAUNCH_METADATA, STREAM, grid_of
from tilesim._triton.statements import Statements

_BACK_END_OPTIONS = (
    *("num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz", "ptx_options", "debug"),
    "launch_cooperative_grid",
)
_NOTHING = contextlib.nullcontext()
_is_unasked = contextvars.ContextVar("whether the GPU's compiler is to be left alone", default=False)


def without_gpu_compiler() -> contextlib.AbstractContextManager[None]:
    """For code that reads what only that compiler knows just to keep a record of it."""
    return _patches.setting(_is_unasked, True)


def _from_gpu_compiler(read: Callable[["SimulatedKernel"], Any], blank: Any = None) -> Any:
    return property(lambda kernel: blank if _is_unasked.get() else kernel.explaining(lambda: read(kernel)))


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

    shared = property(lambda self: self._kernel._shared_bytes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or _is_unasked.get():
            raise AttributeError(name)
        return getattr(self._kernel.compiled.metadata, name)


class SimulatedKernel(CompiledKernel):  # type: ignore[misc]
    """Runs the front end's IR. Triton's compiler runs only if someone asks for what it alone knows.

    Triton keeps this object for the life of the process, and sessions come and go. So all that depends on
    the session is in `_ready`, or is kept by what it depends on.
    """

    module = function = None
    packed_metadata = ()
    n_max_threads = 1024

    def __init__(self, source: Any, target: Any, options: dict[str, Any]) -> None:
        self.src, self.target = source, target
        self.options = compiler.make_backend(target).parse_options({**options, **source.parse_options()})
        self.job = Compilation(source, target, self.options)
        self._texts: dict[bool, str] = {}  # by whether they are for the checks
        self._statements: Statements = {}
        self._parsed_texts: dict[tuple[bool, int], _core.Kernel] = {}
        # The last session, the kernel as it runs there, and the rules for its next launch.
        self._ready: tuple[Any, Any, list[launch_rules.Rule]] = None, None, []
        self._stage = getattr(source, "ext", "ttir")
        if isinstance(source, ASTSource):
            self.name = self._text[self._text.index("public @") + 8 :].partition("(")[0].strip('"')
            names = source.fn.arg_names
            types = {names.index(name): type_name for name, type_name in source.signature.items()}
            self._constants = {
                names[path[0]]: value.value if isinstance(value, constexpr) else value
                for path, value in source.constants.items()
                if len(path) == 1
            }
            self._signature = Signature(types, source.constants, names)
        else:
            self._texts = dict.fromkeys((False, True), source.src)
            self.name, self._constants = source.name.lstrip("@"), {}
            self._signature = Signature(source.signature, {}, [f"#{place}" for place in source.signature])
        if override := getattr(self.options, "ir_override", None):
            self._texts = dict.fromkeys((False, True), Path(override).read_text())
            self._stage = Path(override).suffix[1:]
        self.asm, self.metadata = _Assembly(self), _Metadata(self)
        self._follows_pointers = "tt.int_to_ptr" in self._text or "!tt.ptr<!tt.ptr" in self._text

    @property
    def _text(self) -> str:
        for_checks = _session.current.checks
        if for_checks not in self._texts:
            self._texts[for_checks], self._statements = front_end.make_text(
                self.src, self.target, self.options, for_checks
            )
        return self._texts[for_checks]

    @property
    def _parsed(self) -> Any:
        """None until `_init_handles` has been called in this session."""
        session, parsed, _ = self._ready
        return parsed if session is _session.current else None

    def explaining(self, ask_compiler: Callable[[], Any]) -> Any:
        try:
            return ask_compiler()
        except Failure as failure:
            raise back_end_errors.explained(failure, self.name) from None

    @functools.cached_property
    def compiled(self) -> Any:
        return self.explaining(lambda: self.job.compiled)

    _shared_bytes = _from_gpu_compiler(lambda self: self.job.allocate().shared_bytes, 0)
    n_regs = _from_gpu_compiler(lambda self: self.job.usage.registers)
    n_spills = _from_gpu_compiler(lambda self: self.job.usage.stack_bytes // 4)
    hash = _from_gpu_compiler(lambda self: self.compiled.hash, "00")
    kernel = property(lambda self: self.compiled.kernel)
    metadata_group = property(lambda self: self.compiled.metadata_group)

    def _obstacle(self) -> resources.Excess | Failure | None:
        """Those on which Triton's autotuner goes on to the next config. Other failures are raised."""
        session = _session.current
        try:
            excess = resources.excess(self.job)
            if not excess and session.checks and session.enforces_limits and session.selects(self.name):
                self.job.assemble()
        except Failure as failure:
            if failure.error != "PTXASError":
                raise
            return failure
        return excess

    def fits(self) -> bool:
        return self.explaining(self._obstacle) is None

    def _refuse(self) -> None:
        obstacle = self._obstacle()
        if isinstance(obstacle, Failure):
            raise back_end_errors.explained(obstacle, self.name)
        assert obstacle
        resources.refuse(self.job, self.name, obstacle)

    @functools.cached_property
    def _oracle(self) -> Callable[[str, compiled_code.Line, compiled_code.Line], int]:
        """What cannot be compiled is unknown."""

        @functools.cache
        def ask(question: str, first: compiled_code.Line, second: compiled_code.Line) -> int:
            try:
                found = job.remember(
                    f"{question} {first} {second}",
                    lambda: compiled_code.answer(job, question, first, second),
                )
            except Exception:  # the core cannot take one
                found = None
            return -1 if found is None else int(found)

        job = self.job
        return ask

    def _facts(self, resident_programs: int) -> dict[str, str]:
        options = {name: value for name, value in vars(self.options).items() if name in _BACK_END_OPTIONS}
        facts = {f"constant:{name}": str(value) for name, value in self._constants.items()}
        facts |= {"num_warps": str(self.options.num_warps), "target": f"sm_{self.options.arch[2:]}"}
        facts["compiler_options"] = json.dumps(options)
        facts |= {"statements": json.dumps(self._statements)} if self._statements else {}
        return facts | ({"resident_programs": str(resident_programs)} if resident_programs else {})

    def _init_handles(self) -> None:
        session = _session.current
        if self._parsed:
            return
        if self._stage not in ("ttir", "ttgir", "glir"):
            raise refusal(
                "unsupported", f"`{self.name}` is not a Triton kernel but {self._stage}, which needs a GPU"
            )
        if not (fits := self.fits()):
            self._refuse()
        may_wait = fits and session.enforces_limits and not _session.watches_gpu and "scf.while" in self._text
        form = (
            session.checks,
            self.explaining(lambda: resources.resident_programs(self.job)) if may_wait else 0,
        )
        if form not in self._parsed_texts:
            text, facts = self._text, self._facts(form[1])
            if self._stage != "ttir":  # it can run only as PTX, on the model of the GPU
                text = on_model.parameters_only(text, self.name)
                facts["only_triton_code"] = on_model.code_of(self.compiled, session.verb == "profile")
            self._parsed_texts[form] = front_end.parse(text, self.name, facts)
            _core.set_oracle(self._parsed_texts[form], self._oracle)
        _session.keep_history_if_needed()
        is_judged = session.selects(self.name) and not _session.watches_gpu
        rules = self.explaining(lambda: launch_rules.rules_for(self)) if is_judged else []
        self._ready = session, self._parsed_texts[form], rules

    @functools.cached_property
    def pointers(self) -> list[launches.Pointer] | None:
        """None if the interpreter cannot run it."""
        return launches.pointers_of(self._signature, self._parsed) if self._stage == "ttir" else None

    def add_finding(self, kind: str, text: str, argument: str) -> None:
        self._init_handles()
        _core.add_finding(_session.current.core, self._parsed, kind, text, argument)

    def launch_metadata(self, grid: Any, stream: Any, *args: Any) -> Any:
        runtime = knobs.runtime
        if getattr(runtime.launch_enter_hook, "calls", runtime.launch_enter_hook) or getattr(
            runtime.launch_exit_hook, "calls", runtime.launch_exit_hook
        ):
            return super().launch_metadata(grid, stream, *args)
        return None

    def _judge(self, given: tuple[Any, ...]) -> bool:
        """Returns whether there is anything to run. For its speed, `run` judges plain kernels only once."""
        (session, parsed, rules), (x, y, z) = self._ready, grid_of(given)
        grid, arguments = (index(x), index(y), index(z)), self._signature.named(given[FIRST_VALUE:])
        if session.reports_each_cell:
            _cells.note_launch(session.core)
        if rules or session.selects(self.name):
            launch_rules.judge(launch_rules.Launch(self, grid, given[STREAM], arguments), rules)
        if session.checks and rules and isinstance(self.src, ASTSource):
            recompiles.note_launch(self.src.fn, self._constants)
        if not session.checks and self._signature.is_flat and not self.options.launch_cooperative_grid:
            self._ready = session, parsed, []
        return not launch_rules.is_skipped(grid)

    def _following(self, values: tuple[Any, ...]) -> contextlib.AbstractContextManager[None]:
        launch = places.of_launch()
        if "torch" not in sys.modules or not launch or not _session.current.selects(self.name):
            return _NOTHING
        from tilesim._torch import aftermath

        return aftermath.around(self, self._signature.named(values), _session.Place(*launch[:3]))

    def run(self, *given: Any) -> None:
        session, parsed, rules = self._ready
        if session is not _session.current:
            self._init_handles()
            session, parsed, rules = self._ready
        x, y, z = grid_of(given)
        if (rules or not 0 < index(x) * index(y) * index(z) <= MOST_PROGRAMS) and not self._judge(given):
            x, y, z = 0, 1, 1
        about, values, signature = given[LAUNCH_METADATA], given[FIRST_VALUE:], self._signature
        if about is not None and knobs.runtime.launch_enter_hook:
            knobs.runtime.launch_enter_hook(about)
        measurement = "coverage" in sys.modules and coverage_py.measurement_of(parsed)
        following = self._following(values) if session.follows_launches else _NOTHING
        flat = values if signature.is_flat else signature.flatten(values)
        with _tensors.without_redirection(), following:
            if session.keeps_history and not history.is_paused and len(flat) == len(signature.kinds):
                launches.note(self, parsed, (x, y, z), values, flat)
            breakpoints.launcher(self)(
                session.core,
                parsed,
                signature.kinds,
                _tensors.plain_type if session.verb == "run" else None,
                _tensors.describe,
                x,
                y,
                z,
                flat,
                _tensors.exposed_memories() if self._follows_pointers else (),
            )
        if measurement:
            coverage_py.tell(measurement, parsed, self._statements)
        if about is not None and knobs.runtime.launch_exit_hook:
            knobs.runtime.launch_exit_hook(about)


def _compile(src: Any, target: Any = None, options: Any = None, _env_vars: Any = None) -> Any:
    target = target or current_target()
    if getattr(target, "backend", None) != "cuda":
        return compile_for_gpu(src, target=target, options=options)
    if isinstance(src, str | Path):
        src = compiler.IRSource(str(src), context := ir.context(), compiler.make_backend(target))
        src.context = context  # which its module needs, but does not keep alive
    return SimulatedKernel(src, target, options or {})


def replace_compile(new: Callable[..., Any]) -> None:
    for module in (triton, triton.compiler, compiler):
        _patches.patch(module, "compile", new)


def install() -> None:
    replace_compile(_compile)
