"""The one session of this process, and turning tilesim on."""

import contextlib
import json
import linecache
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from tilesim import _children, _core
from tilesim._errors import refusal
from tilesim._frames import frame_of_launch, package_of
from tilesim._gpus import find_gpu
from tilesim._imports import when_imported

Settings = list[tuple[str, str]]
OptionValue = str | float | bool | os.PathLike[str] | list[str]

# The kinds of finding for which PyTorch's calls are followed after a launch.
UNWRITTEN_OUTPUT, SAVED_TENSOR = "unwritten-output", "saved-tensor"

_INHERITED = "TILESIM_INHERITED_SETTINGS"
_PYTHON_OPTIONS = {"benchmarks"}
_PARENT_OPTIONS = {"json", "sarif"}
_SUBORDINATE = [("subordinate", "true"), ("quiet", "true")]


class Place(NamedTuple):
    """A line of Python, in a kernel or in the host."""

    file: str
    line: int
    column: int | None = None  # from 0; by default, where the line's text starts
    note: str = ""  # what it has to do with the finding, unless it is the first

    def for_core(self) -> tuple[bytes, int, int, bytes, bytes]:
        text = linecache.getline(self.file, self.line)
        column = len(text) - len(text.lstrip()) if self.column is None else self.column
        return os.fsencode(self.file), self.line, column, os.fsencode(self.note), os.fsencode(text)


def place_of_caller() -> Place:
    """The innermost line that is neither PyTorch's nor ours."""
    frame, libraries = sys._getframe(1), ("tilesim", "torch", "contextlib")
    while frame.f_back and package_of(frame) in libraries:
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)


def locate_launch() -> tuple[bytes, int, bytes] | None:
    """For the core: the file, the number and the text of the present launch's line."""
    if not (frame := frame_of_launch()):
        return None
    file, line, _, _, text = Place(frame.f_code.co_filename, frame.f_lineno).for_core()
    return file, line, text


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
        self.runs_ops_directly = not self.disables("direct-ops")
        self.reports_each_cell = False
        self.follows_launches = {
            kind for kind in (UNWRITTEN_OUTPUT, SAVED_TENSOR) if self.checks and self.includes(kind)
        }
        self.keeps_history = needs_history or (
            self.checks and any(map(self.includes, ("mismatch", "rounding")))
        )
        self._only_kernel = options.get("kernel")
        self._notices: set[str] = set()

    def selects(self, kernel: str) -> bool:
        return self._only_kernel in (None, kernel)

    def includes(self, kind: str) -> bool:
        return _core.kind_is_on(self.core, kind)

    def disables(self, fast_path: str) -> bool:
        return not {fast_path, "all"}.isdisjoint(dict(self.settings).get("disable", "").split(","))

    def report(
        self, kind: str, text: str, places: Iterable[Place], *, kernel: str = "", is_error: bool = True
    ) -> None:
        """A finding that only the host can make. Unless the verb checks, an error is a warning."""
        where = tuple(place.for_core() for place in places)
        _core.report(self.core, kind, os.fsencode(text), is_error, kernel, where)

    def notify_once(self, notice: str) -> None:
        if notice not in self._notices:
            self._notices.add(notice)
            print(f"tilesim: {notice}", file=sys.stderr)

    def launch_count(self) -> int:
        return _core.count_launches(self.core)

    def finish(self) -> int:
        return _core.finish_session(self.core)


current: Session
_of_command: Session | None = None
# Whether launches go to a real GPU and are watched there. The first session decides it for the process.
watches_gpu = False
needs_history = False  # whatever the verb, as the script uses `tilesim.assert_close`


def keep_history() -> None:
    global needs_history
    needs_history = True
    if is_started():
        current.keeps_history = True


def keep_history_if_needed() -> None:
    """`tilesim.assert_close` comes after the launches that it needs, so the callers' source must tell."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not needs_history:
        names = [name for name, value in frame.f_globals.items() if value is sys.modules["tilesim"]]
        text = "".join(linecache.getlines(frame.f_code.co_filename)) if names else ""
        if any(f"{name}.assert_close" in text for name in names):
            keep_history()
        frame = frame.f_back


def is_started() -> bool:
    return "current" in globals()


def _adapt_torch() -> None:
    from tilesim import _torch

    _torch.install()


def _adapt_numpy() -> None:
    from tilesim._comparisons import hooks

    hooks.watch_numpy()


def _adapt_triton() -> None:
    from tilesim import _triton

    _triton.install()


def start(settings: Settings, prefers_gpu: bool = False) -> Session:
    """Makes a new session the current one."""
    return use(Session(settings), prefers_gpu)


def start_for_command(settings: Settings) -> Session:
    """A script's own `enable` cannot then hide its kernels from the command."""
    global _of_command
    _of_command = start(settings)
    return _of_command


def use(session: Session, prefers_gpu: bool = False) -> Session:
    global current, watches_gpu
    was_started = is_started()
    if was_started and session.gpu != current.gpu and "triton" in sys.modules:
        raise refusal("usage", f"the target cannot change from {current.gpu.name} once Triton has seen it")
    current = session
    if not was_started:
        wants_gpu = (prefers_gpu or session.verb in ("record", "diff")) and "ptx" not in dict(
            session.settings
        )
        watches_gpu = wants_gpu and _core.has_gpu()
        os.environ.pop("TRITON_INTERPRET", None)
        when_imported("triton", _adapt_triton)
        if not watches_gpu:
            when_imported("torch", _adapt_torch)
            when_imported("numpy", _adapt_numpy)
    return session


def _for_subordinate(settings: Settings) -> Settings:
    return [pair for pair in settings if pair[0] not in _PARENT_OPTIONS] + _SUBORDINATE


def subordinate(changes: Settings) -> Session:
    """A session with these changes to the current one's settings."""
    kept = [pair for pair in current.settings if not changes or pair[0] not in ("journal", "output")]
    inner = Session(_for_subordinate(kept) + changes)
    if inner.gpu != current.gpu:
        raise refusal("usage", f"the target is {current.gpu.name}; choose another with tilesim.enable, first")
    inner._notices = current._notices
    return inner


@contextlib.contextmanager
def nested(changes: Settings) -> Iterator[Session]:
    """Makes such a session the current one for a while."""
    global current
    outer, current = current, subordinate(changes)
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
        settings = [(name, value) for name, value in json.loads(os.environ[_INHERITED])]
        if journal := dict(settings).get("journal"):
            _children.sign_in(journal)
        (start_for_command if journal else start)(settings)


def settings_of(options: dict[str, OptionValue]) -> Settings:
    return [
        (name.replace("_", "-"), str(value).lower() if isinstance(value, bool) else str(value))
        for name, given in options.items()
        for value in (given if isinstance(given, list | tuple) else [given])
    ]


def enable(verb: str | None = None, **options: OptionValue) -> None:
    """Makes Triton launch its kernels on tilesim, and PyTorch's `cuda` device live in host memory.

    `verb` and `options` are those of the command, as in `enable(target="a100", numerics="hardware")`.
    The default verb is `run`. A later call replaces them. Under `tilesim check` and its like, they are
    added to the command's own. A list stands for an option that is given several times.
    """
    settings = ([("verb", verb)] if verb else []) + settings_of(options)
    if _of_command is None or _of_command.verb == "run":
        session = start([("verb", "run"), *settings])
        session.reports_each_cell = session.checks and _PARENT_OPTIONS.isdisjoint(options)
    elif set(settings) <= set(_of_command.settings):
        session = use(_of_command)
    else:
        changes_verb = verb not in (None, _of_command.verb)
        kept = [pair for pair in _of_command.settings if not changes_verb or pair[0] != "output"]
        session = start(_for_subordinate(kept) + settings)
    pass_to_subprocesses(session.settings)
    keep_history_if_needed()
