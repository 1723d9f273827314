"""Gives PyTorch a `cuda` device that lives in host memory."""

from tilesim._torch import cuda, devices, features


def install() -> None:
    devices.install()
    cuda.install()
    features.install()
