"""A wheel carries an OpenMP runtime, but the machine's own comes first.

PyTorch then finds it already loaded. With one each, the idle threads of one would spin on the other's cores.
"""

import os

_NAME = "libgomp.so.1"
_CARRIED = os.path.join(os.path.dirname(__file__), _NAME)

if os.path.exists(_CARRIED):
    import ctypes

    try:
        ctypes.CDLL(_NAME)
    except OSError:
        ctypes.CDLL(_CARRIED)
