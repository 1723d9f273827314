"""Run, check and debug Triton kernels without a GPU.

PYTEST_DONT_REWRITE: the command imports this package before pytest can, which would warn of that.
"""

from tilesim import _openmp  # noqa: F401 (it must come before the core)
from tilesim._core import VERSION as __version__
from tilesim._debug.scripted import debug
from tilesim._errors import Error, KernelError
from tilesim._notebook import trace
from tilesim._session import enable

__all__ = ["Error", "KernelError", "__version__", "debug", "enable", "trace"]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext tilesim` calls this."""
    from tilesim import _ipython

    _ipython.load(shell)
