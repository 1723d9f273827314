"""Compares tilesim's `cuda` device with a real one, on PyTorch's own samples for its operators.

    python operators.py record ANSWERS.jsonl.xz        on a GPU; needs `expecttest`
    tilesim run operators.py compare ANSWERS.jsonl.xz

Each line holds a call, its arguments, and the GPU's result or refusal, so comparing needs no samples.
"""

import argparse
import collections
import functools
import itertools
import json
import lzma
import multiprocessing
import time
import warnings

import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves

DTYPES = "float32 float16 bfloat16 float64 float8_e4m3fn int64 int32 uint8 bool"
MOST_ELEMENTS = 160
MATCHES = ("agree", "both refuse", "tilesim reports")
TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2}

# What the samples do not reach: mixed devices, and operators that only CUDA has.
EXPRESSIONS = """
x.numpy().shape
x.__array__().shape
x.numpy(force=True).shape
x.tolist()
x + host
host * x
x + host[0, 0]
host + x[0, 0]
host[0, 0].clone().add_(x[0, 0])
x.clone().add_(host)
host.clone().add_(x)
x @ host
F.linear(x, host)
torch.cat([x, host])
torch.cat([x, host[0, :0]])
torch.stack([x[0, 0], host[0, 0]])
torch.where(host > 0, x, x)
torch.equal(x, host)
torch.allclose(x, host)
x.masked_fill(host > 0, 1)
x[order.cpu()]
x[host > 0]
host[order]
host[order[0]]
x.index_select(0, order.cpu())
x.gather(0, order.cpu()[None])
F.embedding(order.cpu(), x)
F.cross_entropy(x, order.cpu())
x.clone().copy_(host)
host.clone().copy_(x)
x.clone().index_put_((order,), host)
x.pin_memory()
x.clone().apply_(abs)
x.to("cuda:1")
torch.ones(1, device="cuda:1")
torch.rand(2, device="cuda", generator=torch.Generator()).shape
torch.rand(2, generator=torch.Generator("cuda")).shape
torch.Generator("cuda").manual_seed(5).get_state()
torch.Generator("cuda").manual_seed(5).set_offset(8).get_state()
torch.Generator("cuda").set_offset(3)
torch.histc(order.int(), 4, 0, 3)
torch.mm(x.half(), x.half(), torch.float32)
torch.bmm(x.bfloat16()[None], x.bfloat16()[None], torch.float32)
torch.addmm(x, x.half(), x.half(), torch.float32)
torch.softmax(x.half(), 1, torch.float32)
torch._softmax(x.half(), 1, True)
torch._log_softmax(x.half(), 1, True)
torch.native_layer_norm(x.half(), (4,), None, None, 1e-5)
torch.native_group_norm(x.half(), None, None, 4, 4, 1, 2, 1e-5)
torch._fused_rms_norm(x.half(), (4,), None, 1e-5)
F.layer_norm(x.half(), (4,), x[0])
torch._int_mm(wide.to(torch.int8), wide.to(torch.int8))
torch._scaled_mm(fp8, fp8.T, one, one, out_dtype=torch.bfloat16)
torch._scaled_mm(fp8, fp8.T, wide[:, :1].contiguous(), wide[:1], out_dtype=torch.bfloat16)
torch._scaled_mm(fp8, fp8.T, one, one, wide[0].half(), out_dtype=torch.half)
torch._grouped_mm(wide.bfloat16(), wide.bfloat16().expand(2, 32, 32).contiguous().mT, order[2:].int() * 8 + 8)
torch.ops.aten._scaled_dot_product_flash_attention(heads, heads, heads, is_causal=True)[:2]
torch.ops.aten._scaled_dot_product_efficient_attention(heads, heads, heads, None, True)[:2]
torch.ops.aten._scaled_dot_product_cudnn_attention(heads, heads, heads, None, True)[:2]
F.scaled_dot_product_attention(heads, heads, heads)
x.to_sparse().to_dense()
x.to_sparse_csr() @ x
x.type()
repr(x[0])
x.untyped_storage().device.type
"""


def expression_scope():
    host = torch.arange(16.0).reshape(4, 4).sin()
    wide = (torch.arange(1024.0).reshape(32, 32).sin() * 4).round().cuda()
    return {
        "torch": torch,
        "F": F,
        "host": host,
        "x": host.cuda(),
        "order": torch.tensor([1, 0, 2, 3], device="cuda"),
        "one": torch.ones((), device="cuda"),
        "wide": wide,
        "fp8": wide.to(torch.float8_e4m3fn),
        "heads": (wide / 8).half().reshape(1, 2, 32, 16),
    }


def encode(value):
    if isinstance(value, torch.Tensor):
        flat = value.detach().cpu().resolve_conj().resolve_neg().contiguous().flatten().clone()
        data = bytes(flat.view(torch.uint8).tolist()).hex() if flat.numel() else ""
        return {
            "dtype": encode(value.dtype),
            "shape": list(value.shape),
            "on": value.device.type,
            "data": data,
        }
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        return {"torch": str(value).removeprefix("torch.")}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [encode(each) for each in value]}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"a `{type(value).__name__}` cannot be recorded")


def decode(value, device="cpu"):
    if not isinstance(value, dict):
        return value
    if "torch" in value:
        return getattr(torch, value["torch"])
    if "data" not in value:
        ((kind, items),) = value.items()
        return (list if kind == "list" else tuple)(decode(each, device) for each in items)
    dtype, data = decode(value["dtype"]), bytearray.fromhex(value["data"])
    flat = torch.frombuffer(data, dtype=torch.uint8).view(dtype) if data else torch.empty(0, dtype=dtype)
    return flat.reshape(value["shape"]).to(device)


def perform(call):
    if "expression" in call:
        return eval(call["expression"], expression_scope())
    path = call["function"].split(".")
    function = functools.reduce(getattr, path, torch if hasattr(torch, path[0]) else torch.Tensor)
    options = {name: decode(value, "cuda") for name, value in call["kwargs"].items()}
    with torch.autocast("cuda", enabled=call["autocast"]):
        return function(*decode(call["args"], "cuda"), **options)


def answer(call):
    generator = torch.cuda.default_generators[0]
    offset = generator.get_offset()
    try:
        result = encode(perform(call))
    except Exception as error:
        return {"refusal": f"{type(error).__name__}: {error}".partition("\n")[0][:160]}
    return {
        "result": result,
        "is_arbitrary": generator.get_offset() != offset or "empty" in call.get("function", ""),
    }


def small_samples(op, dtype):
    """The first and the last. For some types an operator makes none."""
    try:
        samples = list(itertools.islice(op.sample_inputs("cpu", dtype), 20))
    except Exception:
        return []
    sizes = [
        sum(x.numel() for x in tree_leaves((s.input, s.args, s.kwargs)) if torch.is_tensor(x))
        for s in samples
    ]
    small = [
        sample for sample, size in zip(samples, sizes, strict=True) if size <= MOST_ELEMENTS and size != 1
    ]
    return small[:: max(len(small) - 1, 1)]


def calls_of(op):
    for name in DTYPES.split():
        for sample in small_samples(op, getattr(torch, name)):
            options = {**sample.kwargs, "device": "cuda"} if "device" in sample.kwargs else sample.kwargs
            try:
                args = encode((sample.input, *sample.args))
                kwargs = {key: encode(value) for key, value in options.items()}
            except (TypeError, RuntimeError):
                continue
            for autocast in (False, True) if name in ("float32", "float16") else (False,):
                yield {
                    "function": op.name,
                    "type": name,
                    "autocast": autocast,
                    "args": args,
                    "kwargs": kwargs,
                }


def record_one(number):
    from torch.testing._internal.common_methods_invocations import op_db

    torch.cuda.init()
    calls = (
        calls_of(op_db[number])
        if number >= 0
        else [{"expression": e} for e in EXPRESSIONS.strip().splitlines()]
    )
    rows = [call | answer(call) for call in calls]
    torch.cuda.synchronize()  # a fault would have spoiled the answers after it
    return [
        row
        for row in rows
        if "expression" in row or not row.get("refusal", "").startswith(("Type", "Attribute"))
    ]


def record(path, seconds):
    from torch.testing._internal.common_methods_invocations import op_db

    with multiprocessing.get_context("spawn").Pool() as pool, lzma.open(path, "wt", preset=1) as file:
        jobs = [pool.apply_async(record_one, [number]) for number in range(-1, len(op_db))]
        deadline = time.monotonic() + seconds
        for name, job in zip(["the expressions", *(op.name for op in op_db)], jobs, strict=True):
            try:
                file.writelines(
                    json.dumps(row) + "\n" for row in job.get(max(deadline - time.monotonic(), 0))
                )
            except Exception as error:
                print(f"left out {name}: {type(error).__name__}")


def outline(value):
    """All but the elements."""
    if not isinstance(value, dict):
        return type(value).__name__
    if "data" in value:
        return value["dtype"]["torch"], value["shape"], value["on"]
    return value.get("torch") or [outline(each) for each in value.get("list", value.get("tuple"))]


def are_close(ours, theirs, least):
    if not isinstance(ours, torch.Tensor | float) or (
        isinstance(ours, torch.Tensor) and ours.dtype == torch.bool
    ):
        return bool(torch.as_tensor(ours == theirs).all())
    ours, theirs = torch.as_tensor(ours), torch.as_tensor(theirs)
    tolerance = max(TOLERANCES.get(ours.dtype, 1e-3), least)
    wide = torch.complex128 if ours.is_complex() else torch.float64
    return torch.allclose(ours.to(wide), theirs.to(wide), tolerance, tolerance, equal_nan=True)


def judge(row):
    """Returns how tilesim's answer compares with the GPU's, and a detail."""
    from tilesim import _patches, _session

    reports = []
    with _patches.patched(_session.Session, "report", lambda _, kind, text, *a, **k: reports.append(text)):
        ours = answer(row)
    if "refusal" in row and "refusal" in ours:
        return "both refuse", ""
    if "refusal" in row:
        return ("tilesim reports", "") if reports else ("only the GPU refuses", row["refusal"])
    if reports:
        return "only tilesim reports", reports[0]
    if "refusal" in ours:
        return "only tilesim refuses", ours["refusal"]
    if outline(ours["result"]) != outline(row["result"]):
        return "types or shapes differ", f"{outline(ours['result'])}, not {outline(row['result'])}"
    is_narrow = row.get("autocast") or "16" in row.get("type", "16")
    pairs = zip(tree_leaves(decode(ours["result"])), tree_leaves(decode(row["result"])), strict=True)
    if row["is_arbitrary"] or all(are_close(*pair, 1e-2 if is_narrow else 0) for pair in pairs):
        return "agree", ""
    return "values differ", ""


def read(path):
    with lzma.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def title(row):
    return (
        row.get("expression") or f"{row['function']} of {row['type']}" + " under autocast" * row["autocast"]
    )


def compare(path):
    counts = collections.Counter()
    for row in read(path):
        verdict, detail = judge(row)
        counts[verdict] += 1
        if verdict not in MATCHES:
            print(f"{verdict}: {title(row)}: {detail}")
    for verdict, count in counts.most_common():
        print(f"{count:6} {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("answers")
    parser.add_argument(
        "--seconds", type=float, default=600, help="for recording; later operators are left out"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    record(options.answers, options.seconds) if options.action == "record" else compare(options.answers)
