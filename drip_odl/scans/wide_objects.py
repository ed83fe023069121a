"""Objects that reach beyond the detector."""

import math

import numpy as np
from scipy import ndimage

from drip_odl.scans.geometry import Sinograms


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
