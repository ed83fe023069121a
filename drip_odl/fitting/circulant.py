"""The convolution nearest to AᵀA: a ramp-like filter for CT, and a preconditioner at any size."""

import functools
import math
import weakref

import scipy.fft
import torch
from torch import Tensor

from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import RowMap, converted, white_noise
from drip_odl.memory import samples_per_pass

_PADDED = 1.25  # more saves no further steps
_PROBES = 16
_FLOOR = 2.0  # at 1, loose fits on a short arc cost an image 0.1 dB
_FINE_FLOOR = 0.5


class Circulant:
    def __init__(self, A: LinearMap) -> None:
        noise = white_noise(max(1, _PROBES // math.prod(A.domain_shape[:-2])), A.range_size).float()
        passes = noise.unflatten(1, A.range_shape).split(samples_per_pass(A.domain_size, "cpu"))
        images = [A.T(each) for each in passes]
        self._sides = [_period(images[0].movedim(axis, 0)) for axis in (-2, -1)]
        spectra = (torch.fft.rfft2(each, self._sides).flatten(0, -3) for each in images)
        total = functools.reduce(torch.add, (each.abs().square().sum(0) for each in spectra))
        self._power = total / (len(noise) * A.domain_size)
        # With few views, a frequency is either unseen or seen about as well as a ray sees itself.
        # Its mean power is far less, and dividing by that would slow CGLS down.
        self._one_ray = float(self._power.mean()) * A.domain_size / max(1, A.measurements)
        self._transposed = converted(self._power.T.contiguous())

    def inverse(self, alpha: Tensor, fine: bool = False) -> RowMap:
        """About (AᵀA + αI)⁻¹, for (n, *domain shape) and one α per row.

        With `fine`, it suits a fit that has mostly fine detail left to find.
        """
        long, wide = self._sides
        alpha = alpha + (_FINE_FLOOR if fine else _FLOOR) * self._one_ray
        # The real and imaginary parts each have their own, as a broadcast is not vectorised.
        weights = (long * wide * (self._transposed(alpha) + alpha[:, None, None])).reciprocal()
        weights = torch.stack([weights, weights], -1)[:, None]

        def apply(images: Tensor) -> Tensor:
            rows, columns = images.shape[-2:]
            planes = images.reshape(len(images), -1, rows, columns)
            spectra = torch.fft.fft(torch.fft.rfft(planes, wide).mT, long)
            torch.view_as_real(spectra).mul_(weights)
            lines = torch.fft.ifft(spectra, norm="forward")[..., :rows].mT
            padded = torch.fft.irfft(lines, wide, norm="forward")
            return padded[..., :columns].contiguous().view(images.shape)

        return apply

    def point_spread(self) -> Tensor:
        """With its peak at [0, 0]."""
        return torch.fft.irfft2(self._power, self._sides)


def _period(lines: Tensor) -> int:
    """Longer than the axis of `lines`, unless the operator joins its ends as it does neighbours."""
    across, beside = ((lines[0] * lines[other]).sum().abs() for other in (-1, 1))
    if across > beside / 2:
        return len(lines)
    return scipy.fft.next_fast_len(int(_PADDED * len(lines)), real=True)


_found: weakref.WeakKeyDictionary[LinearMap, Circulant] = weakref.WeakKeyDictionary()


def circulant(A: LinearMap) -> Circulant:
    A = A.slice_map or A
    A = A.stand_in or A
    if A not in _found:
        _found[A] = Circulant(A)
    return _found[A]
