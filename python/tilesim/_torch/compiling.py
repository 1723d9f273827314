"""What Dynamo needs to know. `torch.compile` itself is PyTorch's."""

import functools
from typing import Any

from tilesim._patches import patch
from tilesim._torch import marks, modes


def guard_devices() -> None:
    """Code that was compiled for a tensor on `cuda` must not be given one on the CPU, nor the reverse."""
    from torch._dynamo.guards import GuardBuilder

    @functools.wraps(GuardBuilder.TENSOR_MATCH)
    def match_tensor(builder: Any, guard: Any, value: Any = None) -> None:
        match(builder, guard, value)
        manager = builder.get_guard_manager(guard)
        is_on_cuda = marks.is_marked(builder.get(guard))
        check = (
            lambda tensor: marks.is_marked(tensor) == is_on_cuda,
            [f"{guard.name}.is_cuda == {is_on_cuda}"],
        )
        try:
            manager.add_lambda_guard(*check, guard.user_stack)
        except TypeError:  # PyTorch 2.10 takes no stack
            manager.add_lambda_guard(*check)

    match = patch(GuardBuilder, "TENSOR_MATCH", match_tensor)


def keep_redirecting() -> None:
    """Dynamo takes the function modes off while it traces and compiles, and while its graphs run."""
    from torch._dynamo.output_graph import OutputGraph
    from torch._dynamo.symbolic_convert import InstructionTranslator

    def call_backend(*args: Any, **kwargs: Any) -> Any:
        return modes.as_script()(call(*args, **kwargs))

    modes.run_as_script(InstructionTranslator, "run")
    call = patch(OutputGraph, "call_user_compiler", call_backend)


def skip_own_frames() -> None:
    """After a graph break, Dynamo would compile each frame that it meets, ours too."""
    from torch._C._dynamo import eval_frame

    skip = eval_frame._FrameAction.SKIP
    for function in (
        modes.Redirection.__torch_function__,
        modes.Operators.__torch_dispatch__,
        modes.Recorder.__torch_dispatch__,
    ):
        eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
