"""Triton's PTX, for the model of the GPU. The core asks through `answer`.

A request is JSON with `ir`, `num_warps`, `capability`, `options` and `wants_registers`. The answer is a line
of JSON with what a launcher must know, and then the PTX; or just that line, with an `error`.
"""

import contextlib
import hashlib
import json
import os
import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import triton
from triton._C import libtriton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import compiler as nvidia_compiler
from triton.compiler import compiler
from triton.runtime.cache import get_cache_manager

from tilesim._triton import VERSION, back_end, isolation

# A case is not trusted with the others: `ptx_options` and `extern_libs` name files.
_OPTIONS = {"num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz"}
_DESCRIPTOR_BLOCK = re.compile(
    r"(!tt\.tensordesc|tt\.make_tensor_descriptor .* : <\w+>, )<(?:tensor<)?(\w+)>>?"
)


def _ptxas(capability: int) -> str | None:
    with contextlib.suppress(RuntimeError):
        return str(nvidia_compiler.get_ptxas(capability).path)
    return None


def _usage(ptx: str, capability: int, fuses: bool) -> dict[str, int]:
    if not _ptxas(capability):
        return {}
    usage = back_end.usage_of(ptx, capability, fuses)
    return {"registers": usage.registers, "spilled_bytes": usage.spilled_bytes}


def describe(ptx: str, metadata: dict[str, Any], wants_registers: bool) -> str:
    capability, fuses = metadata["target"].arch, bool(metadata["enable_fp_fusion"])
    facts = {
        "capability": capability,
        "shared": metadata["shared"],
        "scratch": metadata["global_scratch_size"],
        "descriptors": metadata.get("tensordesc_meta") or [],
        "fuses": fuses,
    }
    return json.dumps(facts | (_usage(ptx, capability, fuses) if wants_registers else {})) + "\n" + ptx


def _leave_out(name: str) -> None:
    """For the rest of this process, which is a child."""
    for group in (libtriton.passes.ttir, libtriton.passes.ttgpuir, libtriton.nvidia.passes.ttnvgpuir):
        if hasattr(group, f"add_{name}"):
            setattr(group, f"add_{name}", lambda *_: None)


def _respelled(text: str) -> str:
    """A case may be of another Triton, which wrote barriers and descriptors' types otherwise."""
    if VERSION < (3, 7):
        text = text.replace("ttg.barrier all", "gpu.barrier")
    else:
        text = text.replace("gpu.barrier", "ttg.barrier all")
    block = r"tensor<\2>" if VERSION < (3, 8) else r"\2"
    return _DESCRIPTOR_BLOCK.sub(rf"\1<{block}>", text)


def compile_here(request: dict[str, Any]) -> str:
    warnings.simplefilter("ignore")
    target = GPUTarget("cuda", request["capability"], 32)
    given = json.loads(request["options"])
    chosen = {name: value for name, value in given.items() if name in _OPTIONS}
    if not _ptxas(target.arch):
        chosen["ptx_version"] = back_end.PTX_VERSION
    _leave_out(given.get("without_pass", ""))
    backend = compiler.make_backend(target)
    options = backend.parse_options(chosen | {"num_warps": request["num_warps"]})
    context = libtriton.ir.context()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ttir").write_text(_respelled(request["ir"]))
        source = compiler.IRSource(str(Path(folder, "kernel.ttir")), context, backend)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, source.language)
    code, metadata = source.module, {"target": target, **vars(options)}
    code.context = context
    for stage in ("ttir", "ttgir", "llir", "ptx"):
        code = stages[stage](code, metadata)
    return describe(code, metadata, request["wants_registers"])


def _first_errors(log: str) -> str:
    """A failed pass prints the whole module too."""
    lines = [line for line in log.splitlines() if re.search("error|Assertion|LLVM ERROR", line)]
    return "\n".join(line[-300:] for line in lines[:3] or log.splitlines()[-3:])


def answer(request: bytes) -> bytes:
    build = (
        triton.__version__,
        os.stat(libtriton.__file__).st_mtime,
        libtriton.get_cache_invalidating_env_vars(),
    )
    cache = get_cache_manager(hashlib.sha256(request + repr(build).encode()).hexdigest())
    if path := cache.get_file("model.ptx"):
        return Path(path).read_bytes()
    code, error, log = isolation.run_apart(lambda: compile_here(json.loads(request)))
    if error:
        return json.dumps({"error": f"{error}: {_first_errors(log)}"}).encode()
    cache.put(code, "model.ptx", binary=False)
    return str(code).encode()


def _with_im2col_numbers(found: re.Match[str]) -> str:
    """An im2col descriptor becomes one of its tensor's rank, with parameters for the rest of its fields."""
    name, block, numbers = found.groups()
    rank = numbers.count(": i64")
    rest = "".join(f", {name}.im2col.{place}: i32" for place in range(3 * rank - 4))
    return f"{name}: !tt.tensordesc<{'1x' * (rank - 2)}{block}>{numbers}{rest}"


def parameters_only(text: str, name: str) -> str:
    """For a kernel that has no block IR, as Gluon's: an empty one with its parameters and locations."""
    head = text[text.index("public @") :].partition("\n")[0]
    parameters = re.findall(r"(%[\w.$-]+): (!\w+\.tensordesc\w*<[^>,]*|!tt\.ptr<\w+|\w+)", head)
    listed = ", ".join(f"{value}: {kind}{'>' * kind.count('<')}" for value, kind in parameters)
    for rank in (5, 4, 3):
        numbers = f"(?:, %[^:]+: i32){{{rank}}}(?:, %[^:]+: i64){{{rank}}}"
        listed = re.sub(
            rf"(%[^:]+): !ttng\.tensordesc_im2col<(\w+)>({numbers})", _with_im2col_numbers, listed
        )
    places = "".join(re.findall(r'^#loc\d* = loc\("[^\n(]*":\d+:\d+\)\n', text, re.MULTILINE))
    return f'{places}tt.func public @"{name}"({listed}) {{\n  tt.return\n}}\n'


def code_of(compiled: Any, wants_registers: bool = False) -> str:
    return describe(compiled.asm["ptx"], compiled.metadata._asdict(), wants_registers)
