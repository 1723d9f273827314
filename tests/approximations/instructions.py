"""Runs the forms of PTX in forms.txt on awkward operands. On a GPU, this records their results:

tilesim record -o tests/approximations/forms.safetensors tests/approximations/instructions.py
"""

import linecache
from pathlib import Path

import numpy as np
import torch
import triton
import triton.language as tl

LANES = 128
# Each form has `$1` to `$3` in all these shapes. It leaves its result in `$0`, or in `h`, `d` or `p`.
FRAME = (
    "{{ .reg .b16 h, h1, h2, h3; .reg .b64 d, d1, d2, d3; .reg .b32 t, u; .reg .pred p, q; "
    "mov.b32 {{h, h1}}, $1; mov.b32 {{h, h2}}, $2; mov.b32 {{h, h3}}, $3; "
    "mov.b64 d1, {{$2, $1}}; mov.b64 d2, {{$3, $2}}; mov.b64 d3, {{$1, $3}}; {} {} }}"
)
RESULTS = {
    "h": "cvt.u32.u16 $0, h;",
    "d": "mov.b64 {t, u}, d; xor.b32 $0, t, u;",
    "p": "selp.b32 $0, 1, 0, p;",
}
FORMS = Path(__file__).with_name("forms.txt").read_text().splitlines()


def whole(form):
    result = form.split(";")[-2].split()[1].rstrip(",")
    return FRAME.format(form, RESULTS.get(result, ""))


def operands():
    rng = np.random.default_rng(0)
    corners = [
        0,
        -0.0,
        1,
        -1,
        0.5,
        2.5,
        -3.5,
        np.inf,
        -np.inf,
        np.nan,
        1e-40,
        -1e-40,
        3e38,
        65520,
        448,
        2e9,
        3e9,
    ]
    floats = np.array([*corners, *rng.standard_normal(40) * 4], np.float32).view(np.int32)
    pool = np.concatenate([floats, [1, 2, 7, 16, 31, 32, 33, 64, -1, -2], rng.integers(-(2**31), 2**31, 30)])
    return torch.from_numpy(rng.choice(pool, (3, LANES)).astype(np.int32)).cuda()


def build():
    lines = ["def forms(source, out):", f"i = tl.arange(0, {LANES})"]
    lines.append("operands = [" + ", ".join(f"tl.load(source + {row * LANES} + i)" for row in range(3)) + "]")
    for row, form in enumerate(FORMS):
        call = f'tl.inline_asm_elementwise("{whole(form)}", "=r,r,r,r", operands, tl.int32, False, 1)'
        lines.append(f"tl.store(out + {row * LANES} + i, {call})")
    source, scope = "\n    ".join(lines) + "\n", {"tl": tl, "__name__": "forms"}
    linecache.cache["forms.py"] = (len(source), None, source.splitlines(keepends=True), "forms.py")
    exec(compile(source, "forms.py", "exec"), scope)
    return triton.jit(scope["forms"])


if __name__ == "__main__":
    build()[(1,)](operands(), torch.zeros(len(FORMS), LANES, dtype=torch.int32, device="cuda"))
