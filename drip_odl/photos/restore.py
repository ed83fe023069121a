"""A photograph deblurred in overlapping tiles."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.fft import next_fast_len
from scipy.signal import oaconvolve
from torch import Tensor

from drip_odl.fitting.noise import LEAST_NOISE_LEVEL, estimate_noise
from drip_odl.fitting.preconditioners import FourierBasis, preconditioner
from drip_odl.fitting.result import FIT_MARGIN
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.models.base import Model
from drip_odl.operators import blur
from drip_odl.photos.continuation import made_periodic

_TILE = 295  # larger tiles leave the cache, and smaller ones overlap more
_LEAST_OVERLAP = 24
_FADING_BAND = (0.003, 0.03)  # of the blur's gain: the image has faded, JPEG has not yet cut in


@dataclass(frozen=True)
class Restored:
    image: Tensor
    sigma: float  # the root mean square over the tiles
    residual_over_noise: float | None  # None if the kernel reaches past the edge from every pixel

    @property
    def fits(self) -> bool:
        return self.residual_over_noise is None or self.residual_over_noise <= FIT_MARGIN


def restore(
    model: Model,
    photo: Tensor,
    kernel: np.ndarray,
    sigma: float | None = None,
    least_sigma: float = 0.0,
    track: Callable[[list], Iterable] = iter,
) -> Restored:
    """`photo` is (colours, rows, columns). The noise is estimated per tile unless given."""
    overlap = max(_LEAST_OVERLAP, *kernel.shape)
    spans = [_spans(side, overlap) for side in photo.shape[1:]]
    sides = [each[0].stop for each in spans]
    period = tuple(4 * next_fast_len(math.ceil((side + overlap) / 4), real=True) for side in sides)
    A = wrap(blur(period, kernel=kernel))
    transfer = A.operator.transfer_function
    blend = torch.outer(*(_taper(side, overlap) ** 2 for side in sides)).to(photo)
    image = torch.zeros_like(photo)
    weight, variance = torch.zeros_like(photo[0]), torch.zeros_like(photo[0])
    for rows, columns in track(list(itertools.product(*spans))):
        tile = photo[:, rows, columns]
        noise = max(least_sigma, _noise(A, tile)) if sigma is None else sigma
        data = made_periodic(tile, transfer, period, noise, max(kernel.shape) // 2)
        sharp = model.reconstruct(A, data[None], noise).image[0, :, : sides[0], : sides[1]]
        image[:, rows, columns].addcmul_(blend, sharp)
        weight[rows, columns] += blend
        variance[rows, columns] += blend * noise**2
    image /= weight
    noise = float((variance / weight).mean().sqrt())
    return Restored(image, noise, _residual_over_noise(image, photo, kernel, noise))


def _spans(side: int, overlap: int) -> list[slice]:
    count = max(1, math.ceil((side - overlap) / (max(_TILE, 6 * overlap) - overlap)))
    length = math.ceil((side + (count - 1) * overlap) / count)
    return [
        slice(first, first + length) for first in np.linspace(0, side - length, count, dtype=int)
    ]


def _taper(side: int, width: float) -> Tensor:
    """Rises from almost 0 at each end to 1 at `width` from it."""
    position = torch.arange(side) + 0.5
    return (math.pi / 2 * (position.minimum(side - position) / width).clamp(max=1)).sin() ** 2


def _noise(A: LinearMap, tile: Tensor) -> float:
    """The larger of the white noise and the noise where deblurring magnifies it most.

    Compression and demosaicing remove the finest noise, and gather the rest in the brightness.
    Going by the finest alone would ask for a fit so close that the rest is let into the image.
    """
    rows, columns = tile.shape[1:]
    window = torch.outer(*(_taper(side, side / 4) for side in (rows, columns))).to(tile)
    data = tile.new_zeros(len(tile), *A.domain_shape)
    data[:, :rows, :columns] = window * (tile - tile.mean((1, 2), keepdim=True))
    data *= math.sqrt(A.domain_size) / window.norm()
    brightness = data.sum(0, keepdim=True) / math.sqrt(len(data))
    basis = preconditioner(A)
    assert isinstance(basis, FourierBasis)
    power, energy, counts = basis.spectrum(brightness)
    band = (power > _FADING_BAND[0] ** 2) & (power < _FADING_BAND[1] ** 2)
    fading = energy[:, band].sum() / counts[band].sum().clamp(min=1)
    return max(float(estimate_noise(A, data[None])), float(fading.sqrt()))


def _residual_over_noise(
    image: Tensor, photo: Tensor, kernel: np.ndarray, sigma: float
) -> float | None:
    """Measured on the joined image, at the pixels whose blur lies wholly inside it."""
    if np.greater(kernel.shape, photo.shape[1:]).any():
        return None
    inner = tuple(
        slice((n - 1) // 2, side - n // 2)
        for n, side in zip(kernel.shape, photo.shape[1:], strict=True)
    )
    squares = [
        np.square(oaconvolve(sharp, kernel.astype("float32"), "valid") - seen[inner]).mean()
        for sharp, seen in zip(image.cpu().numpy(), photo.cpu().numpy(), strict=True)
    ]
    floor = LEAST_NOISE_LEVEL * float(photo.abs().max()) + 1e-30
    return math.sqrt(np.mean(squares)) / max(sigma, floor)
