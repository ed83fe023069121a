"""Stored values to images in 0…1 of one size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.errors import InputError
from drip_odl.images.formats import HOUNSFIELD_WINDOW, Stack
from drip_odl.models.problem import MIN_SIDE

_LUMA = torch.tensor([0.299, 0.587, 0.114])
_AIR = (-4000, -500)  # where the least value of a CT scan in Hounsfield units lies
_PIXELS_PER_PIECE = 2**24
_CROP_STRIDE = 16


@dataclass
class Resized:
    """A stack at its final size: resized or cropped."""

    images: Tensor
    source: str
    position: float
    dtype: np.dtype | None  # None once scaled
    extremes: tuple[float, float]


def resize(stack: Stack, shape: tuple[int, int]) -> Resized:
    """Grey, whole and antialiased."""

    def resized(images: Tensor) -> Tensor:
        grey = (
            images if images.shape[1] == 1 else torch.tensordot(images, _LUMA, ([1], [0]))[:, None]
        )
        return functional.interpolate(grey, shape, mode="bilinear", antialias=True)

    return _converted(stack, resized)


def crop(stack: Stack, shape: tuple[int, int], most: int) -> Resized:
    """Up to `most` crops of one image, in its colours and at its scale, in a shuffled order."""
    size = stack.values.shape[1:3]
    if np.less(size, shape).any():
        raise InputError(
            f"{stack.name} has {size} pixels, too few for crops of {shape}. "
            "Lower --size, or remove it."
        )
    rows, columns = (
        np.linspace(0, side - length, (side - length) // _CROP_STRIDE + 1, dtype=int)
        for side, length in zip(size, shape, strict=True)
    )
    chosen = np.random.default_rng(0).permutation(len(rows) * len(columns))[:most]
    corners = list(zip(rows[chosen // len(columns)], columns[chosen % len(columns)], strict=True))

    def crops(image: Tensor) -> Tensor:
        return torch.cat([image[..., i : i + shape[0], j : j + shape[1]] for i, j in corners])

    return _converted(stack, crops)


def _converted(stack: Stack, to_size: Callable[[Tensor], Tensor]) -> Resized:
    """Scaled too, if the file or an unsigned type gives the range."""
    values, window = stack.values, stack.window
    if values.dtype.kind not in "buif":
        raise InputError(f"{stack.name} holds {values.dtype} values. Give real numbers.")
    if len(values) == 0 or min(values.shape[1:3]) < MIN_SIDE:
        raise InputError(
            f"{stack.name} holds {len(values)} images of shape {values.shape[1:3]}. Give images "
            f"of at least {MIN_SIDE} × {MIN_SIDE} pixels, as (images, rows, columns)."
        )
    if window is None and values.dtype.kind in "bu" and values.dtype.itemsize <= 4:
        window = (0, 1 if values.dtype.kind == "b" else np.iinfo(values.dtype).max)
    pieces, low, high = [], np.inf, -np.inf
    step = max(1, _PIXELS_PER_PIECE // values[0].size)
    for first in range(0, len(values), step):
        piece = values[first : first + step, ..., : 3 if values.shape[-1] >= 3 else 1]
        piece = piece.astype("float32", order="C")
        if not np.isfinite(piece).all():
            raise InputError(f"{stack.name} holds NaN or infinity. Replace those values.")
        low, high = min(low, float(piece.min())), max(high, float(piece.max()))
        images = torch.from_numpy(piece).permute(0, 3, 1, 2)
        pieces.append(to_size(images if window is None else _windowed(images, window)).contiguous())
    pending = values.dtype if window is None else None
    return Resized(torch.cat(pieces), stack.source, stack.position, pending, (low, high))


def scale_together(stacks: Sequence[Resized]) -> str | None:
    """Scale floats and signed integers by one rule for all stacks, and say what was assumed."""
    pending = [(stack, stack.dtype) for stack in stacks if stack.dtype is not None]
    if not pending:
        return None
    low = min(stack.extremes[0] for stack, _ in pending)
    high = max(stack.extremes[1] for stack, _ in pending)
    hounsfield = _AIR[0] <= low <= _AIR[1]
    for stack, dtype in pending:
        if hounsfield:
            window = HOUNSFIELD_WINDOW
        elif dtype.kind == "i" and dtype.itemsize <= 2:
            window = (np.iinfo(dtype).min if low < 0 else 0, np.iinfo(dtype).max)
        else:
            # Slight undershoot, as filtering leaves, is clipped; truly signed values are shifted.
            window = (low if low < -0.1 * high else 0, 1 if 0.01 < high <= 1 or not high else high)
        stack.images, stack.dtype = _windowed(stack.images, window), None
    unit = " Hounsfield units" if hounsfield else ""
    return f"{window[0]:.4g}…{window[1]:.4g}{unit} read as 0…1"


def _windowed(images: Tensor, window: tuple[float, float]) -> Tensor:
    black, white = map(float, window)
    return ((images - black) / (white - black)).clamp_(0, 1)
