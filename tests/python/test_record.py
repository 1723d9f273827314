"""`record`, and `diff --against` what it saved."""

import json

import numpy as np
import pytest
import tilesim
import torch
import triton
import triton.language as tl
from safetensors.numpy import load_file
from tilesim import _session
from triton.tools.tensor_descriptor import TensorDescriptor
from ttir import command, metadata_of

import support


@triton.jit
def scale(x, out, n, FACTOR: tl.constexpr):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load(x + i, i < n) * FACTOR, i < n)


@triton.jit
def copy_tile(source, out):
    tl.store(out + tl.arange(0, 16), source.load([1, 0]).reshape(16))


@triton.jit
def scale_through(table, FACTOR: tl.constexpr):
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 8)
    tl.store(row, tl.load(row) * FACTOR)


def launch_scale(factor=2.0, x=1.0, filler=0.0, size=16):
    scale[(1,)](np.full(size, x, np.float32), np.full(size, filler, np.float32), 10, factor)


def launch_through_table(factor=2.0):
    rows = [torch.arange(8.0), torch.ones(12)]
    scale_through[(2,)](torch.tensor([rows[0].data_ptr(), rows[1][4:].data_ptr()]), factor)


def record(folder, launch, **options):
    tilesim.enable("record", output=folder, **options)
    launch()
    assert _session.current.finish() == 0
    return sorted(folder.iterdir())


def status_against(folder, launch):
    tilesim.enable("diff", against=folder)
    launch()
    return _session.current.finish()


def launch_of(case):
    return json.loads(metadata_of(case)["launch"])


def test_a_case_holds_the_launch_and_what_it_changed(tmp_path):
    [case] = record(tmp_path, launch_scale)
    tensors, launch = load_file(case), launch_of(case)
    assert case.name == "0000-scale.safetensors"
    assert tensors.keys() == {"before/x", "before/out", "after/out"}
    assert tensors["after/out"].tolist() == [2] * 10 + [0] * 6
    assert (launch["grid"], launch["constants"]) == ([1, 1, 1], {"FACTOR": "2.0"})
    assert launch["args"][2] == {"name": "n", "type": "i32", "value": "10"}
    assert "16 equal" in command("diff", "--exact", case)


def test_views_of_one_tensor_stay_aliased(tmp_path):
    whole = torch.arange(64.0).view(8, 8)
    [case] = record(tmp_path, lambda: scale[(1,)](whole[:2].T, whole[4:], 16, -1.0))
    x, out, _ = launch_of(case)["args"]
    assert (x["buffer"], x["offset"], x["shape"], x["strides"]) == (out["buffer"], 0, [8, 2], [1, 8])
    assert out["offset"] == 128
    assert load_file(case)["after/x"].tolist() == whole.flatten().tolist()
    assert "64 equal" in command("diff", "--exact", case)


def test_a_descriptor_keeps_its_padding(tmp_path):
    source = TensorDescriptor.from_tensor(torch.arange(24.0).view(2, 12), [1, 16], "nan")
    [case] = record(tmp_path, lambda: copy_tile[(1,)](source, torch.zeros(16)))
    np.testing.assert_array_equal(load_file(case)["after/out"], [*range(12, 24), *[np.nan] * 4])
    assert "16 equal" in command("diff", "--exact", case)


def test_a_table_of_pointers_survives_a_move(tmp_path):
    [case] = record(tmp_path, launch_through_table)
    assert [entry["target"]["offset"] for entry in launch_of(case)["pointers"]] == [0, 16]
    assert "20 equal" in command("diff", "--exact", case)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"kernel": "scale_through"}, ["0000-scale_through"]),
        ({"max_cases": 1}, ["0000-scale", "0002-scale_through"]),
        ({"max_mib": 1, "kernel": "scale"}, ["0001-scale"]),
    ],
)
def test_filters(options, names, tmp_path):
    def launches():
        launch_scale(size=1 << 18)
        launch_scale()
        launch_through_table()

    assert [case.stem for case in record(tmp_path, launches, **options)] == names


def test_an_earlier_recording_stays(tmp_path):
    record(tmp_path, launch_scale)
    cases = record(tmp_path, lambda: launch_scale(3.0))
    assert [load_file(case)["after/out"][0] for case in cases] == [2, 3]


def test_the_launch_that_faults_is_saved(tmp_path):
    tilesim.enable("record", output=tmp_path)
    with pytest.raises(tilesim.Error):
        scale[(1,)](np.ones(16, np.float32), np.ones(4, np.float32), 10, 2.0)
    assert "error[out-of-bounds]" in command("run", tmp_path, status=1)


def test_subprocesses_are_recorded_too(tmp_path):
    script = """
    import multiprocessing

    @triton.jit
    def fill(out, value):
        tl.store(out, value)

    def launch(value):
        fill[(1,)](np.zeros(1, np.int32), value)

    if __name__ == "__main__":
        launch(2)
        for method, value in ("fork", 3), ("spawn", 4):
            child = multiprocessing.get_context(method).Process(target=launch, args=(value,))
            child.start()
            child.join()
    """
    support.hide_torch(tmp_path)
    path, env = support.write_script(tmp_path, script), support.clean_environment(CUDA_VISIBLE_DEVICES="")
    done = support.tilesim("record", "-o", tmp_path / "cases", path, env=env)
    assert done.returncode == 0 and "recorded 3 of 3 launches" in done.stderr, done.stderr
    assert sorted(load_file(case)["after/out"][0] for case in (tmp_path / "cases").iterdir()) == [2, 3, 4]


@pytest.mark.parametrize("launch", [launch_scale, launch_through_table])
def test_against_finds_a_changed_kernel(launch, tmp_path, capfd):
    record(tmp_path, launch)
    assert status_against(tmp_path, launch) == 0
    assert status_against(tmp_path, lambda: launch(2.001)) == 1
    assert "seeded" not in capfd.readouterr().err


@pytest.mark.parametrize("filler", [2.0, 7.0])
def test_against_ignores_what_an_output_held_before(filler, tmp_path):
    record(tmp_path, lambda: launch_scale(filler=filler))
    assert status_against(tmp_path, lambda: launch_scale(filler=5.0)) == 0


def test_against_points_at_a_changed_input(tmp_path, capfd):
    record(tmp_path, launch_scale)
    assert status_against(tmp_path, lambda: launch_scale(x=3.0)) == 1
    assert "the input `x` is not as it was recorded" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("launch", "words"),
    [(lambda: launch_scale(size=32), "has 128 bytes, but had 64"), (launch_through_table, "there is no")],
)
def test_against_refuses_another_launch(launch, words, tmp_path):
    record(tmp_path, launch_scale)
    with pytest.raises(tilesim.Error, match=words):
        status_against(tmp_path, launch)


def launch_shaped(shape, is_turned=False, dtype=np.float32):
    out = np.zeros(16, dtype).reshape(shape)
    scale[(1,)](np.ones(16, np.float32), out.T if is_turned else out, 10, 2.0)


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"shape": (2, 8)}, r"`out` is float32\[2, 8\] .* but was float32\[4, 4\]"),
        ({"shape": (4, 4), "is_turned": True}, r"with strides \[1, 4\], but was"),
        ({"shape": (4, 4), "dtype": np.int32}, "`out` is int32"),
    ],
)
def test_against_refuses_a_tensor_of_another_form(changed, words, tmp_path):
    record(tmp_path, lambda: launch_shaped((4, 4)))
    with pytest.raises(tilesim.Error, match=words):
        status_against(tmp_path, lambda: launch_shaped(**changed))
    assert _session.current.finish() == 1  # even if the script catches the error


@pytest.mark.parametrize("count", [0, 2])
def test_against_fails_if_a_launch_is_missing(count, tmp_path, capfd):
    record(tmp_path, lambda: [launch_scale() for _ in range(3)])
    assert status_against(tmp_path, lambda: [launch_scale() for _ in range(count)]) == 1
    shown = capfd.readouterr().err
    assert f"{3 - count} of the 3 launches recorded in" in shown and "0002-scale.safetensors" in shown


@pytest.mark.parametrize(("kernel", "status"), [("scale_through", 0), ("scale_thru", 1)])
def test_against_takes_one_kernel_from_a_folder_of_several(kernel, status, tmp_path):
    def launches():
        launch_scale()
        launch_through_table()

    record(tmp_path, launches)
    tilesim.enable("diff", against=tmp_path, kernel=kernel)
    launches()
    assert _session.current.finish() == status


def test_against_blames_no_input_that_goes_unread(tmp_path, capfd):
    def launch(padding, factor):
        scale[(1,)](np.float32([1] * 10 + [padding] * 6), np.zeros(16, np.float32), 10, factor)

    record(tmp_path, lambda: launch(5, 2.0))
    assert status_against(tmp_path, lambda: launch(7, 3.0)) == 1
    assert "seeded" not in capfd.readouterr().err


def test_against_pairs_the_launches_of_children_one_to_one(tmp_path):
    script = """
    import multiprocessing, sys

    @triton.jit
    def double(x):
        tl.store(x, tl.load(x) * 2)

    def launch(value):
        double[(1,)](np.full(1, int(value), np.int32))

    launch(9)
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=launch, args=(value,)) for value in sys.argv[1]]
    for child in children:
        child.start()
    for child in children:
        child.join()
    """
    support.hide_torch(tmp_path)
    script, folder = support.write_script(tmp_path, script), tmp_path / "cases"
    assert support.tilesim("record", "-o", folder, script, "1223").returncode == 0
    for values, status, words in [
        ("3212", 0, "0 of 5 launches differ"),
        ("123", 1, "1 of the 5 launches recorded"),
        ("12233", 1, "there is no case left"),
    ]:
        done = support.tilesim("diff", "--against", folder, script, values)
        assert done.returncode == status and words in done.stderr, done.stderr
