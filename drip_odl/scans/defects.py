"""Faults of single detector pixels: noise, gaps, stuck pixels, and offsets that make rings."""

import numpy as np
from scipy import ndimage

_MAD = 1.4826  # from the median of |noise| to its standard deviation
_RING_WIDTH = 15  # bins of the median filter; stripes up to half as wide are removed
_MOST_RING_VIEWS = 400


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
    return _MAD * np.min(each, axis=0) / 70**0.5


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


def ring_offsets(sinogram: np.ndarray, forced: bool) -> np.ndarray:
    """Per bin. Zero, unless both halves of the scan show the same offsets or it is `forced`."""
    from algotom.prep.removal import remove_stripe_based_sorting  # takes a second to import

    some = sinogram[:: -(-len(sinogram) // _MOST_RING_VIEWS)]
    halves = [
        np.median(half - remove_stripe_based_sorting(half, _RING_WIDTH), axis=0)
        for half in np.array_split(some, 2)
    ]
    common, differing = ((halves[0] + sign * halves[1]) / 2 for sign in (1, -1))
    size, chance = (np.quantile(np.abs(values), 0.8) for values in (common, differing))
    if not forced and size <= 1.5 * chance:
        return np.zeros_like(common)
    # The object's own peaks survive the median too, but are larger, or differ between the halves.
    agreed = np.where(
        halves[0] * halves[1] > 0, np.minimum(np.abs(common), 2 * np.abs(halves).min(0)), 0
    )
    return np.sign(common) * (agreed if forced else agreed.clip(max=8 * size))
