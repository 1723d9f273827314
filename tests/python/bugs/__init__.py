from . import addresses, faults, integers, lanes, programs, signals, tuning, values
from .registry import FAULTS, RIGHT

__all__ = ["FAULTS", "RIGHT", "addresses", "faults", "integers", "lanes", "programs", "signals", "tuning", "values"]
