"""The same input, saved in another ordinary way, gives the same result."""

import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from ttir import command, edited_case, kernel, metadata_of

from support import case_path

IR = metadata_of(case_path("add"))["ir"]
TEXTS = {
    "as it is": IR,
    "CRLF": IR.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + IR,
    "comments": "// größe {\n" + IR.replace("\n", ' // "loc(#loc1) {\n'),
    "tabs": IR.replace(" ", "\t"),
    "blank lines and trailing space": IR.replace("\n", "  \n\n"),
    "no final line break": IR.rstrip(),
    "no locations": re.sub(r'^#loc.*\n| loc\((#\w+|"\w+"\(#\w+\))\)', "", IR, flags=re.MULTILINE),
    "non-ASCII source paths": IR.replace("workloads/", r"数据 dir/\C3\A9"),
}
LEFT = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def doubled(folder, text, array, grid="1"):
    (path := folder / "add.ttir").write_bytes(text.encode())
    arguments = [f"0={array}", f"1={array}", f"2=zeros:{np.load(array).size}", f"3={np.load(array).size}"]
    command("run", path, "--grid", grid, *(f"--arg={each}" for each in arguments), "-o", folder / "results")
    return np.load(folder / "results" / "out.npy").tolist()


@pytest.mark.parametrize("name", TEXTS)
def test_ir_text(name, tmp_path):
    (folder := tmp_path / "with spaces and ünïcödé").mkdir()
    np.save(folder / "a b.npy", LEFT)
    assert doubled(folder, TEXTS[name], folder / "a b.npy") == list(range(0, 48, 2))


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", "<f2", ">i2", "u1"])
def test_npy_layouts(version, order, dtype, tmp_path):
    with open(tmp_path / "left.npy", "wb") as file:
        np.lib.format.write_array(file, LEFT.astype(dtype, order=order), (version, 0))
    assert doubled(tmp_path, IR, tmp_path / "left.npy") == list(range(0, 48, 2))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones(2, np.complex64), "not booleans, integers or real floats"),
        (np.array(["text"]), "not booleans, integers or real floats"),
        (np.ones(2, [("field", "<f4")]), "not booleans, integers or real floats"),
        (np.ones((1,) * 9), "more than 8 axes"),
        (np.array([0.5]), "cannot hold the float64 values"),
        (np.array([1 << 40]), "cannot hold the int64 values"),
        (np.array([2**64 - 1], np.uint64), "cannot hold the uint64 values"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(array, message, tmp_path):
    (path := tmp_path / "k.ttir").write_text(kernel(""))
    np.save(tmp_path / "out.npy", array)
    assert message in command("run", path, "--arg", f"out={tmp_path / 'out.npy'}", status=2)


def test_every_truncation_of_an_array_is_refused(tmp_path):
    (path := tmp_path / "k.ttir").write_text(kernel("", "f32"))
    np.save(array := tmp_path / "out.npy", LEFT)
    contents = array.read_bytes()
    for size in range(len(contents)):
        array.write_bytes(contents[:size])
        assert "not a usable .npy file" in command("run", path, "--arg", f"out={array}", status=2)


def test_empty_tensors_and_grids(tmp_path):
    np.save(tmp_path / "none.npy", np.zeros((0, 3), np.float32))
    np.save(tmp_path / "some.npy", LEFT)
    assert doubled(tmp_path, IR, tmp_path / "none.npy") == []
    assert doubled(tmp_path, IR, tmp_path / "some.npy", grid="4,0") == [0] * 24


def test_a_case_without_results_is_not_judged(tmp_path):
    metadata, tensors = metadata_of(case_path("add")), load_file(case_path("add"))
    metadata["launch"] = metadata["launch"].replace("observed_on", "unknown_key")
    del tensors["after/out"]
    save_file(tensors, case := tmp_path / "case.safetensors", metadata)
    assert "record" in command("diff", case, status=2)


def test_a_case_that_the_safetensors_library_saved_again(tmp_path):
    case = edited_case(tmp_path, launch=lambda launch: launch.update(unknown_key=[1]))
    command("run", case, "-o", tmp_path / "result.safetensors")
    result, recorded = load_file(tmp_path / "result.safetensors"), load_file(case_path("add"))
    assert result.keys() == recorded.keys()
    assert all(np.array_equal(result[name], recorded[name]) for name in recorded)
