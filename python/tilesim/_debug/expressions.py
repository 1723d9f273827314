"""The kernel's variables as NumPy arrays, and the expressions that only Python can evaluate."""

import ast
import os
import sys
import tempfile
import traceback
from types import FrameType
from typing import Any

import numpy as np

from tilesim._debug import Engine, Message
from tilesim._errors import Error

_ALWAYS_KNOWN = {"np": np, "isnan": np.isnan, "isinf": np.isinf}


def variable(engine: Engine, name: str, **where: int) -> Any:
    """A copy. A type, a block pointer or a descriptor is its description."""
    with tempfile.TemporaryDirectory(prefix="tilesim-") as folder:
        path = os.path.join(folder, "variable.npy")
        answer = engine.ask("save", name=name, path=path, **where)
        if "text" not in answer:
            return np.load(path).item() if answer["is_constant"] else np.load(path)[()]
    try:
        return ast.literal_eval(answer["text"])
    except (ValueError, SyntaxError):
        return answer["text"]


def for_numpy(value: Any) -> Any:
    torch = sys.modules.get("torch")
    if not torch or not isinstance(value, torch.Tensor):
        return value
    lacks_type = value.is_floating_point() and value.element_size() < 4 and value.dtype != torch.float16
    return (value.float() if lacks_type else value).detach().cpu().numpy()


def value_of(expression: str, engine: Engine | None, host: FrameType | None) -> Any:
    """The kernel's variables hide the host's."""
    tree = ast.parse(expression.strip(), mode="eval")
    known = _ALWAYS_KNOWN | ({**host.f_globals, **host.f_locals} if host else {})
    scope, absent = {}, {}
    for name in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}:
        try:
            scope[name] = variable(engine, name) if engine else for_numpy(known[name])
        except KeyError:
            pass
        except Error as error:
            absent[name] = str(error)
            scope |= {name: for_numpy(known[name])} if name in known else {}
    try:
        return eval(compile(tree, "<debugger>", "eval"), scope)
    except NameError as error:
        raise NameError(absent.get(error.name or "", str(error))) from None


def type_of(value: Any) -> str:
    """As the engine writes it."""
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype}{list(value.shape) or ''}"
    return type(value).__name__


def show(expression: str, value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim:
        return f"{expression}: {type_of(value)}\n{np.array2string(value, separator=', ')}"
    return f"{expression} = {value!s}"


def describe_failure(error: BaseException) -> str:
    return traceback.format_exception_only(error)[-1].strip()


def answer(engine: Engine, event: Message, host: FrameType | None) -> Message:
    try:
        value = for_numpy(value_of(event["expression"], engine, host))
        if event["wants"] == "truth":
            return {"truth": str(bool(np.any(value)))}
        if event["wants"] == "file":
            np.save(event["path"], value, allow_pickle=False)
            return {"file": event["path"]}
        return {"text": show(event["expression"], value).replace("\0", "")}
    except (Exception, SystemExit, KeyboardInterrupt) as error:  # only the command ends
        return {"error": describe_failure(error)}
