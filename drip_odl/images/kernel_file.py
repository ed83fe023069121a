"""A blur kernel from a picture, an array or a table of numbers."""

import itertools
import re
from pathlib import Path

import charset_normalizer
import numpy as np

from drip_odl.errors import InputError, blame
from drip_odl.images.formats import read_stack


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
    text = str(charset_normalizer.from_path(path).best() or "").replace('"', "").replace("−", "-")
    lines = [line for raw in text.splitlines() if re.search(r"\w", line := raw.partition("#")[0])]
    # Titles and headers are the lines at the top that hold a word.
    lines = list(itertools.dropwhile(re.compile(r"(?!nan|inf)\b[^\W\d]", re.I).search, lines))
    # A comma is a decimal one where something else parts the numbers.
    if any(re.search(r"[;\t]|\d +[-+]?\d", line) for line in lines):
        lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]
    remedy = "Give rows of equally many numbers, without labels."
    with blame(f"{path} cannot be read as a kernel", remedy):
        taps = np.array([re.findall(r"[^\s,;|\[\]]+", line) for line in lines], dtype=float)
    if taps.ndim != 2:
        raise InputError(f"{path} holds no numbers. {remedy}")
    for kind, edge in (("row", taps[0]), ("column", taps[:, 0])):
        if min(taps.shape) > 1 and len(edge) > 2 and (edge - np.arange(len(edge)) == edge[0]).all():
            raise InputError(
                f"The first {kind} of {path} counts upwards, and may be labels. Remove it, or if "
                "it is part of the kernel, save that as .npy."
            )
    return taps
