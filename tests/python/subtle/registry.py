from collections.abc import Callable
from typing import NamedTuple

import torch


class Subject(NamedTuple):
    launch: Callable[[str], None]  # takes a fault's name, or "" for the right kernel
    faults: tuple[str, ...]


SUBJECTS: dict[str, Subject] = {}


def subject(*faults):
    def register(launch):
        SUBJECTS[launch.__name__] = Subject(launch, faults)

    return register


def randn(*shape, dtype=torch.float32, scale=1.0):
    return (torch.randn(shape) * scale).to(dtype)
