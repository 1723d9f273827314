"""Everything that touches Triton's internals."""

import re

import triton

from tilesim._errors import refusal

OLDEST_VERSION = (3, 6)
NEWEST_TESTED_VERSION = (3, 9)
VERSION = tuple(int(number) for number in re.findall(r"\d+", getattr(triton, "__version__", "0.0"))[:2])


def install() -> None:
    oldest, newest = (".".join(map(str, version)) for version in (OLDEST_VERSION, NEWEST_TESTED_VERSION))
    unsupported = refusal(
        "unsupported",
        f"tilesim works with Triton {oldest} to {newest}, and this is {getattr(triton, '__version__', 'another')}; "
        f"try `pip install 'triton=={newest}.*'`",
    )
    if VERSION < OLDEST_VERSION:
        raise unsupported
    try:
        from tilesim._triton import breakpoints, driver, front_end, hint_check, kernel, tuning

        for part in (breakpoints, driver, front_end, hint_check, kernel, tuning):
            part.install()
    except (ImportError, AttributeError) as error:
        if VERSION <= NEWEST_TESTED_VERSION:
            raise
        raise unsupported from error
