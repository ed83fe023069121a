"""Rings too wide to tell from the object in the sinogram alone.

They add up over the views, so a model that expects white noise takes them for structure. A draft
that is told of more noise leaves them in its residual instead.
"""

from dataclasses import replace

import numpy as np
from scipy import fft, ndimage

from drip_odl.scans.rings import FEWEST_VIEWS
from drip_odl.scans.stripe_bands import scatter_between_parts
from drip_odl.tomography.pyramid import Errors, Pyramid

_COHERENT = 0.1  # of the views: the draft is told of the noise that would weigh as much
_WORTHWHILE = 0.5  # that noise's variance, over that of the other errors
_CAUTION = 2.0
_MOST_DEVIATIONS = 2.0
_BANDS = 24


def wide_offsets(
    pyramid: Pyramid, values: np.ndarray, errors: Errors, spread: np.ndarray
) -> np.ndarray:
    """(slices, 1, bins), where each slice's pixels had independent offsets of σ = `spread`."""
    level, (slices, _, bins) = pyramid.levels[0], values.shape
    offsets = np.zeros((slices, 1, bins), "float32")
    if not spread.any():
        return offsets
    scan = level.data(values)
    views, coarse_bins = scan.values.shape[1:]
    spread = spread * (coarse_bins / bins) ** 0.5
    added = _COHERENT * views * spread**2
    ringed = np.flatnonzero(added > _WORTHWHILE * errors.total(scan).numpy() ** 2)
    if views < FEWEST_VIEWS or not len(ringed):
        return offsets
    cautious = replace(errors, misfit=np.sqrt(errors.misfit**2 + added))
    draft = pyramid.drafts(values[ringed], cautious[ringed])
    residuals = scan.values[ringed] - level.fast(draft)[:, 0].cpu().numpy()
    places, coarse_places = ((np.arange(n) + 0.5) / n for n in (bins, coarse_bins))
    for i, residual in zip(ringed, residuals, strict=True):
        offsets[i] = np.interp(places, coarse_places, _stripes(residual, spread[i]))
    return offsets


def _stripes(residual: np.ndarray, spread: float) -> np.ndarray:
    """The mean view, held to what such offsets can be. The rest is detail that the draft lacks."""
    mean, limit = residual.mean(0), _MOST_DEVIATIONS * spread
    doubt = _CAUTION * scatter_between_parts(residual, np.mean)
    steady = (mean * spread**2 / (spread**2 + doubt)).clip(-limit, limit)
    power = ndimage.gaussian_filter1d(fft.dct(mean, norm="ortho") ** 2, len(mean) / _BANDS)
    return fft.idct(fft.dct(steady) * spread**2 / power.clip(spread**2))
