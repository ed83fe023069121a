"""Blur: convolution with a Gaussian or any kernel."""

import copy
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import odl
import torch
from drip_odl.operators.geometry import image_space, positive
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len

from drip_odl.errors import InputError


class Convolution(odl.Operator):
    """(k ∗ x)[i] = Σ k[j] x[i − j + c] by FFT, where c = shape // 2 is the kernel's centre."""

    def __init__(self, space: odl.DiscretizedSpace, kernel: np.ndarray, periodic: bool) -> None:
        super().__init__(space, space, linear=True)
        self.periodic = periodic
        self.grid = [
            side if periodic else next_fast_len(side + width // 2, real=True)
            for side, width in zip(space.shape, kernel.shape, strict=True)
        ]
        rows, columns = (
            (np.arange(width) - width // 2) % side
            for side, width in zip(self.grid, kernel.shape, strict=True)
        )
        centred = np.zeros(self.grid)
        np.add.at(centred, np.ix_(rows, columns), kernel)
        self.spectrum = torch.fft.rfft2(torch.from_numpy(centred))

    @property
    def transfer_function(self) -> torch.Tensor | None:
        """The factor on `rfft2(x)`, if that is all the operator does. It makes data fits exact."""
        return self.spectrum if self.periodic else None

    def apply_batch(self, images: torch.Tensor) -> torch.Tensor:
        """Blur (n, rows, columns) at once. `drip_odl.wrap` prefers this method to `_call`."""
        spectra = torch.fft.rfft2(images, s=self.grid)
        blurred = torch.fft.irfft2(spectra.mul_(self.spectrum.to(spectra)), s=self.grid)
        return blurred[:, : images.shape[1], : images.shape[2]]

    def _call(self, x: odl.DiscretizedSpaceElement) -> np.ndarray:
        return self.apply_batch(torch.tensor(x.data)[None])[0].contiguous().numpy()

    @property
    def adjoint(self) -> "Convolution":
        flipped = copy.copy(self)
        flipped.spectrum = self.spectrum.conj().resolve_conj()
        return flipped


def blur(
    size: int | Sequence[int] = 96,
    sigma: float = 2.0,
    *,
    kernel: ArrayLike | None = None,
    edges: Literal["periodic", "padded"] = "periodic",
) -> odl.Operator:
    """Convolution with a Gaussian of `sigma` pixels and sum 1, or with `kernel` as it is.

    With "periodic" edges the image wraps around; with "padded" edges it is zero outside.
    """
    space = image_space(size)
    if edges not in ("periodic", "padded"):
        raise InputError(f"edges must be 'periodic' or 'padded', not {edges!r}.")
    if kernel is None:
        if positive("sigma", sigma) > max(space.shape):
            raise InputError(f"sigma = {sigma} is wider than the image. Give it in pixels.")
        radius = math.ceil(6 * sigma)
        bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        return Convolution(space, np.outer(bell, bell) / bell.sum() ** 2, edges == "periodic")
    taps = np.asarray(kernel, dtype=float)
    if taps.ndim != 2 or not np.isfinite(taps).all() or not taps.any():
        raise InputError("The kernel must be a 2D array of finite numbers, not all zero.")
    if np.greater(taps.shape, space.shape).any():
        raise InputError(f"The kernel, {taps.shape}, is larger than the image, {space.shape}.")
    return Convolution(space, taps, edges == "periodic")
