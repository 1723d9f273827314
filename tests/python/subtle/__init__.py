"""Right kernels, each with slightly wrong variants of itself. The faults are model-labelled."""

from subtle import formats, products, rows, sequences  # noqa: F401
from subtle.registry import SUBJECTS

__all__ = ["SUBJECTS"]
