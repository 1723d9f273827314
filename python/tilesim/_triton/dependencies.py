"""All that the IR of a kernel depends on, as a key for the cache.

It covers what Triton's own key does, from code objects: Triton parses every function for its key, which takes
a sixth of the front end's time. It also covers what that key leaves out: the names of files, a global that is
reached through its module, and the types of constants.
"""

import dis
import enum
import functools
import hashlib
import sys
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton._C.libtriton import get_cache_invalidating_env_vars
from triton.compiler import ASTSource
from triton.runtime.jit import JITCallable

_PLAIN = (type(None), bool, int, float, str, bytes, range, enum.Enum, tl.dtype)
_STABLE_PACKAGES = ("triton", "builtins", "math", "typing", "collections", "_collections", "enum")
# Compiling a function that names one of these says something, or reads what its names do not show.
_UNREPEATABLE = {"static_print", "print", "open", "eval", "exec", "globals", "vars", "__import__"}


class Key(NamedTuple):
    digest: str
    scopes: list[
        dict[str, Any]
    ]  # the globals of the functions that it covers, in the same order in any process


class _UnknownError(Exception):
    """The kernel reaches something that cannot be described."""


def stamp(path: Path) -> str:
    status = path.stat()
    return f"{path}:{status.st_size}:{status.st_mtime_ns}"


@functools.cache
def _installation() -> str:
    """By sizes and times. Triton reads all of its files for this, which takes longer than most kernels."""
    root = Path(triton.__file__).parent
    patterns = ["_C/libtriton.*", "*.py", "compiler/*.py", "backends/nvidia/*.py", "runtime/*.py"]
    patterns += ["language/**/*.py", "experimental/gluon/**/*.py", "tools/*.py"]
    paths = [
        *(path for pattern in patterns for path in root.glob(pattern)),
        *Path(__file__).parent.glob("*.py"),
    ]
    return hashlib.sha256(repr([sys.version, *sorted(map(stamp, paths))]).encode()).hexdigest()


def _is_stable(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _STABLE_PACKAGES


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> tuple[str, ...]:
    inner = (name for part in code.co_consts if isinstance(part, types.CodeType) for name in _names_in(part))
    imports = ["__import__"] * (dis.opmap["IMPORT_NAME"] in code.co_code[::2])
    return tuple(dict.fromkeys((*code.co_names, *inner, *imports)))


class _Description:
    def __init__(self) -> None:
        self.scopes: list[dict[str, Any]] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # which also keeps each alive, and its id its own

    def of(self, value: Any) -> Iterator[str]:
        yield type(value).__qualname__
        if isinstance(value, tl.constexpr):
            yield from self.of(value.value)
        elif isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, dict):
            yield from self.of(list(value.items()))
        elif isinstance(value, tuple | list):
            yield f"{len(value)} {getattr(value, '_fields', '')}"
            for item in value:
                yield from self.of(item)
            if type(value) not in (tuple, list):
                yield from self.of(type(value))
        elif id(value) in self._seen:
            yield str(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            yield from self._of_object(value)

    def _of_object(self, value: Any) -> Iterator[str]:
        is_named = isinstance(value, JITCallable | type | types.FunctionType | types.BuiltinFunctionType)
        if is_named and _is_stable(value.__module__):
            yield f"{value.__module__}.{getattr(value, '__qualname__', value.__name__)}"
        elif isinstance(value, JITCallable):
            if not textwrap.dedent("".join(value.raw_src)).endswith(value.src):
                raise _UnknownError  # its source has been replaced, so its code tells nothing
            yield f"{value.starting_line_number} {value.raw_src} {getattr(value, 'noinline', None)}"
            yield from self._of_function(value.fn)
        elif isinstance(value, types.FunctionType):
            yield repr((value.__code__.co_code, value.__code__.co_consts))
            yield from self._of_function(value)
        elif isinstance(value, staticmethod | classmethod):
            yield from self.of(value.__func__)
        elif isinstance(value, property):
            yield from self.of(value.fget)
        elif isinstance(value, type):
            members = {
                name: member
                for name, member in vars(value).items()
                if not name.startswith("__") or name == "__init__" or isinstance(member, JITCallable)
            }
            yield repr(vars(value).get("__annotations__"))
            yield from self.of([value.__qualname__, value.__bases__, members])
        elif type(value).__name__ == "_tuplegetter":
            return
        elif hasattr(value, "__dict__") and not isinstance(value, types.ModuleType):
            yield from self.of([type(value), vars(value)])
        else:
            raise _UnknownError

    def _of_function(self, function: Any) -> Iterator[str]:
        code = function.__code__
        names = _names_in(code)
        if not _UNREPEATABLE.isdisjoint(names):
            raise _UnknownError
        yield f"{code.co_filename} {function.__module__}.{function.__qualname__} {names}"
        yield from self.of([function.__defaults__, function.__kwdefaults__])
        for cell in function.__closure__ or ():
            yield from self._of_reached(cell.cell_contents, names, ())
        self.scopes.append(function.__globals__)
        yield from self._of_scope(function.__globals__, names, ())

    def _of_scope(
        self, scope: dict[str, Any], names: tuple[str, ...], modules: tuple[Any, ...]
    ) -> Iterator[str]:
        for name in names:
            if name in scope:
                yield name
                yield from self._of_reached(scope[name], names, modules)

    def _of_reached(self, value: Any, names: tuple[str, ...], modules: tuple[Any, ...]) -> Iterator[str]:
        """Code may take any of its names from any module that it reaches."""
        if not isinstance(value, types.ModuleType):
            yield from self.of(value)
        elif not _is_stable(value.__name__) and ("getattr" in names or "__getattr__" in vars(value)):
            raise _UnknownError
        elif value not in modules:
            yield value.__name__
            yield from self._of_scope(vars(value), names, (*modules, value))


def key_of(source: Any, target: Any, options: Any) -> Key | None:
    """None if the kernel depends on something that a later process could not be known to share."""
    description = _Description()
    words = [_installation(), repr(target), repr(options), source.ext]
    words += [repr(sorted(get_cache_invalidating_env_vars().items())), repr(triton.knobs.language.knobs)]
    try:
        if isinstance(source, ASTSource):
            words += description.of(
                [type(source), source.fn, source.signature, source.constants, source.attrs]
            )
        else:
            words.append(source.src)
    except (_UnknownError, AttributeError, ValueError, RecursionError):
        return None
    digest = hashlib.sha256("\0".join(words).encode(errors="backslashreplace")).hexdigest()
    return Key(digest, description.scopes)
