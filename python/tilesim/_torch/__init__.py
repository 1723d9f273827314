"""Gives PyTorch a `cuda` device that lives in host memory. A part that cannot attach costs only itself."""

from collections.abc import Callable

from tilesim._imports import when_imported
from tilesim._patches import part


def _attach(name: str, *steps: Callable[[], None], after: str = "torch") -> None:
    @part(name)
    def attach() -> None:
        for step in steps:
            step()

    when_imported(after, attach)


@part("PyTorch's `cuda` device")
def install() -> None:
    from tilesim._comparisons import hooks
    from tilesim._torch import (
        attention,
        autocast,
        compiling,
        cuda,
        devices,
        fakes,
        features,
        generators,
        inductor,
        kernels,
        nvml,
        operators,
        refusals,
        saved,
        streams,
    )

    cuda.install()
    devices.install()
    _attach("NVML", nvml.install)
    _attach("autograd on `cuda`", features.adapt_autograd)
    _attach("following what autograd saves", saved.install)
    _attach("autocast", autocast.install)
    _attach("CUDA's own operators", kernels.install, attention.install)
    _attach("random numbers on `cuda`", generators.install)
    _attach("`torch.library`", operators.install)
    _attach("tensor subclasses on `cuda`", features.adapt_wrapper_subclasses)
    _attach("saving tensors on `cuda`", features.adapt_saving)
    _attach("`torch.testing`", refusals.adapt_comparisons, after="torch.testing._comparison")
    _attach("explaining comparisons", hooks.watch_torch, after="torch.testing")
    _attach("`torch.Stream` and `torch.Event`", streams.install)
    _attach("TorchScript", features.adapt_torchscript)
    _attach("process groups", features.adapt_process_groups)
    _attach("DLPack", features.adapt_dlpack)
    _attach("fake tensors", fakes.install)
    _attach("`opcheck`", fakes.adapt_opcheck, after="torch._subclasses.fake_utils")
    _attach("`make_fx`", fakes.adapt_graphs, after="torch.fx.experimental.proxy_tensor")
    _attach("Dynamo's guards", compiling.guard_devices, after="torch._dynamo.guards")
    _attach("`torch.compile`", compiling.keep_redirecting, compiling.skip_own_frames, after="torch._dynamo")
    _attach("Inductor's modules", inductor.adapt_generated_modules)
    _attach("Inductor's settings", inductor.configure, after="torch._inductor.config")
    _attach(
        "Inductor's kernels",
        inductor.take_first_config_that_fits,
        after="torch._inductor.runtime.triton_heuristics",
    )
    _attach("explaining compiled graphs", inductor.record_library_calls, after="torch._inductor.output_code")
    _attach("Inductor's templates", inductor.take_first_template, after="torch._inductor.select_algorithm")
    _attach("Inductor's CUDA graphs", inductor.drop_cuda_graphs, after="torch._inductor.compile_fx")
