"""The commands and the code in docs/diff.md, numerics.md and cases.md do what those pages say."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from tilesim import _core
from ttir import command, metadata_of

from support import CASES, ROOT, clean_environment, hide_torch


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def run_line(line):
    words = shlex.split(line, comments=True)
    if "needs a GPU" in line and not _core.has_gpu():
        return
    status = int("exits with 1" in line)
    if not any(word.endswith(".py") for word in words):
        command(*words[1:], status=status)
        return
    done = subprocess.run(
        [sys.executable, "-m", *words], capture_output=True, text=True, env=clean_environment()
    )
    assert done.returncode == status, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["diff", "numerics", "cases"])
def test_examples(name, tmp_path, monkeypatch):
    for folder in ("examples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    hide_torch(tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(\w+)\n(.*?)```", page(name), re.DOTALL)
    assert blocks
    for kind, text in blocks:
        first, _, rest = text.partition("\n")
        if kind == "sh":
            for line in text.splitlines():
                run_line(line)
        elif kind == "console":
            assert command(*first.split()[2:], status=1) == rest
        elif first.startswith("# "):
            (tmp_path / first[2:]).write_text(rest)
        else:
            exec(text, {})


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*(keys_in(item) for key, item in value.items() if key != "constants"))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def test_every_key_is_described(tmp_path):
    metadata = metadata_of(CASES / "corners" / "tables.safetensors")
    assert keys_in([metadata, json.loads(metadata["launch"])]) <= set(re.findall(r"`(\w+)`", page("cases")))
    command("diff", CASES / "softmax--padding.safetensors", "--json", tmp_path / "report.json", status=1)
    launches = json.loads((tmp_path / "report.json").read_text())["launches"]
    assert keys_in(launches) <= set(re.findall(r"`(\w+)`", page("diff")))
