"""Runs cases through Triton's own compiler on the GPU, and saves them again with its results.

python -m tests.generator write 0:1000 generated/
python tests/recorder/replay.py generated/ replayed/
tilesim diff --gpu replayed/
"""

import json
import multiprocessing
import multiprocessing.connection
import os
import sys
from pathlib import Path

import torch
import triton
from safetensors import safe_open
from safetensors.torch import save_file
from tilesim._triton.on_gpu import compile_text


def argument(description, buffers):
    if "buffer" in description:
        return buffers[description["buffer"]].data_ptr() + description["offset"]
    value = description["value"]
    return float(value) if description["type"][0] in "fb" else int({"True": 1, "False": 0}.get(value, value))


def replay(source, target):
    with safe_open(source, "pt") as file:
        metadata = file.metadata()
        tensors = {key: file.get_tensor(key) for key in file.keys() if key.startswith("before/")}  # noqa: SIM118
    launch = json.loads(metadata["launch"])
    buffers = {key.removeprefix("before/"): tensor.cuda() for key, tensor in tensors.items()}
    gpu = triton.runtime.driver.active.get_current_target()
    options = triton.compiler.make_backend(gpu).parse_options({"num_warps": launch["num_warps"]})
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    compile_text(metadata["ir"], gpu, options)[tuple(launch["grid"])](
        *(argument(each, buffers) for each in launch["args"])
    )
    for name, buffer in buffers.items():
        if not torch.equal(buffer.cpu().view(torch.uint8), tensors[f"before/{name}"].view(torch.uint8)):
            tensors[f"after/{name}"] = buffer.cpu()
    launch |= {"observed_on": torch.cuda.get_device_name(), "triton": triton.__version__}
    save_file(tensors, target, metadata | {"launch": json.dumps(launch)})


def work(paths, next_place, folder):
    while True:
        with next_place.get_lock():
            place, next_place.value = next_place.value, next_place.value + 1
        if place >= len(paths):
            return
        replay(paths[place], folder / paths[place].name)


def main(source, target):
    """Triton's compiler may abort, so a process that dies is replaced and its case is left out."""
    paths, next_place, workers = sorted(source.glob("*.safetensors")), multiprocessing.Value("i", 0), []
    target.mkdir(parents=True, exist_ok=True)
    while workers or next_place.value < len(paths):
        while next_place.value < len(paths) and len(workers) < len(os.sched_getaffinity(0)):
            workers.append(multiprocessing.Process(target=work, args=(paths, next_place, target)))
            workers[-1].start()
        multiprocessing.connection.wait([worker.sentinel for worker in workers])
        workers = [worker for worker in workers if worker.is_alive()]
    print("Triton could not run:", [path.stem for path in paths if not (target / path.name).exists()])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
