"""Small kernels and cases, for tests of what the command reads."""

import json
import os
import tempfile

from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tilesim import _core

from support import case_path


def kernel(body, element="i32"):
    return f"tt.func public @fill(%out: !tt.ptr<{element}>, %count: i32) {{\n{body}\ntt.return\n}}\n"


FILL = kernel("tt.store %out, %count : !tt.ptr<i32>")
FILL_ARGUMENTS = ["--grid", "2", "--arg", "out=zeros:1", "--arg", "count=3"]


def command(*words, status=0):
    """Runs the command in this process, checks its status, and returns all that it wrote."""
    streams = {number: os.dup(number) for number in (1, 2)}
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        for number in streams:
            os.dup2(file.fileno(), number)
        actual = _core.run_command(tuple(map(os.fsencode, ["tilesim", *words])))
        for number, saved in streams.items():
            os.dup2(saved, number)
            os.close(saved)
        file.seek(0)
        shown = file.read()
    assert actual == status, shown
    return shown


def metadata_of(case):
    with safe_open(case, "numpy") as file:
        return file.metadata()


def judged(*words, status, report):
    """The JSON of each launch that `diff` judges."""
    command("diff", *words, "--json", report, status=status)
    return json.loads(report.read_text())["launches"]


def edited_case(folder, launch=lambda launch: None, ir=lambda text: text):
    """The recorded sum of two vectors, saved again by the safetensors library."""
    metadata, path = metadata_of(case_path("add")), folder / "edited.safetensors"
    launch(description := json.loads(metadata["launch"]))
    metadata |= {"launch": json.dumps(description), "ir": ir(metadata["ir"])}
    save_file(load_file(case_path("add")), path, metadata)
    return path
