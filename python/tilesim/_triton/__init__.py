"""Everything that touches Triton's internals."""

import importlib
import re

import triton

from tilesim import _patches, _session
from tilesim._errors import refusal

OLDEST_VERSION = (3, 6)
NEWEST_TESTED_VERSION = (3, 9)
VERSION = tuple(int(number) for number in re.findall(r"\d+", getattr(triton, "__version__", "0.0"))[:2])

# What no launch can do without. Each other part of these modules, and each of the others, is one feature.
_ESSENTIAL = ["driver", "kernel", "tuning"]
_OPTIONAL = {
    "breakpoints": "`breakpoint()` in kernels",
    "constants": "helpers' constants in the debugger",
    "printing": "printing blocks as arrays",
    "hint_check": "the check of hints on scalars",
    "front_end": "exact columns in reports",
}


def _attach(module: str) -> None:
    importlib.import_module(f"{__name__}.{module}").install()


def install() -> None:
    oldest, newest = (".".join(map(str, version)) for version in (OLDEST_VERSION, NEWEST_TESTED_VERSION))
    installed = getattr(triton, "__version__", "another")
    supported = f"tilesim works with Triton {oldest} to {newest}, and this is {installed}"
    advice = f"try `pip install 'triton=={newest}.*'`"
    if VERSION < OLDEST_VERSION:
        raise refusal("unsupported", f"{supported}; {advice}")
    try:
        with _patches.part("launching Triton's kernels", is_essential=True):
            for module in ["on_gpu"] if _session.watches_gpu else _ESSENTIAL:
                _attach(module)
    except (ImportError, AttributeError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            raise refusal("unsupported", "Triton needs PyTorch to launch on the GPU; install it") from error
        raise refusal("unsupported", f"{supported}: {error}; {advice}") from error
    for module in ["front_end"] if _session.watches_gpu else _OPTIONAL:
        with _patches.part(_OPTIONAL[module]):
            _attach(module)
