"""Turns tilesim on in the Python processes that a script starts."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_hidden_sitecustomize() -> None:
    others = [
        path for path in sys.path if os.path.abspath(path) != os.path.dirname(os.path.abspath(__file__))
    ]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


_run_hidden_sitecustomize()
if getattr(importlib.util.find_spec("tilesim"), "origin", None):  # another interpreter may lack it
    from tilesim._session import start_as_subprocess

    start_as_subprocess()
