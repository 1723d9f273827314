from . import addresses, faults, integers, lanes, programs, tuning, values
from .registry import FAULTS, RIGHT

__all__ = ["FAULTS", "RIGHT", "addresses", "faults", "integers", "lanes", "programs", "tuning", "values"]
