"""Faults of single detector pixels: gaps, stuck pixels and zingers."""

import math

import numpy as np
from scipy import ndimage

MOST_UNUSABLE = 0.3
_FRINGE = 0.2  # of the strongest line integral: how far refraction takes a ray beyond the air
_MOST_VIEWS = 0.6
_ROUNDING = 1e-4


def stuck_pixels(sinogram: np.ndarray, noise: float) -> np.ndarray:
    """Per bin: whether it jumps from both neighbours in most views, as no object does."""
    some = sinogram[:: -(-len(sinogram) // 100)]
    smooth, spikes = _spikes(some)
    return np.mean(spikes > _least_jump(smooth, noise), axis=0) > _MOST_VIEWS


def frozen_bands(sinogram: np.ndarray, noise: float) -> np.ndarray:
    """Per bin: whether it is in a band that reads the same in every view, across the object.

    Detectors mark the gaps between their modules so.
    """
    frozen, least = np.zeros(sinogram.shape[1], bool), _least_jump(sinogram, noise)
    for (band,) in ndimage.find_objects(ndimage.label(np.ptp(sinogram, axis=0) == 0)[0]):
        if band.start > 0 and band.stop < len(frozen):
            beside = sinogram[:, [band.start - 1, band.stop]]
            jumps = beside - sinogram[:, [band.start, band.stop - 1]]
            # Without noise, the shadow of a centred, round object is the same in every view too.
            alive = np.ptp(beside, axis=0).min() > _ROUNDING * np.abs(beside).max()
            frozen[band] = alive and np.mean(np.abs(jumps).min(1) > least) > _MOST_VIEWS
    return frozen


def zingers(sinogram: np.ndarray, angles_deg: np.ndarray, noise: float) -> np.ndarray:
    """Per entry: whether it is a spike that no object could cast, as from a cosmic ray.

    Turning spreads a real spike over at most `bins × angle` bins, so the next view still slopes.
    """
    spreads = sinogram.shape[1] * np.deg2rad(np.diff(angles_deg))[:, None]
    factors = (2 + spreads + spreads**2 / 8).astype(sinogram.dtype)
    smooth, spikes = _spikes(sinogram)
    nearby = _slopes(sinogram, 2 * math.ceil(np.median(spreads) / 2) + 5)
    possible = np.full_like(sinogram, np.inf)
    possible[1:] = factors * nearby[:-1]
    possible[:-1] = np.minimum(possible[:-1], factors * nearby[1:])
    # Nor does an object make a ray much brighter than the air.
    air, peak = np.quantile(smooth, [0.01, 0.99])
    possible[sinogram < air - _FRINGE * (peak - air)] = 0
    return spikes > possible.clip(6 * noise)


def _spikes(sinogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The running median, and how far each entry is from it beyond what its slopes explain."""
    smooth = ndimage.median_filter(sinogram, (1, 5), mode="mirror")
    return smooth, np.abs(sinogram - smooth) - 2 * _slopes(smooth, 5)


def _least_jump(sinogram: np.ndarray, noise: float) -> float:
    return max(6 * noise, 0.01 * float(np.ptp(sinogram)))


def _slopes(sinogram: np.ndarray, window: int) -> np.ndarray:
    """The largest step between bins in a window around each entry."""
    steps = np.abs(np.diff(sinogram, axis=1, prepend=sinogram[:, :1]))
    return ndimage.maximum_filter1d(steps, window)


def filled(sinogram: np.ndarray, unusable: np.ndarray) -> np.ndarray:
    """Interpolated along the detector, or across the views where that gap is the shorter."""
    result, (views, bins) = sinogram.copy(), sinogram.shape
    if not unusable.any():
        return result
    across = max(1, bins / views) * _gap_widths(unusable.T).T < _gap_widths(unusable)
    for values, gaps, wanted in (
        (result.T, unusable.T, across.T),
        (result, unusable & ~across, unusable & ~across),
    ):
        for line in np.flatnonzero(wanted.any(1) & ~gaps.all(1)):
            missing, known = np.flatnonzero(wanted[line]), np.flatnonzero(~gaps[line])
            values[line, missing] = np.interp(missing, known, values[line, known])
    return result


def _gap_widths(gaps: np.ndarray) -> np.ndarray:
    """Between the known entries on either side in each row; infinite in a row that has none."""
    length = gaps.shape[1]
    places = np.arange(length, dtype="float32")
    before = np.maximum.accumulate(np.where(gaps, -1, places), axis=1)
    after = np.minimum.accumulate(np.where(gaps, length, places)[:, ::-1], axis=1)[:, ::-1]
    return np.where(gaps.all(1, keepdims=True), np.inf, after - before)
