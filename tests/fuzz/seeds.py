"""Writes the inputs that each fuzzer starts from into a folder: python -m tests.fuzz.seeds FOLDER"""

import io
import itertools
import json
import re
import sys
from pathlib import Path

import numpy as np

from ..generator.case import case_bytes
from ..generator.kernel import Kernel
from ..generator.program import Listing

TESTS = Path(__file__).resolve().parents[1]
LARGEST = 20000  # as run.sh passes to -max_len


def split_case(contents):
    end = 8 + int.from_bytes(contents[:8], "little")
    return json.loads(contents[8:end]), contents[end:]


def small_listings(count):
    listings = (Listing(Kernel(seed)) for seed in itertools.count())
    return itertools.islice((listing for listing in listings if len(listing.lines) < 130), count)


def kernels():
    yield from (path.read_bytes() for path in sorted((TESTS / "fuzz" / "kernels").iterdir()))
    for path in sorted((TESTS / "cases").glob("*.safetensors")):
        if "--" not in path.name:
            text = split_case(path.read_bytes())[0]["__metadata__"]["optimized_ir"]
            yield re.sub(r" loc\(#\w+\)|^#loc.*\n", "", text, flags=re.MULTILINE).encode()
    yield from (listing.text(listing.program.name).encode() for listing in small_listings(150))


def with_every_key(contents):
    """Adds what generated cases lack: results, sources, constants, a table of pointers and fresh memory."""
    header, data = split_case(contents)
    metadata, (key, entry) = header["__metadata__"], list(header.items())[-1]
    launch, name = json.loads(metadata["launch"]), key.removeprefix("before/")
    start, end = entry["data_offsets"]
    header[f"after/{name}"] = entry | {"data_offsets": [len(data), len(data) + end - start]}
    header["before/table"] = {
        "dtype": "I64",
        "shape": [1],
        "data_offsets": [len(data) + end - start, len(data) + end - start + 8],
    }
    launch |= {
        "observed_on": "NVIDIA H100",
        "triton": "3.6.0",
        "constants": {"BLOCK": "16"},
        "uninitialized": [name],
    }
    launch["pointers"] = [{"buffer": "table", "offset": 0, "target": {"buffer": name, "offset": 0}}]
    metadata["launch"], metadata["sources"] = (
        json.dumps(launch),
        json.dumps({"k.py": "def k():\n    x = 1\n"}),
    )
    metadata["ir"] = re.sub(r"(tt\.(load|store) .*)", r'\1 loc("x"("k.py":2:4))', metadata["ir"])
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data + data[start:end] + bytes(8)


def cases():
    for number, listing in enumerate(small_listings(100)):
        yield with_every_key(case_bytes(listing)) if number % 2 else case_bytes(listing)


def arrays():
    for number, dtype in enumerate(["<f4", ">f8", "<f2", "|b1", "|u1", ">i2", "<u4", "<i8"]):
        for shape in [(), (0, 3), (2, 3, 4)]:
            array, out = (
                np.arange(np.prod(shape)).reshape(shape).astype(dtype, order="CF"[number % 2]),
                io.BytesIO(),
            )
            np.lib.format.write_array(out, array, (number % 3 + 1, 0))
            yield out.getvalue()


MODULE = """.extern .shared .b8 smem[];
.global .b8 text[9] = {{37, 53, 100, 37, 115, 37, 102}};
.extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
.func (.param .b32 r) twice(.param .b64 x) {{ .reg .b32 y; ld.param.b32 y, [x]; st.param.b32 [r], y; ret; }}
.entry k(.param .u64 out) .reqntid 128 {} {{
.reg .b32 t, u, r<4>; .reg .b16 h, h<4>; .reg .b64 own, d, d<4>; .reg .pred p, q;
.loc 1 2 3 // a.py:2:3 @[ b.py:4:5 ]
mov.u32 t, %tid.x; ld.param.u64 own, [out]; mad.wide.u32 own, t, 16, own;
ld.global.v4.b32 {{r0, r1, r2, r3}}, [own];
{}
st.global.b32 [own], r0; }}
.file 1 "a.py"
"""


def modules():
    """Each line of these files has a few instructions."""
    here = Path(__file__).parent
    for name in [here / "ptx_bodies.txt", here.parent / "approximations" / "forms.txt"]:
        for body in name.read_text().splitlines():
            tuning = ".reqnctapercluster 2" if "cluster" in body else ""
            yield MODULE.format(tuning, body.replace("$", "r").replace("; ", ";\n")).encode()


def write_all(folder, inputs):
    folder.mkdir(parents=True, exist_ok=True)
    for number, contents in enumerate(inputs):
        if len(contents) <= LARGEST:
            (folder / str(number)).write_bytes(contents)


if __name__ == "__main__":
    texts = list(kernels())
    for target, inputs in {
        "run": texts,
        "check": texts,
        "case": cases(),
        "npy": arrays(),
        "ptx": modules(),
    }.items():
        write_all(Path(sys.argv[1]) / target, inputs)
