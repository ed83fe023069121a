"""Stored values to grey images in 0…1 of one size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.errors import InputError
from drip_odl.images.formats import HOUNSFIELD_WINDOW, Stack
from drip_odl.models.problem import MIN_SIDE

_LUMA = np.array([0.299, 0.587, 0.114], dtype="float32")
_AIR = (-4000, -500)  # where the least value of a CT scan in Hounsfield units lies
_PIXELS_PER_PIECE = 2**24


@dataclass
class Resized:
    """A stack at its final size."""

    images: Tensor
    source: str
    position: float
    dtype: np.dtype | None  # None once scaled
    extremes: tuple[float, float]


def resize(stack: Stack, shape: tuple[int, int]) -> Resized:
    """Whole and antialiased. Scaled too, if the file or an unsigned type gives the range."""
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
        piece = values[first : first + step].astype("float32", order="C")
        grey = piece[..., :3] @ _LUMA if piece.shape[-1] >= 3 else piece[..., 0]
        if not np.isfinite(grey).all():
            raise InputError(f"{stack.name} holds NaN or infinity. Replace those values.")
        low, high = min(low, float(grey.min())), max(high, float(grey.max()))
        images = torch.from_numpy(grey)[:, None]
        images = images if window is None else _windowed(images, window)
        pieces.append(functional.interpolate(images, shape, mode="bilinear", antialias=True))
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
