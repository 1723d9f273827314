"""The report on a result that is of another function than the reference."""

import functools
import itertools
import os
import shlex
import sys
import textwrap
from collections.abc import Iterator

import numpy as np

from tilesim import _cells, _session
from tilesim._comparisons import causes, changes, dependence, launches, numbers, omissions
from tilesim._comparisons.history import Array, View
from tilesim._comparisons.judge import Judgement
from tilesim._comparisons.provenance import Provenance, Write
from tilesim._comparisons.replay import launches_in
from tilesim._comparisons.report import (
    Report,
    along_each_axis,
    index_text,
    place_of,
    region_text,
    short_place,
)
from tilesim._session import Place

Sources = list[tuple[str, View, Array]]

_LEAST_TILE = 8
_LONGEST_LINE = 200  # a finding has room for 1,024 bytes of detail
_REPEATED_OPTIONS = ("target", "numerics")


def _tile_edges(wrong: Array, tiles: set[int]) -> Iterator[str]:
    for axis, is_wrong in enumerate(along_each_axis(wrong)):
        places, length = np.flatnonzero(is_wrong), is_wrong.size
        for tile in sorted((tile for tile in tiles if tile < length), reverse=True):
            name = f"tile of {tile} along axis {axis}"
            if length % tile and (places[0], places[-1]) == (length // tile * tile, length - 1):
                yield f"only the last {name} is wrong, which is partial; look at the masks and the grid"
            elif places[0] == tile and places.size > (length - tile) / 2:
                yield f"the first {name} is right; look at what changes from one tile to the next"
            elif places.size > 1 and np.unique(places % tile).tolist() in ([0], [tile - 1]):
                yield f"only the {'last' if places[0] % tile else 'first'} edge of each {name} is wrong"


def _patterns(judgement: Judgement) -> Iterator[str]:
    wrong, values = judgement.wrong, judgement.values
    constants = [
        value for step in launches_in(judgement.actual.steps) for value in step.kernel._constants.values()
    ]
    yield from _tile_edges(
        wrong, {value for value in constants if type(value) is int and value >= _LEAST_TILE}
    )
    if np.count_nonzero(wrong) < _LEAST_TILE or wrong.all():
        return
    for text, mask in ("negative", judgement.reference < 0), ("positive", judgement.reference > 0):
        if not np.any(wrong & ~mask) and np.mean(mask) < 0.75:
            yield f"only elements that should be {text} are wrong"
    for text, mask in ("NaN", np.isnan(values)), ("infinite", np.isinf(values)), ("0", values == 0):
        if not np.any(wrong & ~mask):
            yield f"every wrong element is {text}"


def _worst(judgement: Judgement, among: Array) -> tuple[int, ...]:
    excess = np.where(among, judgement.gap * judgement.weights, -1)
    return tuple(int(each) for each in np.unravel_index(np.argmax(excess), among.shape))


def _contrast(ours: float, theirs: float) -> str:
    digits = next((count for count in range(2, 16) if f"{ours:.{count}g}" != f"{theirs:.{count}g}"), 2) + 2
    return f"{ours:.{digits}g}, not {theirs:.{digits}g}"


def _debug_command(write: Write) -> str:
    settings = dict(_session.current.settings)
    words = [word for name in _REPEATED_OPTIONS if name in settings for word in (f"--{name}", settings[name])]
    words += ["--kernel", write.step.kernel.name]
    if write.step.ordinal > 1:
        words += ["--launch", str(write.step.ordinal)]
    if write.site and write.position is not None:
        words += ["-ex", f"goto {write.argument}{index_text(write.position)}"]
    test = launches.present_test()
    target = ["-m", "pytest", test] if test else [os.path.relpath(sys.argv[0] or "-"), *sys.argv[1:]]
    return shlex.join(
        ["%%tilesim", "debug", *words] if _cells.shell() else ["tilesim", "debug", *words, *target]
    )


def _writers_text(provenance: Provenance, write: Write, wrong: Array) -> str:
    element = write.argument + index_text(write.position or ())
    text = f"that is {element}"
    if last := provenance.passed:
        text = f"it comes through `{last.op._opname}` at {short_place(Place(*last.place))} from {element}"
    if not write.site:
        return f"{text}, which no program wrote"
    text += f", written by program {write.program}"
    programs = provenance.programs(write.step, wrong)
    if programs.size == 1 or provenance.passed:
        return text
    if np.count_nonzero(programs) == 1:
        return f"{text}; the other programs are right"
    region = region_text("", programs).replace("elements of", "of")
    return f"{text}; {'every program has' if programs.all() else f'programs {region} have'} wrong ones"


def _source_text(name: str, view: View, mask: Array) -> str:
    maker = view.version.step
    return region_text(name, mask) + (
        f" of `{maker.kernel.name}`" if isinstance(maker, launches.Launch) else ""
    )


def _other_inputs(
    judgement: Judgement, provenance: Provenance, worst: tuple[int, ...], sources: Sources
) -> causes.Cause | None:
    difference = dependence.find(judgement, worst)
    if not difference:
        return None
    step, name = difference.shared.step, difference.shared.name
    ours, theirs = (region_text(name, box) if box.any() else f"nothing of `{name}`" for box in difference[1:])
    text = f"result{index_text(worst)} depends on {ours}, but in the reference on {theirs}"
    names, write = [name], provenance.write_of(worst)
    direct = [mask for each, _, mask in sources if each == name and write and write.step is step]
    if direct and np.any(difference.ours & ~difference.theirs) and not np.any(direct[0] & ~difference.theirs):
        # This launch reads the right ones, so the others came with an earlier launch's result.
        earlier = [source for source in sources if source[1].version.from_kernel]
        names = [each for each, _, _ in earlier] or names
        text += f", through {' or '.join(region_text(each, mask) for each, _, mask in earlier)}" * bool(
            earlier
        )
    places = tuple(place for each in names for place in provenance.loads_of(step, each))
    return causes.Cause(text, places[:3], step.kernel.name)


def _causes(
    judgement: Judgement, provenance: Provenance, worst: tuple[int, ...], sources: Sources
) -> list[causes.Cause]:
    seen = causes.in_the_result(judgement)
    if seen and seen.is_whole:
        return [seen]
    deeper = causes.in_the_inputs(judgement, provenance) or changes.find(judgement)
    if not deeper or changes.VANISHES in deeper.text:  # a value may fail to cancel for want of another
        deeper = omissions.find(judgement) or deeper or _other_inputs(judgement, provenance, worst, sources)
    return [cause for cause in (deeper, seen) if cause]


def _stores(provenance: Provenance, write: Write) -> list[Place]:
    if write.site:
        return [place_of(write.site, "this writes it")]
    return [place_of(site, "this leaves it out") for site in provenance.stores_of(write)[:2]]


def describe(judgement: Judgement) -> Report:
    wrong, side = judgement.wrong, judgement.actual
    provenance = Provenance(side)
    unwritten = wrong & provenance.is_unwritten()
    is_all_unwritten = np.array_equal(unwritten, wrong)
    worst = _worst(judgement, unwritten if unwritten.any() else wrong)
    write = provenance.write_of(worst)
    sources = provenance.sources_of(write) if write and write.site else []
    found = [] if is_all_unwritten else _causes(judgement, provenance, worst, sources)
    if unwritten.any():
        found.insert(
            0,
            causes.Cause(f"nothing wrote {region_text('result', unwritten)}; look at the grid and the masks"),
        )
    count, dtype = np.count_nonzero(wrong), numbers.name_of(side.view.dtype)
    contrast = _contrast(judgement.values[worst], judgement.reference[worst])
    lines = [
        f"the kernel does not compute what the reference does, in {count} of {wrong.size} elements",
        *(f"cause: {cause.text}" for cause in found),
        f"wrong: {region_text('result', wrong)}, which is {dtype}{list(wrong.shape)}",
        *itertools.islice(_patterns(judgement), 2),
        f"worst: result{index_text(worst)} is {contrast}",
    ]
    places = [place for cause in found for place in cause.places]
    kernels = [step.kernel.name for step in reversed(launches_in(side.steps))]
    if write:
        lines.append(_writers_text(provenance, write, wrong))
        if sources:
            texts = ", ".join(_source_text(*source) for source in sources)
            lines.append(textwrap.shorten(f"it was made from {texts}", _LONGEST_LINE))
        lines.append(f"help: {_debug_command(write)}")
        places += _stores(provenance, write)
    elif kernels:
        lines.append(f"PyTorch made it from the results of `{'`, `'.join(dict.fromkeys(kernels))}`")
    blamed = [*(cause.kernel for cause in found), write and write.step.kernel.name, *kernels]
    draw = functools.partial(provenance.put_on_page, write, wrong, judgement.reference) if write else None
    return Report("mismatch", lines, places, next(filter(None, blamed), ""), draw)
