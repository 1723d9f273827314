"""Times tilesim's GPU code beside Triton's, on the same GPU and at sizes that fill an H100.

    python bench/gpu.py [NAME ...]

Both run the workloads' kernels with the same grid and warps, just after their inputs were copied to the GPU.
A time is the least of three launches, from CUDA's own record of when the kernel started and ended.
The gap is the largest difference between the two results, over the largest result.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from safetensors.torch import load_file, save_file
from tilesim import _core
from torch.profiler import ProfilerActivity, profile
from workloads import attention, irregular, matmul, streaming

LAUNCHES = 3


class Launch(NamedTuple):
    name: str
    kernel: Any
    grid: tuple[int, ...]
    arguments: list[Any]
    constants: dict[str, Any]


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def streaming_launches() -> Iterator[Launch]:
    count, half = 1 << 25, torch.float16
    flat, block = (count // 1024,), {"BLOCK": 1024}
    yield Launch("add", streaming.add_kernel, flat, [normal(count) for _ in range(3)] + [count], block)
    halves = [normal(count, dtype=half) for _ in range(3)]
    yield Launch("geglu", streaming.geglu_kernel, flat, [*halves, count], block)
    yield Launch(
        "dropout", irregular.dropout_kernel, flat, [normal(count), normal(count), count, 0.25, 1234], block
    )
    rows = 1 << 15
    yield Launch(
        "softmax", streaming.softmax_kernel, (rows,), [normal(rows, 1000), normal(rows, 1000), 1000], block
    )
    rows = 1 << 14
    tensors = [normal(rows, 2048), normal(2048), normal(2048), normal(rows, 2048)]
    yield Launch("layer_norm", streaming.layer_norm_kernel, (rows,), [*tensors, 2048, 1e-5], {"BLOCK": 2048})
    tensors = [normal(2048, 32000), torch.randint(32000, (2048,), device="cuda"), normal(2048)]
    yield Launch("cross_entropy", streaming.cross_entropy_kernel, (2048,), [*tensors, 32000], {"BLOCK": 2048})
    x, out = (normal(rows, 16, 128, dtype=torch.bfloat16) for _ in range(2))
    yield Launch(
        "rotary", streaming.rotary_kernel, (rows,), [x, 30 * normal(rows, 64), out], {"HEADS": 16, "HALF": 64}
    )
    tensors = [normal(6000, 6000), normal(6000, 6000)]
    yield Launch("transpose", irregular.transpose_kernel, (188, 188), [*tensors, 6000, 6000], {"TILE": 32})
    yield Launch(
        "sort", irregular.sort_kernel, (rows,), [normal(rows, 256), normal(rows, 256)], {"WIDTH": 256}
    )
    tensors = [
        normal(4 * rows, 256),
        torch.randint(1000, (4 * rows,), device="cuda").int(),
        normal(1000, 256),
    ]
    yield Launch("scatter_add", irregular.scatter_add_kernel, (4 * rows,), tensors, {"WIDTH": 256})


def matrix_launches() -> Iterator[Launch]:
    side, half, single = 4096, torch.float16, torch.float32
    for name, dtype, out, precision in [
        ("matmul_f16_leaky", half, half, None),
        ("matmul_bf16", torch.bfloat16, single, None),
        ("matmul_fp8", torch.float8_e4m3fn, single, None),
        ("matmul_tf32", single, single, "tf32"),
        ("matmul_f32", single, single, "ieee"),
    ]:
        tensors = [normal(side, side, dtype=own) for own in (dtype, dtype, out)]
        constants = {"BM": 128, "BN": 128, "BK": 32, "PRECISION": precision, "LEAKY": out == half}
        yield Launch(name, matmul.matmul_kernel, (32, 32), [*tensors, side, side, side], constants)
    tensors = [normal(side, side, dtype=half) for _ in range(3)]
    yield Launch(
        "matmul_descriptor", matmul.descriptor_kernel, (64, 64), [*tensors, side, side, side], {"TILE": 64}
    )
    tensors = [normal(32, 4096, 64, dtype=half) for _ in range(4)]
    yield Launch(
        "attention", attention.attention_kernel, (64, 32), [*tensors, 4096, 0.125], {"D": 64, "TILE": 64}
    )


def microseconds(run: Callable[[], object], kernel: str) -> float:
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as record:
        for _ in range(LAUNCHES):
            run()
        torch.cuda.synchronize()
    return float(min(event.device_time for event in record.events() if event.name == kernel))


def write_case(path: Path, launch: Launch, compiled: Any, tensors: dict[str, torch.Tensor]) -> None:
    arguments = [
        {"name": name, "type": compiled.src.signature[name]}
        | ({"buffer": name, "offset": 0} if name in tensors else {"value": str(value)})
        for name, value in zip(launch.kernel.arg_names, launch.arguments, strict=False)
    ]
    description = {"kernel": compiled.name, "grid": [*launch.grid, 1, 1][:3], "args": arguments}
    metadata = {"format": "tilesim-case/1", "ir": compiled.asm["source"], "launch": json.dumps(description)}
    save_file({f"before/{name}": tensor.flatten() for name, tensor in tensors.items()}, path, metadata)


def run_ours(*words: str | Path) -> None:
    """In this process, where the profiler sees it, and without its listing of the results."""
    saved = os.dup(1)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        status = _core.run_command(tuple(map(os.fsencode, ["tilesim", "run", "--gpu", *words])))
    os.dup2(saved, 1)
    os.close(saved)
    if status:
        sys.exit(status)


def measure(launch: Launch, folder: Path) -> str:
    names = zip(launch.kernel.arg_names, launch.arguments, strict=False)
    on_gpu = {name: value for name, value in names if isinstance(value, torch.Tensor)}
    before = {name: tensor.cpu() for name, tensor in on_gpu.items()}

    def run_triton() -> Any:
        for name, tensor in on_gpu.items():
            tensor.copy_(before[name])
        return launch.kernel[launch.grid](*launch.arguments, **launch.constants)

    case, results = folder / "case.safetensors", folder / "results.safetensors"
    compiled = run_triton()
    write_case(case, launch, compiled, before)
    theirs = microseconds(run_triton, compiled.name)
    ours = microseconds(lambda: run_ours(case), f"tilesim_{compiled.name}")
    run_ours(case, "-o", results)
    gap = max(
        float(
            (after.cuda().float() - on_gpu[key[6:]].flatten().float()).abs().max()
            / after.cuda().float().abs().max()
        )
        for key, after in load_file(results).items()
        if key.startswith("after/")
    )
    return f"{launch.name:18} {ours:10.1f} {theirs:11.1f} {ours / theirs:6.2f} {gap:12.1e}"


def main() -> None:
    triton.set_allocator(lambda size, align, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}")
    print(f"{'':18} {'ours (us)':>10} {'Triton (us)':>11} {'ratio':>6} {'largest gap':>12}")
    with tempfile.TemporaryDirectory() as folder:
        for launches in (streaming_launches(), matrix_launches()):
            for launch in launches:
                if launch.name in sys.argv[1:] or not sys.argv[1:]:
                    print(measure(launch, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
