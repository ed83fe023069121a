"""A sinogram's white noise, and how it grows where fewer photons get through."""

import math

import numpy as np
from scipy import ndimage

_MAD = 1.4826  # from the median of |noise| to its standard deviation
_MEDIAN_ERROR = 1.6  # relative, times the root of the number of overlapping differences
_CLEARLY = 4  # standard errors
_LEAST_RISE = 0.2  # of log σ, from the faintest rays to the strongest; less is not worth weights
_MOST_RISE = math.log(50)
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
    each = [[np.median(np.abs(d.ravel()[part])) for part in parts] for d in differences]
    # Noise never falls with depth, so a faint part that seems noisier is full of edges.
    least = np.minimum.accumulate(np.min(each, axis=0)[::-1])[::-1]
    # The least of several medians is too low by chance, so it only bounds each part's own.
    chance = 1 + _MEDIAN_ERROR / max(1, len(parts[-1])) ** 0.5
    return _MAD * np.minimum(each[0], chance * least) / 70**0.5


def noise_law(sinogram: np.ndarray, noise: np.ndarray) -> dict[str, float]:
    """From `white_noise`: its root mean square, and the share of its variance that grows.

    That part's σ goes as exp(growth · value). The object's own detail passes for noise too, so
    it is held to what the faintest rays and the photons' statistics allow.
    """
    overall, photons, growth = float(np.sqrt(np.mean(noise**2))), 0.0, 0.0
    smooth = _depths(sinogram)
    depths = np.quantile(smooth, (np.arange(len(noise)) + 0.5) / len(noise)) - smooth.min()
    if noise.min() > 0 and depths[-1] > depths[0]:
        slope = float(np.polyfit(depths, np.log(noise), 1)[0])
        chance = _CLEARLY * _MEDIAN_ERROR * (len(noise) / sinogram.size) ** 0.5
        if slope * np.ptp(depths) > max(_LEAST_RISE, chance):
            growth = min(slope, _POISSON)
            faintest = np.exp(np.sort(np.log(noise) - growth * depths)[:2].mean())
            photons = float(faintest * np.sqrt(np.mean(_rise(smooth, growth) ** 2)))
    # The few deepest rays can hold much of the noise, and the median of their part leaves them out.
    overall = max(overall, photons)
    share = (photons / overall) ** 2 if photons else 0.0
    return {"white_noise": overall, "photon_share": share, "noise_growth": growth}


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
