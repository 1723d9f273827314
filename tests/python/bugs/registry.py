"""A fault's launch has a bug if its argument is true, and its fix if not. A comment names it on the bug's line."""

import torch

FAULTS, HARMLESS, RIGHT = {}, {}, {}


def fault(kind, table=FAULTS):
    def register(launch):
        table[launch.__name__] = (kind, launch)
        return launch

    return register


def harmless(kind):
    """It does harm only if its argument is true."""
    return fault(kind, HARMLESS)


def right(launch):
    """A kernel that only looks wrong."""
    RIGHT[launch.__name__] = launch
    return launch


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="cuda")


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="cuda")


def counters(*shape):
    return zeros(*shape, dtype=torch.int32)


def ramp(*shape, dtype=torch.float32):
    return torch.arange(torch.Size(shape).numel(), device="cuda").reshape(shape).to(dtype)


def given(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device="cuda")
