"""The debugger's expressions that only Python can evaluate."""

import ast
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from tilesim._frames import innermost_outside


def _host_variables() -> dict[str, Any]:
    """Those that the line of the launch sees."""
    frame = innermost_outside(("tilesim", "triton"))
    return {**frame.f_globals, **frame.f_locals} if frame else {}


def _for_numpy(value: Any) -> Any:
    torch = sys.modules.get("torch")
    if not torch or not isinstance(value, torch.Tensor):
        return value
    is_narrow = value.is_floating_point() and value.element_size() < 4
    return (value.float() if is_narrow else value).detach().cpu().numpy()


def _value_of(expression: str, save: Callable[[str, bytes], bool]) -> Any:
    tree = ast.parse(expression, mode="eval")
    known = {"np": np, "isnan": np.isnan, "isinf": np.isinf, **_host_variables()}
    scope = {}
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "variable.npy")
        for name in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}:
            if save(name, os.fsencode(path)):
                scope[name] = np.load(path)[()]
            elif name in known:
                scope[name] = _for_numpy(known[name])
    return eval(compile(tree, "<debugger>", "eval"), scope)


def show(expression: bytes, save: Callable[[str, bytes], bool]) -> tuple[bool, bytes]:
    """`save` writes a variable of the kernel as a file, if there is one of that name."""
    text = os.fsdecode(expression)
    try:
        value = _value_of(text, save)
        if isinstance(value, np.ndarray) and value.ndim:
            shown = f"{text}: {value.dtype}{list(value.shape)}\n{np.array2string(value, separator=', ')}"
        else:
            shown = f"{text} = {value}"
        return True, os.fsencode(shown)
    except (Exception, SystemExit, KeyboardInterrupt) as error:  # only the command ends
        return False, os.fsencode(traceback.format_exception_only(error)[-1].strip())
