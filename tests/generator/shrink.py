"""Makes a failing kernel small. No step can add a race, a stray access or an endless loop."""

from .case import write_case
from .kernel import Kernel
from .program import Listing, all_ops


def simpler_listings(listing, inputs):
    """Each lacks one more effect, or takes one more value from elsewhere."""
    kernel, dropped, replaced = listing.program, listing.dropped, listing.replaced
    for op in all_ops(kernel.scopes[0].ops):
        if op.has_effect and op not in dropped:
            yield Listing(kernel, dropped | {op}, replaced)
    for value, earlier in reversed(kernel.stand_ins.items()):
        if value.name not in listing.used:
            continue
        if value.type not in inputs:
            inputs[value.type] = kernel.fresh_input(value.type)
        for other in [inputs[value.type], *earlier[-4:]]:
            yield Listing(kernel, dropped, replaced | {value.name: other.name})


def shrink(listing, fails):
    inputs = {}
    while True:
        shorter = (each for each in simpler_listings(listing, inputs) if len(each.lines) < len(listing.lines))
        better = next(filter(fails, shorter), None)
        if not better:
            return listing
        listing = better


def try_seed(seed, folder, judge):
    """`judge(case, seed)` says what is wrong, if anything. If so, this returns that with a small case."""
    listing = Listing(Kernel(seed))
    case = write_case(listing, folder)
    problem = judge(case, seed)
    if not problem:
        case.unlink()
        return None
    small = shrink(listing, lambda candidate: judge(write_case(candidate, folder), seed) == problem)
    return f"{write_case(small, folder)}: {problem}\n{small.text(small.program.name)}"
