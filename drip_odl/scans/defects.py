"""Faults of single detector pixels: noise, gaps and stuck pixels."""

import numpy as np
from scipy import ndimage

_MAD = 1.4826  # from the median of |noise| to its standard deviation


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
    return _MAD * np.minimum.accumulate(np.min(each, axis=0)[::-1])[::-1] / 70**0.5


def stuck_pixels(sinogram: np.ndarray, noise: float) -> np.ndarray:
    """Per bin: whether it jumps from both neighbours in most views, as no object does."""
    some = sinogram[:: -(-len(sinogram) // 100)]
    smooth = ndimage.median_filter(some, (1, 5), mode="mirror")
    slopes = ndimage.maximum_filter1d(np.abs(np.diff(smooth, axis=1, prepend=smooth[:, :1])), 5)
    least = max(6 * noise, 0.01 * float(np.ptp(smooth)))
    return np.mean(np.abs(some - smooth) > least + 2 * slopes, axis=0) > 0.6


def filled(sinogram: np.ndarray, unusable: np.ndarray) -> np.ndarray:
    """Interpolated along the detector, and across the views for a view that is lost."""
    result, lost = sinogram.copy(), unusable.mean(1) > 0.5
    for values, gaps in (
        (result, unusable & ~lost[:, None]),
        (result.T, (unusable & lost[:, None]).T),
    ):
        for line in np.flatnonzero(gaps.any(1) & ~gaps.all(1)):
            missing, known = np.flatnonzero(gaps[line]), np.flatnonzero(~gaps[line])
            values[line, missing] = np.interp(missing, known, values[line, known])
    return result
