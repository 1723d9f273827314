"""Gives PyTorch a `cuda` device that lives in host memory."""

from tilesim._torch import compiling, cuda, devices, features, inductor, operators, precision


def install() -> None:
    devices.install()
    cuda.install()
    features.install()
    inductor.install()
    compiling.install()
    operators.install()
    precision.install()
