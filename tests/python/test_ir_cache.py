"""The cache on disk of the front end's IR gives what the front end would."""

import concurrent.futures
import runpy
import sys
import types

import numpy as np
import pytest
import tilesim
import triton.language as tl
from tilesim._triton import cache, front_end

SCRIPT = """
import collections, settings, triton, triton.language as tl
OFFSET = tl.constexpr(1)
TYPE = tl.float32
Pair = collections.namedtuple("Pair", "a b")

@triton.constexpr_function
def doubled(number):
    return 2 * number

@triton.jit
def helper(value, factor=3):
    return value * factor + settings.BIAS

@triton.jit
def kernel(x, C: tl.constexpr):
    pair = Pair(helper(tl.load(x).to(TYPE)), doubled(OFFSET))
    tl.store(x, pair.a + pair.b + (C == 1))
    tl.device_assert(pair.b > 0)
"""


@pytest.fixture
def compile_script(tmp_path, monkeypatch):
    """Returns the IR, and whether the front end ran for it."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    runs, make_module = [], front_end.make_module
    monkeypatch.setattr(front_end, "make_module", lambda *words: runs.append(1) or make_module(*words))

    def compile_it(edit=("", ""), name="script.py", bias=0, constant=1, dtype=np.float32, **options):
        monkeypatch.setitem(sys.modules, "settings", types.ModuleType("settings"))
        sys.modules["settings"].BIAS = tl.constexpr(bias)
        (tmp_path / name).write_text(SCRIPT.replace(*edit))
        runs.clear()
        kernel = runpy.run_path(str(tmp_path / name))["kernel"]
        return kernel.warmup(np.zeros(1, dtype), constant, grid=(1,), **options)._text, bool(runs)

    return compile_it


def test_the_second_compilation_is_read_from_disk(compile_script):
    text, has_run = compile_script()
    assert has_run and compile_script() == (text, False)
    tilesim.enable(disable="ir-cache")
    assert compile_script() == (text, True)


@pytest.mark.parametrize(
    "change",
    [
        {"edit": ("value * factor", "value / factor")},
        {"edit": ("factor=3", "factor=40")},
        {"edit": ("2 * number", "30 * number")},
        {"edit": ("constexpr(1)", "constexpr(20)")},
        {"edit": ("tl.float32", "tl.bfloat16")},
        {"edit": ('"a b"', '"b, a"')},
        {"edit": ("@triton.jit\ndef helper", "\n@triton.jit\ndef helper")},
        {"name": "other.py"},
        {"bias": 5},
        {"constant": "1"},
        {"dtype": np.float16},
        {"debug": True},
        {"enable_reflect_ftz": False},
    ],
    ids=str,
)
def test_no_change_goes_unseen(change, compile_script):
    before, _ = compile_script()
    after, _ = compile_script(**change)
    tilesim.enable(disable="ir-cache")
    assert before != after == compile_script(**change)[0]


@pytest.mark.parametrize("constant", [1, 2], ids=["the same kernel", "a new one"])
def test_a_global_may_not_change_after_a_kernel_was_read_from_disk(constant, compile_script, tmp_path):
    compile_script()
    kernel, x = runpy.run_path(str(tmp_path / "script.py"))["kernel"], np.zeros(1, np.float32)
    kernel[(1,)](x, 1)
    assert kernel.hash is None and x[0] == 3
    kernel.fn.__globals__["OFFSET"] = tl.constexpr(2)
    with pytest.raises(RuntimeError, match="OFFSET has changed"):
        kernel[(1,)](x, constant)


def test_a_replaced_source_is_compiled(compile_script, tmp_path):
    text, _ = compile_script()
    kernel = runpy.run_path(str(tmp_path / "script.py"))["kernel"]
    kernel._unsafe_update_src(kernel.src.replace("pair.a +", "pair.a -"))
    assert kernel.warmup(np.zeros(1, np.float32), 1, grid=(1,))._text != text


def test_the_checks_have_their_own_ir(compile_script):
    assert "tt.assert" not in compile_script()[0]
    tilesim.enable("check")
    assert "tt.assert" in compile_script()[0]


@pytest.mark.parametrize(
    "edit",
    [
        ("tl.device_assert(pair.b > 0)", "tl.static_print(C)"),
        ("return 2 * number", "import os; return len(os.environ)"),
    ],
)
def test_what_may_not_repeat_is_not_kept(edit, compile_script):
    assert compile_script(edit)[1] and compile_script(edit)[1]


def test_a_damaged_or_unwritable_cache_only_costs_time(compile_script, tmp_path, monkeypatch):
    text, _ = compile_script()
    (entry,) = (tmp_path / "cache" / "tilesim").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [compile_script(), compile_script()] == [(text, True), (text, False)]
    monkeypatch.setenv("TRITON_CACHE_DIR", str(entry))
    assert compile_script() == (text, True)


def test_a_reader_never_sees_half_of_an_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    text = np.random.default_rng(0).bytes(1 << 16).hex()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda at: cache.remember(str(at // 8), "text", lambda: text), range(160))
        assert set(answers) == {text}
    assert len(list((tmp_path / "tilesim").iterdir())) == 20
