"""The one session of this process, and turning tilesim on."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tilesim import _core
from tilesim._errors import refusal
from tilesim._gpus import find_gpu
from tilesim._imports import when_imported

Settings = list[tuple[str, str]]

_INHERITED = "TILESIM_INHERITED_SETTINGS"
_PYTHON_OPTIONS = {"benchmarks"}
_PARENT_OPTIONS = {"json", "sarif"}
_SUBORDINATE = [("subordinate", "true"), ("quiet", "true")]


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        options = dict(settings)
        self.core = _core.create_session(bool(sys.stderr and sys.stderr.isatty()))
        for name, value in settings:
            if name not in _PYTHON_OPTIONS:
                _core.set_option(self.core, name, os.fsencode(value))
        self.verb = options.get("verb", "run")
        self.checks = self.verb in ("check", "debug", "trace")
        self.gpu = find_gpu(options.get("target"))
        self.enforces_limits = "target" in options
        self.runs_benchmarks = options.get("benchmarks") == "true"
        self._notices: set[str] = set()

    def selects(self, kernel: str) -> bool:
        return dict(self.settings).get("kernel", kernel) == kernel

    def notify_once(self, notice: str) -> None:
        if notice not in self._notices:
            self._notices.add(notice)
            print(f"tilesim: {notice}", file=sys.stderr)

    def launch_count(self) -> int:
        return _core.count_launches(self.core)

    def finish(self) -> int:
        return _core.finish_session(self.core)


current: Session
# Whether launches go to a real GPU and are watched there. The first session decides it for the process.
watches_gpu = False


def is_started() -> bool:
    return "current" in globals()


def _adapt_torch() -> None:
    from tilesim import _torch

    _torch.install()


def _adapt_triton() -> None:
    from tilesim import _triton

    _triton.install()


def start(settings: Settings, prefers_gpu: bool = False) -> Session:
    """Makes a new session the current one."""
    global current, watches_gpu
    session, was_started = Session(settings), is_started()
    if was_started and session.gpu != current.gpu and "triton" in sys.modules:
        raise refusal("usage", f"the target cannot change from {current.gpu.name} once Triton has seen it")
    current = session
    if not was_started:
        wants_gpu = (prefers_gpu or session.verb in ("record", "diff")) and "ptx" not in dict(settings)
        watches_gpu = wants_gpu and _core.has_gpu()
        os.environ.pop("TRITON_INTERPRET", None)
        when_imported("triton", _adapt_triton)
        if not watches_gpu:
            when_imported("torch", _adapt_torch)
    return session


def _for_subordinate(settings: Settings) -> Settings:
    return [pair for pair in settings if pair[0] not in _PARENT_OPTIONS] + _SUBORDINATE


@contextlib.contextmanager
def nested(changes: Settings) -> Iterator[Session]:
    """A session for a while, with these changes to the current one's settings."""
    global current
    outer = current
    kept = [pair for pair in outer.settings if not changes or pair[0] not in ("journal", "output")]
    current = Session(_for_subordinate(kept) + changes)
    current._notices = outer._notices
    try:
        yield current
    finally:
        current = outer


def pass_to_subprocesses(settings: Settings) -> None:
    """Python runs the `sitecustomize` in that folder when it starts."""
    os.environ[_INHERITED] = json.dumps(_for_subordinate(settings))
    startup = str(Path(__file__).with_name("_startup"))
    others = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path and path != startup]
    os.environ["PYTHONPATH"] = os.pathsep.join([startup, *others])


def start_as_subprocess() -> None:
    is_the_command = any(os.path.basename(word) == "tilesim" for word in sys.orig_argv[1:3])
    if _INHERITED in os.environ and not is_the_command:
        start([(name, value) for name, value in json.loads(os.environ[_INHERITED])])


def enable(verb: str = "run", **options: str | float | bool | os.PathLike[str]) -> None:
    """Makes Triton launch its kernels on tilesim, and PyTorch's `cuda` device live in host memory.

    `verb` and `options` are those of the command, as in `enable(target="a100", numerics="hardware")`.
    A later call replaces them.
    """
    settings = [("verb", verb)]
    for name, value in options.items():
        settings.append(
            (name.replace("_", "-"), str(value).lower() if isinstance(value, bool) else str(value))
        )
    start(settings)
    pass_to_subprocesses(settings)
