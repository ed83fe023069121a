"""A blur kernel from a picture, an array or a table of numbers."""

import itertools
import re
from pathlib import Path

import charset_normalizer
import numpy as np

from drip_odl.errors import InputError, blame
from drip_odl.images.formats import read_stack

_CELL = re.compile(r"[^\s,;|\[\]]+")
_NUMBER = re.compile(r"[-+.\d][-+.\deE]*|-?nan|-?inf")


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


def _is_heading(line: str) -> bool:
    """Mostly words. A row with one bad cell must not pass for a heading and be dropped."""
    cells = _CELL.findall(line)
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) < len(cells)


def _table(path: Path) -> np.ndarray:
    text = str(charset_normalizer.from_path(path).best() or "").replace('"', "").replace("−", "-")
    lines = [line for line in re.sub(r"# .*", "", text).splitlines() if re.search(r"\w", line)]
    lines = list(itertools.dropwhile(_is_heading, lines))
    # A comma is a decimal one where something else parts the numbers.
    if any(re.search(r"[;\t]|\d +[-+]?\d", line) for line in lines):
        lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]
    remedy = "Give rows of equally many numbers, without labels."
    with blame(f"{path} cannot be read as a kernel", remedy):
        taps = np.array([_CELL.findall(line) for line in lines], dtype=float)
    if taps.ndim != 2:
        raise InputError(f"{path} holds no numbers. {remedy}")
    for kind, edge in (("row", taps[0]), ("column", taps[:, 0])):
        if min(taps.shape) > 1 and len(edge) > 2 and (edge - np.arange(len(edge)) == edge[0]).all():
            raise InputError(
                f"The first {kind} of {path} counts upwards, and may be labels. Remove it, or if "
                "it is part of the kernel, save that as .npy."
            )
    return taps
