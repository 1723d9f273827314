"""Everything that touches Triton's internals."""

import re
from types import ModuleType

import triton

from tilesim import _session
from tilesim._errors import refusal

OLDEST_VERSION = (3, 6)
NEWEST_TESTED_VERSION = (3, 9)
VERSION = tuple(int(number) for number in re.findall(r"\d+", getattr(triton, "__version__", "0.0"))[:2])


def _parts() -> list[ModuleType]:
    from tilesim._triton import breakpoints, driver, front_end, hint_check, kernel, tuning

    if not _session.watches_gpu:
        return [breakpoints, driver, front_end, hint_check, kernel, tuning]
    from tilesim._triton import on_gpu

    return [front_end, on_gpu]


def install() -> None:
    oldest, newest = (".".join(map(str, version)) for version in (OLDEST_VERSION, NEWEST_TESTED_VERSION))
    installed = getattr(triton, "__version__", "another")
    unsupported = refusal(
        "unsupported",
        f"tilesim works with Triton {oldest} to {newest}, and this is {installed}; "
        f"try `pip install 'triton=={newest}.*'`",
    )
    if VERSION < OLDEST_VERSION:
        raise unsupported
    try:
        for part in _parts():
            part.install()
    except (ImportError, AttributeError) as error:
        if VERSION <= NEWEST_TESTED_VERSION:
            raise
        raise unsupported from error
