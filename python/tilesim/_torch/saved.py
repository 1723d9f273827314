"""The `saved-tensor` finding: a kernel changes what autograd has saved for a backward pass."""

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from tilesim import _patches, _session, _tensors
from tilesim._torch.marks import PLAIN, storage_of

_RAW = "_raw_saved_"


class _Saved:
    """One tensor that a node of the graph has saved. The node's hook keeps this alive."""

    def __init__(self, node: Any, tensor: Any) -> None:
        self.node_name, self.storage = node.name(), weakref.ref(storage_of(tensor))
        self.dtype, self.layout = tensor.dtype, (tensor.storage_offset(), tensor.shape, tensor.stride())
        self.change: tuple[Any, str, Any] | None = None  # the kernel, its argument, and the bytes before

    def copy_of_bytes(self) -> Any:
        tensor = torch.empty(0, dtype=self.dtype).set_(self.storage(), *self.layout)
        return tensor.clone(memory_format=torch.contiguous_format).view(-1, 1).view(torch.uint8)

    def compare(self, gradients: Any) -> None:
        """Only now, as the change might have been undone, or the node never have run."""
        if not self.change or self.storage() is None:
            return
        kernel, argument, before = self.change
        with _tensors.without_redirection():
            count = int((self.copy_of_bytes() != before).any(1).sum())
        lines = [
            f"this store changes a tensor that {self.node_name} has saved, and later reads",
            f"{count} of its {len(before)} elements differ; "
            "a kernel's store does not bump a tensor's version, so autograd raises nothing",
            "help: store into a copy",
        ]
        if count:
            kernel.add_finding(_session.SAVED_TENSOR, "\n".join(lines), argument)


_by_storage: weakref.WeakKeyDictionary[Any, weakref.WeakSet[_Saved]] = weakref.WeakKeyDictionary()
# The nodes of `autograd.Function`s, which save only once their `forward` has returned.
_unfinished: weakref.WeakSet[Any] = weakref.WeakSet()


@functools.cache
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith(_RAW)]


def _tensors_saved_by(node: Any) -> Iterator[Any]:
    """A hook, as of checkpointing, would have kept something else."""
    kind: type = type(node)
    for name in _saved_names(kind):
        with contextlib.suppress(RuntimeError):  # they have been freed, or PyTorch itself has changed one
            raw = getattr(node, name)
            if all(getattr(each, "unpack_hook", None) is None for each in _as_tuple(raw)):
                yield from _as_tuple(getattr(node, name.replace(_RAW, "_saved_")))


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _note_tensors(node: Any, tensors: Iterator[Any] | tuple[Any, ...]) -> None:
    for tensor in tensors:
        if type(tensor) in PLAIN and tensor.is_cpu and tensor.layout == torch.strided and tensor.numel():
            saved = _Saved(node, tensor)
            _by_storage.setdefault(storage_of(tensor), weakref.WeakSet()).add(saved)
            node.register_prehook(saved.compare)


def note_result(result: Any) -> None:
    """One call may have added several nodes. It is entered without redirection."""
    nodes = [each.grad_fn for each in _as_tuple(result) if type(each) in PLAIN]
    while nodes:
        node = nodes.pop()
        if (
            node is None
            or isinstance(node, torch.autograd.function.FunctionCtx)
            or "tilesim" in node.metadata
        ):
            continue
        node.metadata["tilesim"] = True
        _note_tensors(node, _tensors_saved_by(node))
        nodes += [earlier for earlier, _ in node.next_functions]


def _note_finished_functions() -> None:
    for node in list(_unfinished):
        try:
            raw = node._raw_saved_tensors
            if raw and all(getattr(each, "unpack_hook", None) is None for each in raw):
                _note_tensors(node, node.saved_tensors)
        except RuntimeError:  # as above
            raw = True
        if raw:
            _unfinished.discard(node)


@contextlib.contextmanager
def around(kernel: Any, tensors: list[tuple[str, Any]]) -> Iterator[None]:
    _note_finished_functions()
    watched = {
        saved: (name, saved.copy_of_bytes())
        for name, tensor in tensors
        for saved in _by_storage.get(storage_of(tensor), ())
        if not saved.change
    }
    yield
    for saved, (name, before) in watched.items():
        if not torch.equal(saved.copy_of_bytes(), before):
            saved.change = kernel, name, before


def install() -> None:
    @functools.wraps(torch.autograd.function.FunctionCtx.save_for_backward)
    def note_saving(context: Any, *tensors: Any) -> None:
        save(context, *tensors)
        if _session.current.follows_launches and hasattr(context, "register_prehook"):
            _unfinished.add(context)

    save = _patches.patch(torch.autograd.function.FunctionCtx, "save_for_backward", note_saving)
