"""Which launch, store and program wrote each element of a result, and from which elements."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilesim._comparisons import numbers, wide
from tilesim._comparisons.history import Array, Version, View
from tilesim._comparisons.judge import Side
from tilesim._comparisons.launches import Launch
from tilesim._comparisons.replay import Replica, Run, launches_in
from tilesim._comparisons.report import place_of
from tilesim._errors import Error
from tilesim._session import Place

_SITE_BITS = 16  # REPLAY_SITE_BITS
_FIRST_LABEL = 2.0**48  # far from any number that the host may mix in
_SUMS = {"sum", "mean"}


@dataclass
class _Sources(Run):
    """`wanted` is one element of what one launch writes; without it, all that any launch writes is."""

    wanted: tuple[Launch, Version, int] | None = None

    def __post_init__(self) -> None:
        self.used: dict[Launch, dict[Version, Array]] = {}
        self.sites: dict[int, list[Any]] = {}  # by the launch's number
        self.outputs: dict[Version, Output] = {}

    def perform(self, step: Any) -> list[Replica]:
        if not isinstance(step, Launch) or (self.wanted and self.wanted[0] is not step):
            return super().perform(step)
        views = {view.version: view for view in step.inputs}
        arrays = {version: self._arrays(step, view) for version, view in views.items()}
        request = {
            "mode": "sources",
            "arrays": [self.describe_arrays(views[key], **arrays[key]) for key in views],
        }
        self.sites[step.number] = self.launch(step, request)["sites"]
        self.used[step] = {version: each["used"] for version, each in arrays.items()}
        for old, new in zip(step.written, step.outputs, strict=True):
            notes, writers = self.replica(old).notes, arrays[old]["writers"]
            if getattr(notes.get("writers"), "size", None) != writers.size:
                notes.update(writers=np.zeros_like(writers), launches=np.zeros_like(writers))
            notes["launches"] = np.where(writers, step.number, notes["launches"])
            notes["writers"] = np.where(writers, writers, notes["writers"])
            if version := new():
                self.outputs[version] = Output(step, old, notes["launches"], notes["writers"])
        return []

    def _arrays(self, step: Launch, view: View) -> dict[str, Array]:
        count = view.version.size // view.dtype.itemsize
        arrays: dict[str, Array] = {"used": np.zeros(count, bool)}
        if view.version in step.written:
            arrays |= {"writers": np.zeros(count, np.int64), "wanted": np.full(count, not self.wanted)}
        if self.wanted and self.wanted[1] is view.version:
            arrays["wanted"][self.wanted[2]] = True
        return arrays


class Output(NamedTuple):
    """A storage just after a launch, with who last wrote each element: 0 in `writers` is nobody."""

    step: Launch
    old: Version
    launches: Array
    writers: Array


@dataclass
class _Labels(Run):
    """Gives each element of the launches' outputs a number, and sees where the host's operators take it."""

    bases: dict[Version, int]

    def __post_init__(self) -> None:
        # For each, the sum, or else the last operator on the way that did more than move them; or None.
        self.labelled: dict[Version, Any] = {}

    def _tensor(self, view: View, is_written: bool) -> Any:
        if view.version not in self.labelled and not is_written and not numbers.roundoff(view.dtype):
            return self.tensor(view, False)
        return (
            sys.modules["torch"]
            .from_numpy(self._elements(view))
            .as_strided(view.shape, view.strides, view.offset)
        )

    def _elements(self, view: View) -> Array:
        count = view.version.size // view.dtype.itemsize
        notes = self.replica(view.version).notes
        if getattr(notes.get("labels"), "size", None) != count:
            notes["labels"] = np.zeros(count)
        return notes["labels"]

    def perform(self, step: Any) -> list[Replica]:
        if isinstance(step, Launch):
            for old, new in zip(step.written, step.outputs, strict=True):
                view = next(view for view in step.inputs if view.version is old)
                if (version := new()) in self.bases:
                    self._elements(view)[:] = (
                        _FIRST_LABEL + self.bases[version] + np.arange(self._elements(view).size)
                    )
                    self.labelled[version] = None
            return []
        carriers = [view for view in step.inputs if view.version in self.labelled]
        if not carriers:
            return super().perform(step)
        passed = self.labelled[carriers[0].version]
        if step.op._opname not in wide.MOVES and not (passed and passed.op._opname in _SUMS):
            passed = step
        self.labelled |= dict.fromkeys(filter(None, (reference() for reference in step.outputs)), passed)
        result = self._carry(step, carriers[0])
        made = [Replica(size) for *_, size in step.results]
        for replica, (_, dtype, shape, strides, offset, size) in zip(made[:1], step.results, strict=False):
            view = View(Version(size), None, dtype, shape, strides, offset)
            replica.notes["labels"] = np.zeros(size // dtype.itemsize)
            numbers.seen_through(replica.notes["labels"], view)[...] = result.numpy()
        return made

    def _carry(self, step: Any, carrier: View) -> Any:
        name, labels = step.op._opname, self._tensor(carrier, False)
        if name in wide.MOVES:
            return self.call(step, self._tensor, wide.with_float64(step.op, keeps_integers=False))
        if name in _SUMS:
            options = dict(zip(("dim", "keepdim"), step.args[1:], strict=False)) | step.kwargs
            return labels.amax(
                [] if options.get("dim") is None else options["dim"], options.get("keepdim", False)
            )
        if sys.modules["torch"].Tag.pointwise not in step.op.tags:
            return labels.new_zeros(())
        if step.written:
            self._tensor(step.inputs[0], True).copy_(labels.clone())
        return labels

    def labels(self, view: View) -> Array:
        self.go()
        return numbers.seen_through(self._elements(view), view)


class Write(NamedTuple):
    step: Launch
    site: dict[str, Any] | None  # None if nothing wrote the element
    program: tuple[int, ...]
    argument: str
    position: tuple[int, ...] | None  # in that argument
    old: Version
    element: int  # of that version
    first_place: int  # the label of its first


def _program(step: Launch, number: int) -> tuple[int, ...]:
    return tuple(int(each) for each in np.unravel_index(number, step.grid[::-1])[::-1])


class Provenance:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._run = _Sources(side.steps)
        self._run.go()
        self.used = self._run.used
        self._launches = {step.number: step for step in launches_in(side.steps)}
        read_by_host = {view.version for step in side.steps if hasattr(step, "op") for view in step.inputs}
        self._outputs = {
            version: output
            for version, output in self._run.outputs.items()
            if version in read_by_host or version is side.view.version
        }
        self._bases = np.cumsum([0, *(output.writers.size for output in self._outputs.values())])
        labels = _Labels(side.steps, dict(zip(self._outputs, self._bases, strict=False)))
        try:
            places = labels.labels(side.view) - _FIRST_LABEL
        except (RuntimeError, ValueError, TypeError):
            places = np.full(tuple(side.view.shape), -1.0)
        self.passed: Any = labels.labelled.get(side.view.version)
        self.is_known = (places >= 0) & (places < self._bases[-1])
        self._places = np.where(self.is_known, places, 0).astype(np.int64)

    def _joined(self, field: str) -> Array:
        found: Array = np.concatenate([*(getattr(output, field) for output in self._outputs.values()), [0]])[
            self._places
        ]
        return found

    def is_unwritten(self) -> Array:
        """A sum may rightly have terms that nothing wrote."""
        is_summed = bool(self.passed) and self.passed.op._opname in _SUMS
        unwritten: Array = self.is_known & (self._joined("writers") == 0) & (not is_summed)
        return unwritten

    def write_of(self, index: tuple[int, ...]) -> Write | None:
        if not self.is_known[index]:
            return None
        which = int(np.searchsorted(self._bases, self._places[index], "right")) - 1
        output, element = list(self._outputs.values())[which], int(self._places[index] - self._bases[which])
        writer = int(output.writers[element]) - 1
        step = self._launches[output.launches[element]] if writer >= 0 else output.step
        old = output.old
        while old not in step.written and old.step:  # back through the later launches that left it alone
            old = old.step.written[[reference() for reference in old.step.outputs].index(old)]
        site = self._run.sites[step.number][writer % (1 << _SITE_BITS)] if writer >= 0 else None
        return Write(
            step,
            site,
            _program(step, max(writer, 0) >> _SITE_BITS),
            *_name_element(step, old, element),
            old,
            element,
            int(self._bases[which]),
        )

    def programs(self, step: Launch, mask: Array) -> Array:
        """Over the grid, whether each program of the launch wrote any of these elements."""
        writers = self._joined("writers")[mask & self.is_known & (self._joined("launches") == step.number)]
        found = np.zeros(step.grid[::-1], bool)
        found.flat[(writers[writers > 0] - 1) >> _SITE_BITS] = True
        return found.T

    def put_on_page(self, write: Write, wrong: Array, expected: Array) -> None:
        """For `trace`. Elements that PyTorch has computed with have no expected values of their own."""
        view = next(view for view in write.step.inputs if view.version is write.old)
        count = write.old.size // view.dtype.itemsize
        places = self._places - write.first_place
        is_there = wrong & self.is_known & (places >= 0) & (places < count)
        flags, values = np.zeros(count, bool), np.full(count, np.nan)
        flags[places[is_there]] = True
        values[places[is_there]] = np.nan if self.passed else expected[is_there]
        run = Run([step for step in self._side.steps if step.number < write.step.number])
        run.go(keeps=[view.version for view in write.step.inputs])
        arrays = [run.describe_arrays(view, wanted=flags, wide=values)]
        run.launch(write.step, {"mode": "trace", "number": write.step.in_session, "arrays": arrays})

    def stores_of(self, write: Write) -> list[dict[str, Any]]:
        """Those that may write its argument."""
        sites = self._run.sites[write.step.number]
        return [site for site in sites if site["writes"] and site["argument"] in (write.argument, "")]

    def loads_of(self, step: Launch, argument: str) -> tuple[Place, ...]:
        sites = [site for site in self._run.sites[step.number] if site["argument"] == argument]
        return tuple(dict.fromkeys(place_of(site, f"this reads `{argument}`") for site in sites))[:2]

    def sources_of(self, write: Write) -> list[tuple[str, View, Array]]:
        """For each argument, the elements that went into the write."""
        steps = [step for step in self._side.steps if step.number <= write.step.number]
        run = _Sources(steps, (write.step, write.old, write.element))
        try:
            run.go()
        except Error:
            return []
        pairs = zip(write.step.pointers, write.step.inputs, strict=True)
        masks = [
            (pointer.name, view, seen_in(run.used[write.step][view.version], view)) for pointer, view in pairs
        ]
        return [each for each in masks if each[2].any()]


def seen_in(flags: Array, view: View) -> Array:
    """Two arguments may see one storage as different types; then the flags are of the other."""
    fits = flags.size == view.version.size // view.dtype.itemsize
    return numbers.seen_through(flags, view) if fits else np.zeros(tuple(view.shape), bool)


def _name_element(step: Launch, old: Version, element: int) -> tuple[str, tuple[int, ...] | None]:
    names = [
        (pointer.name, view)
        for pointer, view in zip(step.pointers, step.inputs, strict=True)
        if view.version is old and pointer.is_written
    ]
    for name, view in names:
        flags = np.zeros(max(old.size // view.dtype.itemsize, element + 1), bool)
        flags[element] = True
        if (found := np.argwhere(seen_in(flags, view))).shape[0]:
            return name, tuple(int(each) for each in found[0])
    return names[0][0], None
