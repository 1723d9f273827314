"""Launches with results of a test's choosing, for `diff` to judge."""

import tilesim
from safetensors.numpy import load_file, save_file
from ttir import metadata_of


def recorded(folder, launch):
    tilesim.enable("record", output=folder / "launch.safetensors", numerics="hardware")
    launch()
    return folder / "launch.safetensors"


def with_results(case, **results):
    path = case.with_name("changed.safetensors")
    tensors = load_file(case) | {f"after/{name}": values for name, values in results.items()}
    save_file(tensors, path, metadata_of(case))
    return path
