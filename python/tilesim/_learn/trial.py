"""One run of an attempt under the sanitizer, and what it shows."""

import contextlib
import json
import linecache
import os
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tilesim import _session
from tilesim._errors import KernelError, refusal
from tilesim._learn.course import Array, Exercise, Model
from tilesim._learn.memory import DeviceMemory

Launch = Callable[..., Any]

_TIMEOUT_SECONDS = 10
_UNWRITTEN_BITS = 0x7F81D1E5  # a signalling NaN: no arithmetic makes it, or passes it on unchanged


@dataclass
class Trial:
    exercise: Exercise
    sizes: dict[str, int]
    inputs: list[Array]  # as they were before the launch
    out: Array
    is_unwritten: Array
    launches: int
    host_wrote: bool
    findings: list[tuple[str, str]] = field(default_factory=list)  # the kind and message of each

    def model(self, compute: Model) -> Array:
        return np.asarray(compute(*(array.astype(np.float64) for array in self.inputs)))

    def is_close(self, found: Array, wanted: Array) -> Array:
        tolerance, typical = self.exercise.tolerance, np.abs(np.where(np.isfinite(wanted), wanted, 0)).mean()
        return np.isclose(found, wanted, rtol=tolerance, atol=tolerance * typical, equal_nan=True)

    def matches(self, values: Array) -> Array:
        is_blank = self.is_unwritten & (not self.exercise.adds_to_output)
        return np.asarray(self.is_close(self.out, values) & ~is_blank)

    def has_found(self, kind: str) -> bool:
        return any(own == kind for own, _ in self.findings)

    @property
    def expected(self) -> Array:
        return self.model(self.exercise.answer)

    @property
    def is_wrong(self) -> Array:
        return ~self.matches(self.expected)

    @property
    def has_passed(self) -> bool:
        return self.launches > 0 and not self.findings and not self.is_wrong.any()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Triton's verifier writes to the descriptor itself."""
    kept = os.dup(2)
    try:
        with (
            open(os.devnull, "w", errors="replace") as nowhere,
            contextlib.redirect_stdout(nowhere),
            contextlib.redirect_stderr(nowhere),
        ):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


@contextlib.contextmanager
def _session_of(verb: str, **options: object) -> Iterator[None]:
    options |= {"quiet": "true", "timeout": _TIMEOUT_SECONDS, "disable": "ir-cache"}
    session = _session.start([("verb", verb), *((name, str(value)) for name, value in options.items())])
    yield
    session.finish()


def load(file: Path) -> dict[str, Any]:
    """Runs an exercise's file, and returns what it defines."""
    linecache.checkcache(str(file))
    with _session_of("run"):
        return runpy.run_path(str(file))


def launch_of(attempt: Path) -> Launch:
    launch: Launch | None = load(attempt).get("launch")
    if not launch:
        raise refusal("usage", f"{attempt} has lost its function `launch`; delete the file to start afresh")
    return launch


def _launch(exercise: Exercise, launch: Launch, sizes: dict[str, int], is_hidden: bool = False) -> Trial:
    make_arguments = runpy.run_path(str(exercise.original))["arguments"]
    *inputs, out = make_arguments(**sizes)
    originals = [array.copy() for array in inputs]
    bits = out.view(np.uint32)
    if not exercise.adds_to_output:
        bits.fill(_UNWRITTEN_BITS)
    blank, memory = bits.copy(), DeviceMemory([*inputs, out], is_hidden)
    try:
        with memory.guarded():
            launch(*inputs, out)
    except KernelError as error:  # the session has kept it as a finding
        print(error._report, file=sys.stderr)
    except Exception:
        if not is_hidden:  # else the host may rightly trip over the NaNs, as in an assertion of its own
            raise
    values = np.where(bits == _UNWRITTEN_BITS, np.float32("nan"), out)
    launches = _session.current.launch_count()
    return Trial(exercise, sizes, originals, values, bits == blank, launches, memory.host_wrote)


def run(exercise: Exercise, launch: Launch, sizes: dict[str, int], is_hidden: bool = False) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "findings.json"
        with _session_of("check", json=report):
            trial = _launch(exercise, launch, sizes, is_hidden)
        findings = json.loads(report.read_text())["findings"]
    trial.findings = [(finding["kind"], finding["message"]) for finding in findings]
    return trial


def count_sectors(exercise: Exercise, launch: Launch) -> int:
    """Of global memory, as `tilesim profile` counts them."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "profile.json"
        with silenced(), _session_of("profile", json=report):
            _launch(exercise, launch, {})
        lines = [line for one in json.loads(report.read_text())["launches"] for line in one["lines"]]
    return sum(line[f"{access}_sectors"] for line in lines for access in ("load", "store", "atomic"))


def write_page(trial: Trial, launch: Launch, page: Path) -> None:
    """The trial has shown all that this second run prints."""
    with silenced(), _session_of("trace", output=page):
        _launch(trial.exercise, launch, trial.sizes)
