"""What it costs `check` to be ready to explain a comparison, when all of them pass.

python bench/history_cost.py
"""

import resource
import statistics
import time

import tilesim

tilesim.enable("check")

import torch  # noqa: E402
from workloads import WORKLOADS  # noqa: E402
from workloads.streaming import add_kernel  # noqa: E402

WITHOUT = {"ignore": "mismatch,rounding"}


def seconds(work, repeats):
    started = time.thread_time()
    for _ in range(repeats):
        work()
    return time.thread_time() - started


def ratio(work):
    """With history over without, in turns."""
    work()
    repeats = max(1, int(0.05 / seconds(work, 1)))
    pairs = []
    for _ in range(9):
        pair = []
        for options in {}, WITHOUT:
            tilesim.enable("check", threads=1, **options)
            work()
            pair.append(seconds(work, repeats))
        pairs.append(pair[0] / pair[1])
    return statistics.median(pairs)


def tested(name, big):
    launch, reference = WORKLOADS[name]("cuda", big)
    return lambda: torch.testing.assert_close(launch(), reference(), rtol=0.1, atol=1, check_dtype=False)


def chain():
    """Each launch reads what the last one wrote, so all of them are one history."""
    state = [torch.zeros(256, device="cuda"), torch.ones(256, device="cuda")]

    def step():
        out = torch.empty_like(state[0])
        add_kernel[(1,)](*state, out, 256, BLOCK=256)
        state[0] = out

    return step


def main():
    torch.set_num_threads(1)
    step = chain()
    for count in 10_000, 90_000:
        seconds(step, count)
        print(
            f"after {count:,} more launches: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB"
        )
    print(f"a tiny launch alone: {ratio(step):.2f}")
    x = torch.ones(16, device="cuda")
    print(f"a tiny operator alone: {ratio(lambda: x + x):.2f}")
    names = [name for name in WORKLOADS if name not in ("dropout", "reverse_cumsum")]
    for big in False, True:
        ratios = {name: ratio(tested(name, big)) for name in names}
        worst = max(ratios, key=ratios.get)
        mean = statistics.geometric_mean(ratios.values())
        print(f"{'big' if big else 'small'} workloads: {mean:.2f}; at worst {ratios[worst]:.2f}, for {worst}")


if __name__ == "__main__":
    main()
