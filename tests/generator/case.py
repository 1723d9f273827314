"""A listing, with random contents for its buffers, as a case file."""

import json
from pathlib import Path

import numpy as np

from .program import BITS, FP8, INTEGERS

NAMES = {  # in a launch, and in safetensors
    **{element: (element, element.upper()) for element in INTEGERS},
    "f16": ("fp16", "F16"),
    "bf16": ("bf16", "BF16"),
    "f32": ("fp32", "F32"),
    "f64": ("fp64", "F64"),
    "f8E4M3FN": ("fp8e4nv", "F8_E4M3"),
    "f8E5M2": ("fp8e5", "F8_E5M2"),
}
SPECIAL_FLOATS = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 65504.0]


def random_contents(random, element, count):
    size = BITS[element] // 8
    if element in FP8:  # of magnitudes near 1
        return (random.randint(0x28, 0x48, count) | random.randint(0, 2, count) << 7).astype("u1")
    if element in INTEGERS:
        is_small = random.rand() < 0.6
        bits = np.frombuffer(random.bytes(count * size), f"<i{size}")
        return bits % 19 - 9 if is_small else bits
    values = random.randn(count) * random.choice([1, 1, 1, 0.01, 30])
    if random.rand() < 0.15:  # so that there are ties
        values = np.round(values)
    if random.rand() < 0.08:
        values = np.where(random.rand(count) < 0.05, random.choice(SPECIAL_FLOATS, count), values)
    return (
        (values.astype("<f4").view("<u4") >> 16).astype("<u2")
        if element == "bf16"
        else values.astype(f"<f{size}")
    )


def contents(seed, argument):
    random = np.random.RandomState([seed, *argument.storage.encode()])  # its stream never changes
    if argument.contents == "small":
        return random.randint(-9, 10, argument.count).astype(f"<i{BITS[argument.element] // 8}").tobytes()
    data = random_contents(random, argument.element, argument.count).tobytes()
    return bytes(len(data)) if argument.contents == "zeros" else data


def description(argument):
    name = argument.value.name[1:]
    if not argument.element:
        return {"name": name, "type": NAMES[argument.value.type.element][0], "value": str(argument.number)}
    view = {"offset": 0, "shape": [argument.count], "strides": [1]}
    return {"name": name, "type": "*" + NAMES[argument.element][0], "buffer": argument.storage, **view}


def case_bytes(listing):
    kernel = listing.program
    launch = {"kernel": kernel.name, "grid": kernel.grid, "num_warps": kernel.warps, "target": kernel.target}
    launch["args"] = [description(argument) for argument in listing.arguments]
    metadata = {"format": "tilesim-case/1", "ir": listing.text(kernel.name), "launch": json.dumps(launch)}
    if kernel.is_for_compiler:
        metadata["compiler_options"] = json.dumps({"num_stages": kernel.stages, "enable_fp_fusion": True})
    header, data = {"__metadata__": metadata}, b""
    buffers = {argument.storage: argument for argument in listing.arguments if argument.element}
    for buffer in sorted(buffers.values(), key=lambda x: -BITS[x.element]):
        start, data = len(data), data + contents(kernel.seed, buffer)
        entry = {
            "dtype": NAMES[buffer.element][1],
            "shape": [buffer.count],
            "data_offsets": [start, len(data)],
        }
        header[f"before/{buffer.storage}"] = entry
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


def write_case(listing, folder):
    path = Path(folder) / f"{listing.program.name}.safetensors"
    path.write_bytes(case_bytes(listing))
    return path
