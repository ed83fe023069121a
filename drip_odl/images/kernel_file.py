"""A blur kernel from a picture, an array or a table of numbers."""

from pathlib import Path

import numpy as np

from drip_odl.errors import InputError
from drip_odl.images.formats import read_stack
from drip_odl.tables import read_table


def read_kernel(path: Path) -> np.ndarray:
    """Scaled to sum 1, so that blurring keeps the brightness."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give --kernel a picture, .npy, .csv or .txt.")
    stack = read_stack(path)
    if stack is not None and len(stack.values) != 1:
        raise InputError(f"{path} holds {len(stack.values)} images. Give one kernel.")
    if stack is not None and stack.values.dtype.kind == "c":
        raise InputError(f"{path} is complex. Give the kernel itself, not its spectrum.")
    taps = _table(path) if stack is None else _brightness(stack.values[0].astype(float))
    if not (np.isfinite(taps).all() and taps.sum() > 1e-6 * np.abs(taps).sum()):
        raise InputError(
            f"The kernel in {path} sums to {taps.sum():g}. Give finite numbers with a sum "
            "above zero."
        )
    return taps / taps.sum()


def _brightness(pixels: np.ndarray) -> np.ndarray:
    has_alpha = pixels.shape[-1] in (2, 4)
    return pixels[..., :-1].mean(-1) * pixels[..., -1] if has_alpha else pixels.mean(-1)


def _table(path: Path) -> np.ndarray:
    taps = read_table(path, "a kernel")
    for kind, edge in (("row", taps[0]), ("column", taps[:, 0])):
        if min(taps.shape) > 1 and len(edge) > 2 and (edge - np.arange(len(edge)) == edge[0]).all():
            raise InputError(
                f"The first {kind} of {path} counts upwards, and may be labels. Remove it, or if "
                "it is part of the kernel, save that as .npy."
            )
    return taps
