"""A ray transform through the Fourier slice theorem, for large images.

It costs N² log N where tracing rays costs N² per view, and needs little set-up. It has an exact
transpose, but only approximates ASTRA's values: it leaves out their aliasing.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.fft
import scipy.sparse
import scipy.special
import torch
from odl.applications import tomo
from torch import Tensor

from drip_odl.linear.products import (
    Product,
    chain,
    converted,
    either,
    in_groups,
    matrix_product,
    scaling,
)
from drip_odl.linear.ray_geometry import RayGeometry, ray_geometry

_TAPS = 4
_BETA = 8.996  # of the Kaiser-Bessel window, for 4 taps on a doubled grid (Beatty et al., 2005)
_EDGE = 2  # columns of the half spectrum that the taps reach beyond either end
_SINGLY_FROM = 128**2  # pixels; on a CPU, a batch of such images takes up to twice as long
_FAN_STEP = 0.7  # in pixels, between the parallel rays that a fan is interpolated from


def gridded_product(ray: tomo.RayTransform) -> Product:
    geometry = ray_geometry(ray)
    angles, offsets = _lines(geometry)
    if geometry.parallel:
        step = offsets[0, 1] - offsets[0, 0]
        product = _parallel(geometry.shape, angles[:, 0], offsets[:, 0], step, geometry.bins)
    else:
        product = _fan(geometry.shape, angles, offsets)
    product = chain(scaling(geometry.pixel_size), product)
    if math.prod(geometry.shape) < _SINGLY_FROM:
        return product
    singly = in_groups(product, 1)
    return either(lambda rows: singly if rows.is_cpu else product)


def _lines(geometry: RayGeometry) -> tuple[np.ndarray, np.ndarray]:
    """θ and s of each ray, as (views, bins): the line row · cos θ + column · sin θ = s."""
    beam, centre, step = (geometry.vectors.reshape(-1, 3, 2) @ [1j, -1]).T[..., None]
    points = centre + step * (np.arange(geometry.bins) - (geometry.bins - 1) / 2)
    normals = 1j * (beam if geometry.parallel else points - beam)
    normals = normals / np.abs(normals) * np.sign((normals * step.conj()).real)
    return np.angle(normals), (points * normals.conj()).real


def _fan(shape: tuple[int, int], angles: np.ndarray, offsets: np.ndarray) -> Product:
    turns, angles = np.divmod(angles, np.pi)
    offsets = offsets * (1 - 2 * (turns % 2))  # half a turn on, a line is the same with −s
    spacing, least = 2 / max(shape), offsets.min() - 2 * _FAN_STEP
    bins = math.ceil((offsets.max() - least) / _FAN_STEP) + 3
    view, across = _taps(angles.ravel() / spacing + 1, _cubic)
    needed = np.flatnonzero(np.bincount(view.ravel()))
    interpolation = _separable(
        (np.searchsorted(needed, view), across),
        _taps((offsets.ravel() - least) / _FAN_STEP, _cubic),
        (len(needed), bins),
    )
    first = np.full(len(needed), least)
    return chain(interpolation, _parallel(shape, (needed - 1) * spacing, first, _FAN_STEP, bins))


def _parallel(
    shape: tuple[int, int], angles: np.ndarray, first: np.ndarray, step: float, bins: int
) -> Product:
    """Views whose bins lie at s = first, first + step, and so on."""
    reach = max(np.abs(first).max(), np.abs(first + step * bins).max())
    period = max(bins, math.ceil((reach + math.hypot(*shape) / 2 + 4) / step))
    length = scipy.fft.next_fast_len(period, real=True)
    count = math.ceil(length * min(1, step) / 2)
    cycles = np.arange(count) / (length * step)  # per pixel
    # The image is real, so a slice in the other half of its spectrum is the conjugate.
    sign = np.where(np.sin(angles) < 0, -1, 1)[:, None]
    down, across = (sign * f(angles)[:, None] * cycles for f in (np.cos, np.sin))
    sides = [2 * scipy.fft.next_fast_len(side) for side in shape]
    grid = (sides[1] // 2 + 1 + 2 * _EDGE, sides[0])
    rows, row_weights = _taps(down.ravel() * sides[0], _kaiser_bessel)
    columns, column_weights = _taps(across.ravel() * sides[1], _kaiser_bessel)
    sampling = _separable((columns + _EDGE, column_weights), (rows % sides[0], row_weights), grid)

    # The pixel at shape // 2 is moved to the origin, which is half a pixel off on an even side.
    off = [side // 2 - (side - 1) / 2 for side in shape]
    phase = cycles * first[:, None] - sign * (down * off[0] + across * off[1])
    footprint = np.sinc(np.maximum(np.abs(down), np.abs(across))) ** 2  # of linear interpolation
    factor = converted(
        torch.view_as_real(torch.tensor(footprint * np.exp(2j * np.pi * phase) / step))
    )
    # At full size, since a broadcast over the frequencies is not vectorised.
    signs = converted(torch.tensor(np.stack([np.ones_like(sign), sign], -1)).repeat(1, count, 1))
    spectrum = _half_spectrum(shape, sides)

    def forward(images: Tensor) -> Tensor:
        samples = _pairwise(sampling.forward, spectrum.forward(images)).unflatten(1, (-1, count))
        slices = _complex(samples * signs(images)) * _complex(factor(images))
        return torch.fft.irfft(slices, length)[..., :bins].flatten(1)

    def transpose(data: Tensor) -> Tensor:
        slices = torch.fft.rfft(data.unflatten(1, (-1, bins)), length, norm="forward")[..., :count]
        slices[..., 1:] *= 2
        samples = torch.view_as_real(slices * _complex(factor(data)).conj()) * signs(data)
        return spectrum.transpose(_pairwise(sampling.transpose, samples.flatten(1, 2)))

    return Product(forward, transpose)


def _half_spectrum(shape: tuple[int, int], sides: list[int]) -> Product:
    """The FFT of the padded image, divided first by the window's own transform."""
    places = [(np.arange(n) - n // 2) / side for n, side in zip(shape, sides, strict=True)]
    roots = [np.sqrt(_BETA**2 - (np.pi * _TAPS * place) ** 2) for place in places]
    taper = converted(torch.tensor(np.outer(*(root / np.sinh(root) / _TAPS for root in roots))))
    (above, left), (rows, columns) = (n // 2 for n in shape), sides

    def wrapped(values: Tensor, axis: int, before: int, side: int) -> Tensor:
        head, tail = values.tensor_split([before], axis)
        gap = list(values.shape)
        gap[axis] = side - gap[axis]
        return torch.cat([tail, values.new_zeros(gap), head], axis)

    def unwrapped(values: Tensor, axis: int, before: int, kept: int) -> Tensor:
        ends = values.narrow(axis, -before, before), values.narrow(axis, 0, kept - before)
        return torch.cat(ends, axis)

    def forward(images: Tensor) -> Tensor:
        half = torch.fft.rfft(wrapped(images.unflatten(1, shape) * taper(images), 2, left, columns))
        low, high = half[..., 1 : 1 + _EDGE], half[..., -1 - _EDGE : -1]
        half = torch.cat([low.flip(2).conj(), half, high.flip(2).conj()], 2)
        return torch.view_as_real(torch.fft.fft(wrapped(half.mT, 2, above, rows))).flatten(1, 2)

    def transpose(values: Tensor) -> Tensor:
        spectra = torch.fft.ifft(_complex(values).unflatten(1, (-1, rows)), norm="forward")
        whole = unwrapped(spectra, 2, above, shape[0]).mT
        half = whole[..., _EDGE:-_EDGE].contiguous()
        half[..., 1 : 1 + _EDGE] += whole[..., :_EDGE].flip(2).conj()
        half[..., -1 - _EDGE : -1] += whole[..., -_EDGE:].flip(2).conj()
        half[..., 1:-1] *= 0.5
        images = unwrapped(torch.fft.irfft(half, columns, norm="forward"), 2, left, shape[1])
        return (images * taper(images)).flatten(1)

    return Product(forward, transpose)


def _complex(pairs: Tensor) -> Tensor:
    return torch.view_as_complex(pairs.contiguous())


def _pairwise(function: Callable[[Tensor], Tensor], pairs: Tensor) -> Tensor:
    """A real map on the real and the imaginary parts of (n, entries, 2)."""
    return function(pairs.transpose(0, 1).flatten(1).T).T.unflatten(1, (-1, 2)).transpose(0, 1)


def _kaiser_bessel(distance: np.ndarray) -> np.ndarray:
    return scipy.special.i0(_BETA * np.sqrt((1 - (2 * distance / _TAPS) ** 2).clip(0)))


def _cubic(t: np.ndarray) -> np.ndarray:
    return np.where(t < 1, (1.5 * t - 2.5) * t**2 + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)


Taps = tuple[np.ndarray, np.ndarray]


def _taps(places: np.ndarray, kernel: Callable[[np.ndarray], np.ndarray]) -> Taps:
    """The grid points around each place, and their weights."""
    below, steps = np.floor(places), np.arange(_TAPS, dtype="int32") - 1
    table = kernel(np.abs(np.linspace(0, 1, 4097)[:, None] - steps)).astype("float32")
    return below.astype("int32")[:, None] + steps, table[
        np.rint((places - below) * 4096).astype(int)
    ]


def _separable(slow: Taps, fast: Taps, grid: tuple[int, int]) -> Product:
    """Interpolation from a grid in C order."""
    columns = slow[0][:, :, None] * np.int32(grid[1]) + fast[0][:, None]
    weights = slow[1][:, :, None] * fast[1][:, None]
    starts = np.arange(0, columns.size + 1, _TAPS**2, dtype="int32")
    entries = (weights.ravel(), columns.ravel(), starts)
    return matrix_product(scipy.sparse.csr_matrix(entries, (len(columns), math.prod(grid))))
