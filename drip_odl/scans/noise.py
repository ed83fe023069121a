"""A sinogram's noise: its size, its blur, and how it grows where fewer photons get through."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

_MAD = 1.4826  # from the median of |noise| to its standard deviation
_MEDIAN_ERROR = 1.6  # relative, times the root of the number of overlapping differences
_CLEARLY = 4  # standard errors
_LEAST_RISE = 0.2  # of log σ, from the faintest rays to the strongest; less is not worth weights
_MOST_RISE = math.log(50)
_SPAN = 4  # bins
_LEAST_BLUR, _SURE_BLUR = 0.1, 0.3  # by how much distant bins differ more than neighbours
_MOST_HIDDEN = 20.0
_BARELY = 1.5  # bins
_AIR = 0.03  # of the strongest line integral
_POISSON = 0.5  # the slope of log σ against the line integral


def white_noise(sinogram: np.ndarray) -> np.ndarray:
    """σ of each sixth of the entries, from the faintest to the strongest.

    Fourth differences leave noise and a few edges, and a median drops the edges.
    """
    differences = [np.diff(sinogram, 4, axis=1)]
    if len(sinogram) > 8:  # rings and sharp textures cancel between close views
        differences.append(np.diff(differences[0], axis=0, append=differences[0][-2:-1]) / 2**0.5)
    order = np.argsort(ndimage.uniform_filter1d(sinogram, 9)[:, 2:-2], axis=None)
    parts = np.array_split(order, 6)
    each = [[_deviation(d.ravel()[part]) for part in parts] for d in differences]
    # Noise never falls with depth, so a faint part that seems noisier is full of edges.
    least = np.minimum.accumulate(np.min(each, axis=0)[::-1])[::-1]
    # The least of several medians is too low by chance, so it only bounds each part's own.
    chance = 1 + _MEDIAN_ERROR / max(1, len(parts[-1])) ** 0.5
    return np.minimum(each[0], chance * least) / 70**0.5


def noise_blur(sinogram: np.ndarray, angles_deg: np.ndarray, sharp: float) -> tuple[float, float]:
    """The noise of one bin, and of sums of a few, over the `sharp` one of the faintest rays.

    A scintillator spreads each photon over several bins, but never into the next view.
    """
    changes, quiet = _without_object(sinogram, angles_deg)
    pairs, span = quiet[1:] & quiet[:-1], min(_SPAN, quiet.sum() // 2)
    if pairs.sum() < 2 or sharp == 0:
        return 1.0, 1.0
    # Differences along the detector leave the source's flicker out.
    steps, changes = np.diff(changes)[:, pairs], changes[:, quiet]
    sums = sliding_window_view(changes, span, axis=1).sum(2) / span**0.5
    apart = min(2 * _SPAN, changes.shape[1] // 2)
    one, few = (_deviation(v[:, apart:] - v[:, :-apart]) / 2**0.5 for v in (changes, sums))
    chance = 2 * _MEDIAN_ERROR / steps.size**0.5
    if one <= _deviation(steps) / 2**0.5 * (1 + np.clip(chance, _LEAST_BLUR, _SURE_BLUR)):
        return 1.0, 1.0
    factors = np.clip([one / sharp, np.clip(few, one, span**0.5 * one) / sharp], 1, _MOST_HIDDEN)
    return float(factors[0]), float(factors[1])


def _without_object(sinogram: np.ndarray, angles_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Changes between views, and the bins in which they are only noise."""
    changes = np.diff(sinogram, axis=0) / 2**0.5
    levels = ndimage.median_filter(np.quantile(sinogram, 0.9, axis=0), 3, mode="mirror")
    scatter = _deviation(changes[:, levels <= np.quantile(levels, 0.03)])
    air = levels <= min(levels.min(), _AIR * levels.max()) + 4 * scatter
    motion = len(levels) / 2 * np.deg2rad(np.median(np.diff(angles_deg)))
    if air.sum() >= _SPAN or motion > _BARELY or len(sinogram) <= 8:
        return changes, air
    return np.diff(sinogram, 4, axis=0) / 70**0.5, levels <= np.quantile(levels, 1 / 6)


def _deviation(values: np.ndarray) -> float:
    return _MAD * float(np.median(np.abs(values)))


def noise_law(
    sinogram: np.ndarray, noise: np.ndarray, blur: tuple[float, float]
) -> dict[str, float]:
    """From `white_noise` and `noise_blur`: the root mean square, and how it is distributed.

    The object's own detail passes for noise too, so the photons' part is held to what the faintest
    rays allow. Its σ goes as exp(growth · value).
    """
    photons, growth, smooth = float(noise[0]), 0.0, _depths(sinogram)
    depths = np.quantile(smooth, (np.arange(len(noise)) + 0.5) / len(noise)) - smooth.min()
    if noise.min() > 0 and depths[-1] > depths[0]:
        slope = float(np.polyfit(depths, np.log(noise), 1)[0])
        chance = _CLEARLY * _MEDIAN_ERROR * (len(noise) / sinogram.size) ** 0.5
        if slope * np.ptp(depths) > max(_LEAST_RISE, chance):
            growth = min(slope, _POISSON)
            faintest = np.exp(np.sort(np.log(noise) - growth * depths)[:2].mean())
            photons = float(faintest * np.sqrt(np.mean(_rise(smooth, growth) ** 2)))
    # The few deepest rays can hold much of the noise, and the median of their part leaves them out.
    rest = max(0, float(np.mean(noise**2)) - photons**2)
    one, few = (rest + (factor * photons) ** 2 for factor in blur)
    return {
        "white_noise": one**0.5,
        "noise_width": few / one if one else 1.0,
        "photon_share": 1 - rest / few if few else 0.0,
        "noise_growth": growth,
    }


def in_one_value(noise: Any, width: Any, averaged: float) -> Any:
    """σ of a mean of `averaged` bins that share their noise; `noise` would be that of many."""
    return noise / (averaged + width - 1) ** 0.5


def relative_noise(values: np.ndarray, growth: np.ndarray) -> np.ndarray:
    """σ of each entry of (slices, views, bins), with a root mean square of one in each slice."""
    rise = _rise(_depths(values), growth[:, None, None])
    return rise / np.sqrt(np.mean(rise**2, axis=(1, 2), keepdims=True))


def _depths(values: np.ndarray) -> np.ndarray:
    """Weights that followed each ray's own noise would favour the rays that read low."""
    return ndimage.uniform_filter1d(values, 3)


def _rise(depths: np.ndarray, growth: np.ndarray | float) -> np.ndarray:
    least = depths.min(axis=(-2, -1), keepdims=True)
    return np.exp(np.minimum(growth * (depths - least), _MOST_RISE))
