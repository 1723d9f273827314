"""What a launch costs beyond its kernel's work. `run.py` calls this."""

import inspect
import statistics
import time
from unittest import mock

import tilesim
import torch
import triton
from tilesim._triton import front_end
from timing import median_seconds, plain_pytorch
from workloads.attention import attention_kernel
from workloads.streaming import add_kernel, layer_norm_kernel


def microseconds(call):
    return median_seconds(lambda: [call() for _ in range(100)]) * 1e4


def repeated_launch():
    a, b, out = torch.ones(3, 16)
    ours = microseconds(lambda: add_kernel[(1,)](a, b, out, 16, BLOCK=16))
    *state, bind = add_kernel.device_caches[0]
    tritons_binder = inspect.getclosurevars(bind).nonlocals["bind"]
    with plain_pytorch(), mock.patch.dict(add_kernel.device_caches, {0: (*state, tritons_binder)}):
        add = microseconds(lambda: torch.add(a, b))
        binding = microseconds(lambda: add_kernel.run(a, b, out, 16, BLOCK=16, grid=(1,), warmup=True))
    print(
        f"A repeated tiny launch takes {ours:.1f} us. Triton's own binding takes {binding:.1f} us,", end=" "
    )
    print(f"and three PyTorch adds {3 * add:.1f} us.")


def first_launch(kernel, *args, **constants):
    """The time that tilesim adds, over that of Triton's front end."""
    fresh = triton.jit(kernel.fn)
    with mock.patch.object(front_end, "make_module", wraps=front_end.make_module) as spy:
        started = time.perf_counter()
        fresh[(1,)](*args, **constants)
        first = time.perf_counter() - started
    later = median_seconds(lambda: fresh[(1,)](*args, **constants), 0)
    source = spy.call_args.args[0]

    def tritons_share():
        source.fn.hash = None
        source.hash()
        front_end.make_module(*spy.call_args.args)

    own = median_seconds(tritons_share, 0)
    return (first - later - own) / own


def main():
    repeated_launch()
    x = torch.ones(64, 64)
    tilesim.enable(disable="ir-cache")
    launches = {
        "add": lambda: first_launch(add_kernel, x, x, x.clone(), 16, BLOCK=16),
        "layer_norm": lambda: first_launch(layer_norm_kernel, x, x, x, x.clone(), 64, 1e-5, BLOCK=64),
        "attention": lambda: first_launch(
            attention_kernel, *x.half().repeat(4, 1, 1), 64, 0.1, D=64, TILE=64
        ),
    }
    shares = [
        f"{name} {statistics.median(launch() for _ in range(5)):.0%}" for name, launch in launches.items()
    ]
    print("A first launch adds to the front end's time:", ", ".join(shares))
    tilesim.enable()
