"""Tracing. The fake of a tensor on `cuda` is on `cuda`, so Dynamo, Inductor and `make_fx` work as on a GPU.

Only PyTorch's C++ is told otherwise, as autograd's engine would ask CUDA for streams.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch._subclasses import fake_tensor, meta_utils
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor

from tilesim._patches import patch
from tilesim._torch import marks, modes
from tilesim._torch.marks import CUDA, STAND_IN

_ASK_DEVICE = torch.ops.prim.device.default


def _for_python(value: Any) -> Any:
    return CUDA if isinstance(value, torch.device) and value == STAND_IN else value


def _for_cpp(device: Any) -> Any:
    return STAND_IN if device.type == "cuda" else device


def _describe_as_cuda() -> None:
    def describe_tensor(describer: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        found = describe(describer, tensor, *args, **kwargs)
        is_on_cuda = found.device == STAND_IN or marks.is_marked(tensor)
        return dataclasses.replace(found, device=CUDA) if is_on_cuda else found

    describe = patch(meta_utils.MetaTensorDescriber, "describe_tensor", describe_tensor)


def _translate_devices() -> None:
    def dispatch_on_mode(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is _ASK_DEVICE:
            return _for_cpp(on_mode(mode, op, types, args))
        options = {name: _for_python(value) for name, value in (kwargs or {}).items()}
        return on_mode(mode, op, types, tuple(map(_for_python, args)), options)

    def dispatch_on_tensor(kind: type, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = on_tensor.__func__(kind, op, types, args, kwargs or {})
        return _for_cpp(result) if op is _ASK_DEVICE else result

    on_mode = patch(FakeTensorMode, "dispatch", dispatch_on_mode)
    on_tensor = patch(FakeTensor, "__torch_dispatch__", classmethod(dispatch_on_tensor))


def _functional_device(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return _for_python(torch._C.TensorBase.device.__get__(tensor))


def _answer_in_python() -> None:
    patch(FunctionalTensor, "device", property(_functional_device))
    for kind in (FakeTensor, FunctionalTensor):
        patch(kind, "is_cuda", property(lambda tensor: tensor.device.type == "cuda"))
        patch(kind, "is_cpu", property(lambda tensor: tensor.device.type == "cpu"))
        patch(kind, "get_device", lambda tensor: -1 if tensor.device.index is None else tensor.device.index)


def install() -> None:
    _describe_as_cuda()
    _translate_devices()
    _answer_in_python()
    patch(fake_tensor, "init_gpu_context", lambda device: None)
    patch(FakeTensorMode, "avoid_device_init", property(lambda mode: True))
    patch(torch._C, "_ensureCUDADeviceGuardSet", lambda: None)


def adapt_opcheck() -> None:
    """Its mode compares the device of each result with that of a fake."""
    from torch._subclasses.fake_utils import CrossRefFakeMode

    modes.run_as_script(CrossRefFakeMode, "__torch_dispatch__")


def adapt_graphs() -> None:
    from torch.fx.experimental import proxy_tensor

    def create_arg(tracer: Any, value: Any) -> Any:
        return create(tracer, _for_python(value))

    @contextlib.contextmanager
    def computing_constants() -> Iterator[Any]:
        with unset_fake() as mode, modes.as_script():
            yield mode

    create = patch(proxy_tensor.PythonKeyTracer, "create_arg", create_arg)
    unset_fake = patch(proxy_tensor, "unset_fake_temporarily", computing_constants)
