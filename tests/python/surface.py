"""What programs can depend on.

`python tests/python/surface.py FOLDER` keeps a release's, with files that it wrote.
"""

import inspect
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tilesim

ROOT = Path(__file__).resolve().parents[2]
ADD = ["add.ttir", "--grid", "4", "--arg=x=randn:1000", "--arg=y=ones:1000", "--arg=count=1000"]


def command(*words, folder=None):
    return subprocess.run(
        [sys.executable, "-m", "tilesim", *map(str, words)], cwd=folder, capture_output=True, text=True
    ).stdout


def declarations(header):
    text = re.sub(r"/\*.*?\*/|^#.*?$", "", header, flags=re.DOTALL | re.MULTILINE)
    constants = re.findall(r"TILESIM_\w+ = [^,}\n]+", text)
    others = re.findall(r"^(?:typedef (?!enum)|[\w *]+tilesim_)[^;]+;", text, re.MULTILINE)
    return [" ".join(each.split()) for each in constants + others]


def python_names():
    for name in tilesim.__all__:
        yield name
        member = getattr(tilesim, name)
        if isinstance(member, type):
            yield from (f"{name} is a {base.__name__}" for base in member.__mro__)
        if callable(member):
            for place, parameter in enumerate(inspect.signature(member).parameters.values()):
                is_optional = parameter.default is not parameter.empty
                yield f"{name}({place}: {parameter.name}, {parameter.kind.name}{', optional' * is_optional})"


def flags():
    for verb in re.findall(r"^  (\w+) ", command("--help"), re.MULTILINE):
        yield verb
        for line in re.findall(
            r"^  ((?:-\w+, )?--[\w-]+)", command(verb, "--help") if verb != "learn" else "", re.MULTILINE
        ):
            yield from (f"{verb} {flag}" for flag in line.split(", "))
    yield from (
        f"pytest {flag}"
        for flag in re.findall(
            r"--tilesim[\w-]*", command("run", "-m", "pytest", "--help", folder=tempfile.gettempdir())
        )
    )


def keys(value, path):
    yield f"{path}: {type(value).__name__}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from keys(member, f"{path}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from keys(member, f"{path}[]")


def json_keys():
    cases = ROOT / "tests" / "cases"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "examples" / "add.ttir", folder)
        command("check", *ADD, "--arg=out=zeros:999", "--json=check", "--sarif=sarif", folder=folder)
        command("diff", cases / "softmax.safetensors", "--json=agrees", folder=folder)
        command("diff", cases / "layer_norm--eps.safetensors", "--json=differs", folder=folder)
        for name in ("check", "sarif", "agrees", "differs"):
            yield from keys(json.loads(Path(folder, name).read_text()), name)


def surface(header):
    parts = {
        "c": declarations(header.read_text()),
        "python": python_names(),
        "flags": flags(),
        "json": json_keys(),
    }
    return {part: sorted(set(names)) for part, names in parts.items()}


if __name__ == "__main__":
    kept = Path(sys.argv[1])
    (kept / "surface.json").write_text(json.dumps(surface(ROOT / "include" / "tilesim.h"), indent=1) + "\n")
    shutil.copy(ROOT / "examples" / "add.ttir", kept)
    command("run", *ADD, "--arg=out=zeros:1000", "-o", "case.safetensors", folder=kept)
    command("record", *ADD, "--arg=out=zeros:1000", "-o", "golden", folder=kept)
    command("check", *ADD, "--arg=out=zeros:999", "--json", "findings.json", folder=kept)
