"""A float32 .npy or TIFF file that is filled a few slices at a time."""

import os
from pathlib import Path

import numpy as np
import tifffile

SUFFIXES = (".npy", ".tif", ".tiff")


def create(path: Path, shape: tuple[int, ...]) -> None:
    """All zeros, and valid from the start."""
    if path.suffix.lower() == ".npy":
        np.lib.format.open_memmap(path, "w+", "<f4", shape)
    else:
        tifffile.memmap(path, shape=shape, dtype="<f4", photometric="minisblack")


def write_slices(path: Path, first: int, images: np.ndarray) -> None:
    """Not through the memory map, where a full disk would kill the process."""
    stored = (
        np.load(path, "r") if path.suffix.lower() == ".npy" else tifffile.memmap(path, mode="r")
    )
    with path.open("r+b") as stream:
        stream.seek(stored.offset + first * 4 * images[0].size)
        stream.write(images.astype("<f4").tobytes())
        stream.flush()
        os.fsync(stream.fileno())
