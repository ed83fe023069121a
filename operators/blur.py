"""Blur: convolution with a Gaussian or any kernel."""

import copy
from collections.abc import Sequence
from typing import Literal

import numpy as np
import odl
import torch
from drip_odl.operators.geometry import image_space
from drip_odl.operators.kernels import checked_kernel, gaussian_kernel
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len

from drip_odl.errors import check_choice

Edges = Literal["periodic", "padded"]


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
        self._converted: dict[tuple[torch.device, torch.dtype], torch.Tensor] = {}

    @property
    def transfer_function(self) -> torch.Tensor | None:
        """The factor on `rfft2(x)`, if that is all the operator does. It makes data fits exact."""
        return self.spectrum if self.periodic else None

    def apply_batch(self, images: torch.Tensor) -> torch.Tensor:
        """Blur (n, rows, columns) at once. `drip_odl.wrap` prefers this method to `_call`."""
        spectra = torch.fft.rfft2(images, s=self.grid)
        if (kind := (spectra.device, spectra.dtype)) not in self._converted:
            self._converted[kind] = self.spectrum.to(*kind)
        blurred = torch.fft.irfft2(spectra.mul_(self._converted[kind]), s=self.grid)
        return blurred[:, : images.shape[1], : images.shape[2]]

    def _call(self, x: odl.DiscretizedSpaceElement) -> np.ndarray:
        return self.apply_batch(torch.tensor(x.data)[None])[0].contiguous().numpy()

    @property
    def adjoint(self) -> Convolution:
        flipped = copy.copy(self)
        flipped.spectrum, flipped._converted = self.spectrum.conj().resolve_conj(), {}
        return flipped


def blur(
    size: int | Sequence[int] = 96,
    sigma: float = 2.0,
    *,
    kernel: ArrayLike | None = None,
    edges: Edges = "periodic",
) -> odl.Operator:
    """Convolution with a Gaussian of `sigma` pixels and sum 1, or with `kernel` as it is.

    With "periodic" edges the image wraps around; with "padded" edges it is zero outside.
    """
    space = image_space(size)
    check_choice("edges", edges, Edges)
    taps = (
        gaussian_kernel(sigma, space.shape)
        if kernel is None
        else checked_kernel(kernel, space.shape)
    )
    return Convolution(space, taps, edges == "periodic")
