"""Offsets of single detector pixels: stripes in the sinogram, and rings in the image.

An object's detail moves across the detector and an offset stays, so what the views share holds only
the offsets, except where parts of the scan disagree. Filters that smooth the sinogram itself, as
algotom's do, take the object's finest detail with them.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from drip_odl.errors import blame
from drip_odl.scans.air import edge_levels
from drip_odl.scans.stripe_bands import (
    CAUTION,
    MEDIAN_SQUARE,
    PARTS,
    best_mirror,
    common_offsets,
    scatter_between_parts,
)

FEWEST_VIEWS = 2 * PARTS
_ROUGHNESS = 6 / 70  # the variance of second differences of white noise, over that of fourth ones
_SYMMETRIC, _CHANCE = 0.75, 8.0  # a correlation, and the most of one by chance times √bins
_WIDTHS = (1, 2, 3)
_FAINT = 0.03  # of the strongest line integral
_CLEARANCE, _WIDEST = 5, 12  # bins
_LEAST_AIR = 0.4  # of a bin's views
_MOST_DEVIATIONS = 6  # beyond, it is an edge that stands still


class Rings(NamedTuple):
    offsets: np.ndarray  # per bin
    spread: float  # the σ that every pixel's offset has, lone strong ones aside


def find_rings(sinogram: np.ndarray, arc_deg: float) -> Rings:
    """None unless the parts of the scan agree on them."""
    if len(sinogram) < FEWEST_VIEWS:
        return Rings(np.zeros(sinogram.shape[1], "float32"), 0.0)
    bends = np.diff(sinogram.astype(float), 2, axis=1)
    doubt = CAUTION * scatter_between_parts(bends, np.median)
    bends = np.median(bends, axis=0)
    # What is round about the axis bends every view alike too: on both sides, or smoothly.
    mirrored = _mirrored(bends)
    lone = _lone_offsets(bends, doubt + _beyond(bends**2, doubt), mirrored)
    doubt += CAUTION * ndimage.uniform_filter1d(mirrored**2, 5).clip(0)
    common = min(_beyond(bends**2, doubt), _beyond(_ROUGHNESS * np.diff(bends, 2) ** 2, doubt))
    spread = (common / 6) ** 0.5
    return Rings(
        (lone + common_offsets(sinogram - lone, arc_deg, spread)).astype("float32"), spread
    )


def _beyond(squares: np.ndarray, doubt: np.ndarray) -> float:
    """The usual variance that chance does not explain."""
    return max(0, float(np.median(squares) / MEDIAN_SQUARE - np.median(doubt)))


def _mirrored(bends: np.ndarray) -> np.ndarray:
    """Their mirror image about the place where it matches them, or zero if none clearly does."""
    (place, match), count = best_mirror(bends), len(bends)
    if match <= min(_SYMMETRIC, _CHANCE / count**0.5):
        return np.zeros(count)
    return ndimage.shift(bends[::-1], place + 1 - count, order=0)


def _lone_offsets(bends: np.ndarray, variance: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Strong ones of a few bins. Unlike an edge, they come back to the curve that they left."""
    offsets = np.zeros(len(bends) + 2)
    for width in _WIDTHS:
        shape = np.diff(np.pad(np.ones(width), 3), 2)
        windows = sliding_window_view(np.pad(bends - np.diff(offsets, 2), 1), len(shape))
        noise = sliding_window_view(np.pad(variance, 1), len(shape)).sum(1)
        across = sliding_window_view(np.pad(mirrored**2, 1), len(shape)).sum(1)
        heights = windows @ shape / (shape @ shape)
        explained = heights**2 * (shape @ shape)
        rest = (windows**2).sum(1) - explained
        for start in np.flatnonzero(
            (explained > 12 * noise + 4 * across) & (rest < 0.02 * explained + 2 * noise)
        ):
            offsets[start + 2 : start + 2 + width] += heights[start]
    return offsets


def air_stripes(sinogram: np.ndarray, noise: float) -> np.ndarray:
    """Beside the object, wider stripes show too, and how they drift as the flats grow old."""
    lowest, level = np.quantile(edge_levels(sinogram).min(0), [0.02, 0.5])
    band = max(6 * noise, _FAINT * (np.quantile(sinogram, 0.995) - level))
    air = ~ndimage.maximum_filter1d(abs(sinogram - level) > band, 2 * _CLEARANCE + 1)
    known = air.mean(0) >= _LEAST_AIR
    # A plate is even too in many views, but the air shows beside it in others.
    if len(sinogram) < FEWEST_VIEWS or known.sum() < 4 * _CLEARANCE or level - lowest > band:
        return np.zeros_like(sinogram)
    air, trends = air[:, known], np.vander(np.linspace(-1, 1, len(sinogram)), 2, increasing=True)
    gram = np.einsum("vi,vj,vb->bij", trends, trends, air, optimize=True)
    values = (sinogram[:, known] - level) * air
    lines = np.linalg.solve(gram, (values.T @ trends)[..., None])[..., 0]
    # Noise and the detail of faint objects. The source's flicker is the same in all bins.
    rest = values - trends @ lines.T * air
    rest -= air * rest.sum(1, keepdims=True) / air.sum(1, keepdims=True).clip(1)
    scatter = (rest**2).sum(0) / (air.sum(0) - 2)
    # A running median keeps what is wider than a stripe, edges included: a faint holder.
    lines -= ndimage.median_filter(lines, (2 * _WIDEST + 1, 1))
    variance = np.median(lines[:, 0] ** 2 / MEDIAN_SQUARE - CAUTION * scatter / air.sum(0))
    stripes = np.zeros_like(sinogram)
    if variance > 0:
        doubt = (scatter / variance)[:, None, None] * np.eye(2)
        lines = np.linalg.solve(gram + doubt, gram @ lines[..., None])
        limit = _MOST_DEVIATIONS * variance**0.5
        stripes[:, known] = (trends @ lines[..., 0].T).clip(-limit, limit)
    return stripes


def strong_stripes(sinogram: np.ndarray) -> np.ndarray:
    """What algotom's filters remove: also wide stripes, and those that come and go."""
    # It takes a second to import.
    from algotom.prep.removal import remove_large_stripe, remove_stripe_based_sorting

    # Its own windows, 51 and 21 bins, would take a small detector's object with the stripes.
    bins = sinogram.shape[1]
    large, small = min(51, max(3, bins // 16 * 2 + 1)), min(21, bins // 128 * 2 + 3)
    with blame("The rings cannot be filtered", "Leave out --rings strong."):
        levelled = remove_large_stripe(sinogram, size=large, norm=False)
        return sinogram - remove_stripe_based_sorting(levelled, small)
