"""The offsets that all of a detector's pixels have, found in one band of widths after another.

A scintillator or a beam that has drifted since the flats makes neighbouring pixels err alike, so
each band has a strength of its own. It is read from the part of the mean view that does not mirror
itself about any place, as the shadow of all that is round about the axis does.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

PARTS = 6
CAUTION = 3.0  # times the variance that the parts show, as neighbouring views err alike
MEDIAN_SQUARE = 0.455  # of a unit normal variable
_MOST_VIEWS = 60  # means of neighbours
_FINEST = 0.7  # bins: the σ of the first Gaussian
_WIDEST = 0.02  # of the way that the rim travels; what is wider stands still in any object
_LEAK = 0.4  # of the mirrored power: what is nearly round is only nearly mirrored
_EXCESS = 3.0  # a band that is locally this much stronger than expected holds the object


def scatter_between_parts(values: np.ndarray, average: Callable[..., np.ndarray]) -> np.ndarray:
    """Per bin: the variance of the `average` over the views, as parts of the scan show it."""
    parts = np.array([average(part, axis=0) for part in np.array_split(values, PARTS)])
    return ndimage.uniform_filter1d(parts.var(0, ddof=1), 5).clip(0) / PARTS


def best_mirror(profile: np.ndarray) -> tuple[int, float]:
    """The sum of a bin and its mirror image where the two halves match best, and how well."""
    limit = np.quantile(np.abs(profile), 0.75)  # any single strong offset is its own mirror image
    mild = profile.clip(-limit, limit)
    matches = np.convolve(mild, mild)
    return int(matches.argmax()), float(matches.max() / max(mild @ mild, 1e-300))


def common_offsets(sinogram: np.ndarray, arc_deg: float, spread: float) -> np.ndarray:
    """Per bin. They include independent ones of σ = `spread`, even where the object hides them."""
    groups = np.array_split(sinogram, min(len(sinogram), _MOST_VIEWS))
    views = np.array([group.mean(0, dtype=float) for group in groups])
    bins = sinogram.shape[1]
    widest = _WIDEST * bins / 2 * np.deg2rad(min(arc_deg, 180))
    responses = _bands(spread * np.eye(1, bins, bins // 2), widest)
    found = [
        _stripes(*_steady(band, width), width, float((response**2).sum()))
        for (band, width), (response, _) in zip(_bands(views, widest), responses, strict=True)
    ]
    return np.sum(found, axis=0)


def _bands(views: np.ndarray, widest: float) -> Iterator[tuple[np.ndarray, float]]:
    """Differences of Gaussians, each with the σ of its wider one."""
    finer, width = views, _FINEST
    while width <= max(widest, _FINEST):
        # Beyond its ends, the shadow of a wide object goes on with the same slope.
        margin = int(4 * width) + 2
        padded = np.pad(views, ((0, 0), (margin, margin)), "reflect", reflect_type="odd")
        smooth = ndimage.gaussian_filter1d(padded, width)[:, margin:-margin]
        yield finer - smooth, width
        finer, width = smooth, 2 * width


def _odd(bins: float) -> int:
    return int(bins) // 2 * 2 + 1


def _steady(band: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """What all views share, and its variance. Those count most where the object is smooth."""
    detail = ndimage.uniform_filter((band - np.median(band, 0)) ** 2, (5, _odd(4 * width + 1)))
    weights = 1 / (detail + 1e-9 * detail.max() + 1e-200)
    steady = (weights * band).sum(0) / weights.sum(0)
    totals, pulls = (
        np.array([part.sum(0) for part in np.array_split(values, PARTS)])
        for values in (weights, weights * (band - steady))
    )
    variance = (pulls * (pulls / totals)).sum(0) / totals.sum(0) / (PARTS - 1)
    return steady, CAUTION * ndimage.uniform_filter1d(variance, _odd(4 * width + 2)).clip(0)


def _stripes(steady: np.ndarray, doubt: np.ndarray, width: float, least: float) -> np.ndarray:
    """Wiener's estimate of their part in `steady`, where their variance is at `least` this."""
    opposite = best_mirror(steady)[0] - np.arange(len(steady))
    paired = (opposite >= 0) & (opposite < len(steady))
    odd = np.where(paired, (steady - steady.take(opposite, mode="clip")) / 2, 0)
    doubt = np.where(paired, (doubt + doubt.take(opposite, mode="clip")) / 4, doubt)
    parts = np.stack([odd, steady - odd])
    unmirrored, mirrored = np.median(parts[:, paired] ** 2, axis=1) / MEDIAN_SQUARE
    variance = 2 * (unmirrored - np.median(doubt[paired])) - _LEAK * max(0, mirrored - unmirrored)
    expected = max(variance, least) * np.where(paired, 0.5, 1)
    local = ndimage.uniform_filter1d(parts**2, _odd(8 * width + 2))
    return (parts * expected / np.maximum(expected + doubt, local / _EXCESS).clip(1e-300)).sum(0)
