"""What needs a process of its own: other processes, and what is or is not installed."""

import importlib.util

import pytest

from support import tilesim, write_script

KERNEL = """
@triton.jit
def fill(out, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, tl.sin(index.to(tl.float32)) * 0 + 1)

def total(_=None):
    out = np.zeros(1 << 20, np.float32)
    fill[(1 << 10,)](out, 1 << 10)
    return int(out.sum()), triton.runtime.driver.active.get_current_target().arch
"""


def test_numpy_alone_is_enough(tmp_path):
    script = write_script(tmp_path, KERNEL + "print(total(), triton.testing.do_bench(total) > 0)")
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('there is no torch', name='torch')\n")
    process = tilesim("run", script)
    assert (process.returncode, process.stdout) == (0, "(1048576, 90) True\n"), process.stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_launch_after_their_parent_has(tmp_path, method):
    main = f"""
if __name__ == "__main__":
    import multiprocessing
    first = total()
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        print(first, pool.apply_async(total).get(60))
"""
    process = tilesim("run", "--target", "a100", "--threads", 2, write_script(tmp_path, KERNEL + main))
    assert (process.returncode, process.stdout) == (0, "(1048576, 80) (1048576, 80)\n"), process.stderr


@pytest.mark.skipif(not importlib.util.find_spec("xdist"), reason="pytest-xdist is not installed")
def test_xdist_workers_see_the_target(tmp_path):
    write_script(tmp_path, KERNEL + "def test_total():\n    assert total() == (1 << 20, 75)\n", "test_it.py")
    process = tilesim("run", "--target", "t4", "-m", "pytest", "-n", 1, cwd=tmp_path)
    assert process.returncode == 0 and "1 passed" in process.stdout, process.stdout


@pytest.mark.parametrize("version", ["3.1.0", "99.0.0"])
def test_an_unsupported_triton_gets_one_message(tmp_path, version):
    (tmp_path / "triton.py").write_text(f"__version__ = '{version}'\n")
    (tmp_path / "script.py").write_text("import triton\n")
    process = tilesim("run", tmp_path / "script.py")
    assert process.returncode == 2
    assert process.stderr.startswith("error[unsupported]: tilesim works with Triton 3.6 to ")
    assert f"this is {version}" in process.stderr and "Traceback" not in process.stderr
