"""Runs each approximate instruction on a GPU, on every input.

python tests/approximations/sweep.py FOLDER

It writes sums.tsv, with a checksum for each sign and exponent, and the results that fit.py needs.
"""

import lzma
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import triton
import triton.language as tl

BINADE = 1 << 23
SAMPLE_STEP = 8191
# The binades that are saved whole, by their sign and exponent.
FLOAT32 = {
    "ex2.approx.ftz.f32": [126, 127, 383],
    "rcp.approx.ftz.f32": [127],
    "rsqrt.approx.ftz.f32": [127, 128],
    "sqrt.approx.ftz.f32": [127, 128],
    "lg2.approx.ftz.f32": [126, 127, 128],
    "sin.approx.ftz.f32": [125, 126, 127, 128],
    "cos.approx.ftz.f32": [127],
    "tanh.approx.f32": [120, 121, 122, 123, 124, 125, 126, 127, 128, 129],
} | {f"{name}.approx.f32": [] for name in ("ex2", "rcp", "rsqrt", "sqrt", "lg2", "sin", "cos")}
HALF = ["ex2.approx.f16", "ex2.approx.ftz.bf16", "tanh.approx.f16", "tanh.approx.bf16"]
FLOAT64 = ["rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64"]  # these read and write only the high word


@triton.jit
def apply(bits, count, PTX: tl.constexpr):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    operand = tl.load(bits + index, mask=index < count)
    result = tl.inline_asm_elementwise(PTX, "=r,r", [operand], tl.int32, True, 1)
    tl.store(bits + index, result, mask=index < count)


def results(instruction, inputs):
    if instruction in HALF:
        ptx = f"{{ .reg .b16 h; cvt.u16.u32 h, $1; {instruction} h, h; cvt.u32.u16 $0, h; }}"
    elif instruction in FLOAT64:
        ptx = "{ .reg .b64 d; .reg .b32 low; mov.b64 d, {$1, $1}; "
        ptx += f"{instruction} d, d; mov.b64 {{low, $0}}, d; }}"
    else:
        ptx = f"{instruction} $0, $1;"
    bits = inputs.to(torch.int32)
    apply[(triton.cdiv(len(bits), 1024),)](bits, len(bits), ptx)
    return bits


def span(first, count, step=1):
    return first + step * torch.arange(count, device="cuda")


def checksum(bits):
    """The sum of each result times the odd number of its place, modulo 2^32."""
    return int((bits.long() * span(1, len(bits), 2)).sum()) % (1 << 32)


def pack(bits):
    steps = np.diff(bits, prepend=np.int32(0))
    return lzma.compress(steps.view(np.uint8).reshape(-1, 4).T.tobytes(), preset=2)


def unpack(packed):
    steps = np.frombuffer(lzma.decompress(packed), np.uint8).reshape(4, -1).T.copy().view(np.int32)
    return np.cumsum(steps.ravel(), dtype=np.int32).view(np.uint32)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    saved, rows = {}, []
    for instruction in [*FLOAT32, *FLOAT64]:
        sums = [checksum(results(instruction, span(top * BINADE, BINADE))) for top in range(512)]
        rows.append([instruction, *sums])
        if FLOAT32.get(instruction, True):
            saved[instruction, "sample"] = results(
                instruction, span(0, (1 << 32) // SAMPLE_STEP, SAMPLE_STEP)
            )
        for top in FLOAT32.get(instruction, [127, 128]):
            saved[instruction, top] = results(instruction, span(top * BINADE, BINADE))
    for instruction in HALF:
        saved[instruction, "all"] = results(instruction, span(0, 1 << 16))
        rows.append([instruction, checksum(saved[instruction, "all"])])
    lines = ["\t".join([name, *(f"{each:08x}" for each in sums)]) + "\n" for name, *sums in rows]
    (folder / "sums.tsv").write_text("".join(lines))
    with ThreadPoolExecutor() as pool:
        packed = list(pool.map(pack, [bits.cpu().numpy() for bits in saved.values()]))
    for number, ((instruction, part), data) in enumerate(zip(saved, packed, strict=True)):
        with zipfile.ZipFile(folder / f"results{number % 6}.zip", "a") as archive:
            archive.writestr(f"{instruction}/{part}", data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
