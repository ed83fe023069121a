"""Blur kernels."""

import math
from collections.abc import Sequence

import numpy as np
from drip_odl.operators.geometry import positive
from numpy.typing import ArrayLike

from drip_odl.errors import InputError


def gaussian_kernel(sigma: float, image_shape: Sequence[int]) -> np.ndarray:
    if positive("The blur's sigma", sigma) > max(image_shape):
        raise InputError(f"The blur's sigma, {sigma}, is wider than the image. Give it in pixels.")
    radius = math.ceil(6 * sigma)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.outer(bell, bell) / bell.sum() ** 2


def checked_kernel(kernel: ArrayLike, image_shape: Sequence[int]) -> np.ndarray:
    taps = np.asarray(kernel, dtype=float)
    if taps.ndim != 2 or not np.isfinite(taps).all() or not taps.any():
        raise InputError("The kernel must be a 2D array of finite numbers, not all zero.")
    if np.greater(taps.shape, image_shape).any():
        raise InputError(
            f"The kernel, {taps.shape}, is larger than the image, {tuple(image_shape)}. Crop the "
            "kernel, or use larger images."
        )
    return taps
