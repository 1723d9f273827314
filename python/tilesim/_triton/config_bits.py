"""The `config-bits` finding: results that are right with every config, and not the same to the last bit."""

import re
from typing import Any

from tilesim._triton import places, reports

KIND = "config-bits"
_ADVICE = "help: timing picks the config anew in each process; fix one where results must repeat exactly"
_FLOAT_SUM = re.compile(
    r"standard\._?(?:sum|prod)_combine\w*?(?:fp|bf)\d|arith\.(?:add|mul)f .*\n\s*tt\.(?:reduce|scan)\.return"
)


def _report(tuner: Any, lines: list[str]) -> None:
    function = places.jit_function_of(tuner)
    where = [places.of_definition(function), places.of_launch()]
    reports.announce(KIND, function.__name__, [*lines, _ADVICE], where, is_error=False)


def report_difference(tuner: Any, name: str, difference: str, first: Any, second: Any) -> None:
    message = f"the last bits of `{name}` depend on the config that autotuning picks"
    _report(tuner, [message, difference, f"with {first.kwargs}, then {second.kwargs}"])


def check_warps(tuner: Any, ir: str) -> None:
    """Sums here do not depend on the number of warps. On a GPU, each warp adds up a part."""
    warps = sorted({config.num_warps for config in tuner.configs})
    if len(warps) > 1 and _FLOAT_SUM.search(ir):
        message = (
            "on a GPU, the last bits of this kernel's sums may depend on the config that autotuning picks"
        )
        _report(tuner, [message, f"the order of a sum follows `num_warps`, which is one of {warps}"])
