"""`%load_ext tilesim` and `%%tilesim`."""

import ast
import os
import shlex
from types import TracebackType
from typing import Any

from tilesim import _core, _notebook, _session
from tilesim._errors import explanation_of, refusal

_VERBS = ("run", "check", "trace", "debug", "profile", "diff")


def _settings_of(line: str) -> _session.Settings:
    words = shlex.split(line)
    if not words or words[0] not in _VERBS:
        raise refusal("usage", f"%%tilesim takes a verb: {', '.join(_VERBS)}")
    outcome = _core.run_command(tuple(map(os.fsencode, ["tilesim", *words, "-m", "cell"])))
    if isinstance(outcome, int) or outcome[1] != 2:
        raise refusal("usage", f"`{line}` is not a verb and its options; see `tilesim {words[0]} --help`")
    return [(name, os.fsdecode(value)) for name, value in outcome[0]]


def _evaluate(shell: Any, cell: str) -> Any:
    """IPython's `run_cell` would swallow an error, so that a notebook that is run as a test would pass."""
    source = "\n" + shell.transform_cell(cell)  # the magic's own line
    name = shell.compile.cache(source, shell.execution_count)
    tree = ast.parse(source, name)
    match tree.body:
        case [*earlier, ast.Expr(shown)] if not source.rstrip().endswith(";"):
            tree.body = earlier
        case _:
            shown = ast.Constant(None, lineno=1, col_offset=0)
    exec(compile(tree, name, "exec"), shell.user_ns)
    return eval(compile(ast.Expression(shown), name, "eval"), shell.user_ns)


def _run_cell(shell: Any, line: str, cell: str) -> Any:
    settings = [*_settings_of(line), ("subordinate", "false"), ("quiet", "false")]
    if dict(settings)["verb"] == "trace":
        with _notebook.tracing(settings, dict(settings).get("output")) as page:
            _evaluate(shell, cell)
        return page
    with _session.nested(settings) as session:
        try:
            return _evaluate(shell, cell)
        except SystemExit as request:  # as the debugger's `quit` raises
            if request.code:
                raise
            return None
        except BaseException:
            _core.note_failure(session.core)
            raise
        finally:
            session.finish()


def _show_error(
    shell: Any,
    kind: type[BaseException],
    error: BaseException,
    frames: TracebackType,
    tb_offset: int | None = None,
) -> None:
    if explanation := explanation_of(error):
        error._render_traceback_ = explanation.splitlines  # type: ignore[attr-defined]
    shell.showtraceback((kind, error, frames), tb_offset=tb_offset)


def load(shell: Any) -> None:
    if not _session.is_started():
        _session.enable()
    shell.register_magic_function(lambda line, cell: _run_cell(shell, line, cell), "cell", "tilesim")
    if not shell.custom_exceptions:
        shell.set_custom_exc((Exception,), _show_error)
