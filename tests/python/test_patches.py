"""The checked way to change Triton and PyTorch."""

import subprocess
import sys
import threading
import types

import pytest
from tilesim import _patches

from support import clean_environment, hide_torch, write_script


@pytest.fixture
def library(monkeypatch, request):
    monkeypatch.setattr(_patches, "applied", [])
    monkeypatch.setattr(_patches, "detached", {})
    module = types.ModuleType(request.node.name)
    module.answer = lambda: "theirs"
    return module


def test_a_patch_is_listed_and_returns_what_it_replaces(library):
    with _patches.part("answers"):
        old = _patches.patch(library, "answer", lambda: "ours")
    assert (old(), library.answer()) == ("theirs", "ours")
    assert [patch[:2] for patch in _patches.applied] == [("answers", f"{library.__name__}.answer")]


def test_a_patch_fails_by_name_if_its_target_is_gone(library):
    with pytest.raises(_patches.MissingTargetError, match=f"`{library.__name__}.renamed` is gone"):
        _patches.patch(library, "renamed", None)
    assert not hasattr(library, "renamed")


def test_a_part_that_cannot_attach_is_undone_with_a_notice(library, capsys):
    class Base:
        inherited = 1

    class Derived(Base):
        static = staticmethod(lambda: "theirs")

    before = dict(vars(Derived))
    with _patches.part("the first feature"):
        _patches.patch(library, "answer", lambda: "first")
    with _patches.part("the second feature"):
        _patches.patch(library, "answer", lambda: "second")
        _patches.patch(Derived, "inherited", 2)
        _patches.patch(Derived, "static", None)
        _patches.supply(library, "extra", 3)
        _patches.patch(library, "renamed", None)
    assert library.answer() == "first" and not hasattr(library, "extra") and vars(Derived) == before
    assert [patch.part for patch in _patches.applied] == ["the first feature"]
    assert list(_patches.detached) == ["the second feature"]
    notice = capsys.readouterr().err
    assert "without the second feature" in notice and ".renamed` is gone" in notice


def test_an_essential_part_is_undone_and_raises(library):
    with pytest.raises(_patches.MissingTargetError), _patches.part("everything", is_essential=True):
        _patches.patch(library, "answer", None)
        _patches.patch(library, "renamed", None)
    assert library.answer() == "theirs"


def test_a_temporary_patch_is_seen_by_its_thread_alone(library):
    seen = []
    with _patches.patched(library, "answer", lambda: f"not {old()}") as old:
        other = threading.Thread(target=lambda: seen.append(library.answer()))
        other.start()
        other.join()
        seen.append(library.answer())
    assert [*seen, library.answer()] == ["theirs", "not theirs", "theirs"]


@pytest.mark.parametrize(
    ("gone", "status", "said"),
    [
        ("triton.language.semantic.TritonSemantic.multiple_of", 0, "without the check of hints on scalars"),
        ("triton.runtime.autotuner.Autotuner.check_disk_cache", 1, "tilesim works with Triton"),
    ],
)
def test_a_triton_that_lacks_a_name(gone, status, said, tmp_path):
    script = f"""
    import tilesim, triton.language.semantic
    del {gone}
    tilesim.enable()

    @triton.jit
    def kernel(x):
        tl.store(x, 1)

    kernel[(1,)](x := np.zeros(1))
    assert x[0] == 1
    """
    hide_torch(tmp_path)
    command = [sys.executable, write_script(tmp_path, script)]
    process = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert process.returncode == status and said in process.stderr and f"`{gone}` is gone" in process.stderr
