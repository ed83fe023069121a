"""Objects that reach beyond the detector."""

import math

import numpy as np
from numpy.polynomial import Legendre
from scipy import fft, ndimage

from drip_odl.scans.geometry import ScanGeometry, Sinograms

WIDEST = 8.0  # times the detector's reach; beyond, the shadow is too flat to tell
_DEGREE = 6
_LEAKAGE = 2  # cosine terms over which the detector's edges smear a frequency


def likely_diameter(scan: Sinograms) -> float:
    """Of the even, round object whose shadow bends as the mean view does.

    The square of such a shadow is a parabola. The object's own features bend it too, by about as
    much as they add to the higher terms, and that counts towards a smaller diameter.
    """
    geometry, offsets = scan.geometry, _offsets(scan.geometry)
    squares = np.mean(scan.values**2, axis=(0, 1), dtype=float)
    if geometry.bins < 4 * _DEGREE or not squares.any():
        return geometry.reach
    terms = Legendre.fit(offsets, squares, _DEGREE)
    bend = abs(terms.coef[2]) + np.sqrt(np.mean(terms.coef[3:] ** 2))
    peak = max(terms.cutdeg(2)(0), terms.coef[0])
    return min(np.ptp(offsets) * math.sqrt(peak / (1.5 * bend)), WIDEST * geometry.reach)


def passing_detail(scan: Sinograms, white: np.ndarray, extent: float) -> np.ndarray:
    """Per slice: what crosses the detector faster than a point of the grid can, beyond the noise.

    It is the detail of the object outside the grid, which no image on the grid explains.
    """
    geometry, (views, bins) = scan.geometry, scan.values.shape[1:]
    radius = geometry.short_of_source(extent) / 2
    speed = radius / (1 - radius / (geometry.source_distance or math.inf))
    farthest = speed * math.radians(geometry.arc_deg) / geometry.width
    faster = np.arange(views)[:, None] > farthest * (np.arange(bins) + _LEAKAGE)
    energy = np.square(fft.dctn(scan.values, axes=(1, 2), norm="ortho")[:, faster], dtype=float)
    return np.sqrt((energy.sum(1) - faster.sum() * white**2).clip(0) / faster.size)


def _offsets(geometry: ScanGeometry) -> np.ndarray:
    """How far each bin's ray passes from the axis."""
    places = (np.arange(geometry.bins) - geometry.axis_bin) * geometry.pitch
    return places / np.hypot(1, places / (geometry.source_distance or math.inf))


def continued(scan: Sinograms, diameter: float) -> Sinograms:
    """On a detector that covers the circle: with the opposite rays if measured, else fading out.

    It is a guess, for FBP and for a first image. Nothing is fitted to it in the end.
    """
    wider = scan.within(diameter)
    new, values = wider.geometry, wider.values.copy()
    first = round(new.axis_bin - scan.geometry.axis_bin)
    bins = np.arange(new.bins)
    known = (first <= bins) & (bins < first + scan.geometry.bins)
    if new.arc_deg > 350:
        known = _fill_from_opposite(Sinograms(new, values), known)
    low, high = np.flatnonzero(known)[[0, -1]]
    for outside, edge in (
        (bins[:low][::-1], slice(low, low + 3)),
        (bins[high + 1 :], slice(high - 2, high + 1)),
    ):
        fading = np.cos(np.linspace(0, np.pi / 2, len(outside)))
        values[..., outside] = values[..., edge].mean(-1, keepdims=True) * fading
    return Sinograms(new, values, scan.averaged)


def _fill_from_opposite(scan: Sinograms, known: np.ndarray) -> np.ndarray:
    geometry, bins = scan.geometry, np.arange(scan.geometry.bins)
    mirrored = 2 * geometry.axis_bin - bins
    gained = ~known & (np.interp(mirrored, bins, known, 0, 0) == 1)
    offsets = (bins[gained] - geometry.axis_bin) * geometry.pitch
    fan_deg = np.rad2deg(np.arctan(offsets / (geometry.source_distance or math.inf)))
    angles = geometry.angles_deg - geometry.angles_deg[0]
    views = np.interp((angles[:, None] + 180 - 2 * fan_deg) % 360, angles, np.arange(len(angles)))
    places = np.broadcast_arrays(views, mirrored[gained])
    for sinogram in scan.values:
        sinogram[:, gained] = ndimage.map_coordinates(sinogram, places, order=1)
    return known | gained
