from . import addresses, faults, harmless, integers, lanes, locks, programs, signals, tuning, values
from .registry import FAULTS, HARMLESS, RIGHT

__all__ = [
    "FAULTS",
    "HARMLESS",
    "RIGHT",
    "addresses",
    "faults",
    "harmless",
    "integers",
    "lanes",
    "locks",
    "programs",
    "signals",
    "tuning",
    "values",
]
