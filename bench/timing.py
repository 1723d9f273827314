import statistics
import time

import torch

# PyTorch as it is without tilesim, whose `cuda` device adds a little to every call.
plain_pytorch = torch._C.DisableTorchFunction
clock = time.perf_counter


def median_seconds(call, budget=0.4):
    """After one call to warm up, of at least three calls."""
    call()
    times, deadline = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        started = clock()
        call()
        times.append(clock() - started)
    return statistics.median(times)


def side_by_side(launch, reference, budget=0.4, rounds=3):
    """The seconds of each. They take turns, so that a busy moment of the machine slows both."""
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(median_seconds(launch, budget / rounds))
        with plain_pytorch():
            theirs.append(median_seconds(reference, budget / rounds))
    return statistics.median(ours), statistics.median(theirs)
