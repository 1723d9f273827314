"""`torch.compile`: Dynamo and autograd trace the CPU tensors that are really there, and Inductor is told that
they are on the GPU, so it writes Triton kernels. What does not make one graph runs uncompiled."""

import contextvars
import functools
from typing import Any

import torch

from tilesim import _session
from tilesim._torch import devices
from tilesim._torch.devices import CUDA, Function

_INDUCTOR_SETTINGS = {
    # These would compute on the GPU while compiling.
    "pattern_matcher": False,
    "shape_padding": False,
    "max_autotune": False,
    "max_autotune_gemm": False,
    "layout_optimization": False,
    "fallback_random": True,
    "fx_graph_cache": False,  # runs on a GPU read the same cache
}
_is_ours = contextvars.ContextVar("whether Dynamo is tracing for this module", default=False)


def _notify(name: str, error: Exception | str) -> None:
    cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
    _session.current.notify_once(f"torch.compile runs `{name}` uncompiled: {cause}")


def _move_to_gpu(graph: Any, inputs: list[Any]) -> tuple[Any, list[Any]]:
    from torch._subclasses import FakeTensor, FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    moved = torch.fx.Graph()
    moved.output(moved.graph_copy(graph.graph, {}))
    for node in moved.nodes:
        node.meta.pop("val", None)
        node.args, node.kwargs = torch.fx.node.map_aggregate(
            (node.args, node.kwargs), lambda value: CUDA if isinstance(value, torch.device) else value
        )
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    blanks = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta") for x in inputs]
    return torch.fx.GraphModule(graph, moved), [FakeTensor(mode, blank, CUDA) for blank in blanks]


def _generate_kernels(graph: Any, inputs: list[Any]) -> Any:
    from torch._inductor import compile_fx, config
    from torch._inductor.virtualized import V

    with torch.utils._python_dispatch._disable_current_modes(), torch._guards.tracing(None), torch.no_grad():
        graph, inputs = _move_to_gpu(graph, inputs)
        output = graph.graph.output_node()
        output.meta["user_visible_output_idxs"] = [i for i, x in enumerate(output.args[0]) if x is not None]
        with (
            config.patch(_INDUCTOR_SETTINGS),
            V.set_fake_mode(inputs[0].fake_mode),
            torch._C.DisableTorchFunction(),
        ):
            compile_fx.fake_tensor_prop(graph, inputs)
            compile_fx.record_original_output_strides(graph)
            return compile_fx.compile_fx_inner(graph, inputs, cudagraphs=compile_fx.BoxedBool(False))


def _compile_part(name: str, graph: Any, inputs: list[Any]) -> Function:
    """For the forward or the backward graph. The result takes its arguments as one list."""
    try:
        call = _generate_kernels(graph, inputs)
    except Exception as error:
        _notify(name, error)
        call = torch.fx.Interpreter(graph).boxed_run

    def call_redirected(arguments: list[Any]) -> Any:
        with devices.redirected():
            return [devices.mark(result) for result in call(arguments)]

    call_redirected._boxed_call = True  # type: ignore[attr-defined]
    return call_redirected


def _backend(name: str, graph: Any, inputs: list[Any]) -> Any:
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.partitioners import min_cut_rematerialization_partition
    from torch._inductor import config
    from torch._inductor.decomposition import select_decomp_table

    if not inputs or not all(map(devices.is_marked, inputs)):
        raise NotImplementedError("not all of its inputs are on `cuda`")
    for node in graph.graph.nodes:  # the script's own kernels, above all, should run as they are written
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            raise NotImplementedError(f"it calls `{node.target.name()}`")
    with config.patch(_INDUCTOR_SETTINGS):
        return aot_autograd(
            fw_compiler=functools.partial(_compile_part, name),
            decompositions=select_decomp_table(),
            partition_fn=min_cut_rematerialization_partition,
        )(graph, inputs)


def _or_uncompiled(name: str, compiled: Function, plain: Function) -> Function:
    """With one graph, nothing has run yet when compiling fails."""
    from torch._dynamo.exc import FailOnRecompileLimitHit, TorchDynamoException

    @functools.wraps(plain)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal compiled
        if compiled is plain or torch.compiler.is_compiling():
            return plain(*args, **kwargs)
        if torch.is_autocast_enabled():
            _notify(name, "autocast is on")
            return plain(*args, **kwargs)
        token = _is_ours.set(True)
        try:
            return compiled(*args, **kwargs)
        except (TorchDynamoException, FailOnRecompileLimitHit) as error:
            _notify(name, error)
            compiled = plain
        finally:
            _is_ours.reset(token)
        return plain(*args, **kwargs)

    return call


@functools.cache
def _trace_tensors_as_cuda() -> None:
    from torch._dynamo.variables import ConstantVariable, TensorVariable

    def answering(answer: Any, truth: Function) -> Function:
        return lambda *args: ConstantVariable.create(answer) if _is_ours.get() else truth(*args)

    TensorVariable.method_attr_is_cuda = answering(True, TensorVariable.method_attr_is_cuda)
    TensorVariable.method_attr_device = answering(CUDA, TensorVariable.method_attr_device)


def install() -> None:
    compile_with_dynamo = torch.compile

    @functools.wraps(compile_with_dynamo)
    def compile_for_tilesim(model: Any = None, *, disable: bool = False, **options: Any) -> Any:
        if options.get("backend") not in (None, "inductor") and devices.is_called_by_torch(1):
            return compile_with_dynamo(model, disable=disable, **options)  # it needs Dynamo, not kernels
        if model is None:
            return functools.partial(compile_for_tilesim, disable=disable, **options)
        if disable:
            return model
        _trace_tensors_as_cuda()
        name = getattr(model, "__name__", type(model).__name__)
        compiled = compile_with_dynamo(
            model, backend=functools.partial(_backend, name), fullgraph=True, dynamic=False
        )
        if not isinstance(compiled, torch.nn.Module):
            return _or_uncompiled(name, compiled, model)
        if compiled is not model:
            compiled.forward = _or_uncompiled(name, compiled.forward, model.__call__)
        return compiled

    torch.compile = compile_for_tilesim
