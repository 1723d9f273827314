"""The `tilesim` command. The core reads its words; what is left to do here is running a script."""

import importlib.metadata
import importlib.util
import os
import runpy
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from tilesim import _core, _ending, _session
from tilesim._errors import Error, explanation_of, refusal
from tilesim._frames import package_of

_PATH_OPTIONS = {"output", "json", "sarif", "against", "baseline"}
_OFTEN_MISPLACED = {"-o", "--json", "--sarif", "--target", "--kernel", "--numerics", "--programs"}


def _note_misplaced_options(words: list[str], source: bytes) -> None:
    """A script that takes no options would ignore one of ours in silence."""
    for option in (word.partition("=")[0] for word in words[1:]):
        if option in _OFTEN_MISPLACED and option.encode() not in source:
            _session.current.notify_once(
                f"{option} goes to the script; put tilesim's own options before {words[0]}"
            )


def _run_target(words: list[str]) -> None:
    if sys.path and sys.path[0] in ("", os.getcwd(), os.path.dirname(os.path.abspath(sys.argv[0]))):
        del sys.path[0]
    if words[0] == "-m":
        sys.path.insert(0, os.getcwd())
        if not importlib.util.find_spec(words[1].partition(".")[0]):
            raise refusal("usage", f"there is no module `{words[1]}` in {sys.executable}")
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        return
    try:
        source = Path(words[0]).read_bytes()
    except OSError as error:
        raise refusal("file", f"cannot read {words[0]}: {error.strerror}") from None
    _note_misplaced_options(words, source)
    sys.path.insert(0, os.path.dirname(os.path.realpath(words[0])))
    sys.argv = words
    runpy.run_path(words[0], run_name="__main__")


def _print_uncaught(error: BaseException) -> None:
    if explanation := explanation_of(error):
        print(explanation, file=sys.stderr)
        return
    frames = error.__traceback__
    while frames and package_of(frames.tb_frame) in ("tilesim", "runpy"):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)


def _status_of(work: Callable[[], None]) -> int:
    try:
        work()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.stdout.flush()
        _print_uncaught(error)
        if isinstance(error, KeyboardInterrupt):
            return _ending.status_of_interrupt(error)
        return error._status if isinstance(error, Error) else 1
    return 0


def _run_script(settings: _session.Settings, words: list[str]) -> int:
    # The script may change its folder.
    settings = [
        (name, os.path.abspath(value) if name in _PATH_OPTIONS else value) for name, value in settings
    ]
    try:
        ending = _ending.Ending(settings, script=words[0])
    except Error as error:
        print(error._report, file=sys.stderr)
        return error._status
    status = _status_of(lambda: _run_target(words))
    if not ending.is_terminated:
        status = _status_of(_ending.finish_python) or status
    return ending.finish(status)


def _run_or_watch(given: _session.Settings, words: list[str]) -> int:
    settings = [pair for pair in given if pair[0] != "watch"]
    if settings == given:
        return _run_script(settings, words)
    from tilesim._watch import watch

    try:
        watch(settings, words[0], lambda: _run_script(settings, words))
    except KeyboardInterrupt as interrupt:
        return _ending.status_of_interrupt(interrupt)
    except Error as error:
        print(error._report, file=sys.stderr)
        return error._status


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _serve_editor(settings: _session.Settings) -> int:
    from tilesim._debug import adapter, vsix

    if path := dict(settings).get("vsix"):
        return _status_of(lambda: vsix.write(path))
    options = [f"--{name}={value}" for name, value in settings if name not in ("verb", "dap")]
    return adapter.Adapter(options).run(_run_words)


def _run_words(words: list[str]) -> int:
    outcome = _core.run_command(tuple(map(os.fsencode, ["tilesim", *words])))
    if isinstance(outcome, int):
        if words[:1] == ["--version"]:
            print(f"Triton: {_version_of('triton')}\nPyTorch: {_version_of('torch')}")
        return outcome
    if words[0] == "learn":
        from tilesim import _learn

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `| head` ends it without a word
        return _learn.main(words[1:])
    given, own_words = outcome
    settings = [(name, os.fsdecode(value)) for name, value in given]
    return _run_or_watch(settings, words[-own_words:]) if own_words else _serve_editor(settings)


def main() -> int:
    return _run_words(sys.argv[1:])
