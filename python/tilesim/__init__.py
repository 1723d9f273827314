"""Run, check and debug Triton kernels without a GPU.

PYTEST_DONT_REWRITE: the command imports this package before pytest can, which would warn of that.
"""

from typing import TYPE_CHECKING

from tilesim import _openmp  # noqa: F401 (it must come before the core)
from tilesim._core import VERSION as __version__
from tilesim._debug.scripted import debug
from tilesim._errors import Error, KernelError
from tilesim._notebook import trace
from tilesim._session import enable

__all__ = ["Error", "KernelError", "__version__", "assert_close", "debug", "enable", "trace"]

if TYPE_CHECKING:
    from tilesim._comparisons.explain import assert_close
else:

    def __getattr__(name: str) -> object:
        """To import `assert_close` is to say that launches must be remembered."""
        if name != "assert_close":
            raise AttributeError(f"module 'tilesim' has no attribute '{name}'")
        from tilesim import _session
        from tilesim._comparisons import explain

        _session.keep_history()
        return explain.assert_close


def load_ipython_extension(shell: object) -> None:
    """`%load_ext tilesim` calls this."""
    from tilesim import _ipython

    _ipython.load(shell)
