"""Views that did not measure the object: a closed shutter, a post, padding, a torn frame."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from drip_odl.errors import InputError
from drip_odl.scans.air import edge_levels
from drip_odl.scans.defects import MOST_UNUSABLE, filled
from drip_odl.scans.scan import Scan

_DARK = 3.0  # a line integral that leaves 5% of the beam
_BLANK = 0.1  # of a usual view's strength
_ABRUPT = 0.05  # likewise
_PENUMBRA = 0.008  # of the views, on each side of such a shadow
_USUAL_STEPS = 8
_LISTED = 4


def lost_views(scan: Scan, sample: np.ndarray) -> np.ndarray:
    """Per view. None counts as lost where too few would be left, which has another cause."""
    if scan.options.lost_views != "keep" and not scan.options.operator:
        lost = _lost(sample, scan.flats is not None or scan.options.counts)
        if (~lost).sum() >= 2:
            return lost
    return np.zeros(scan.frames.length("views"), bool)


def without_views(scan: Scan, lost: np.ndarray) -> Scan:
    """Filling them in would pass invented values off as measured, so they leave the geometry."""
    angles = scan.geometry.angles_deg
    found = (
        f"{lost.sum()} of {len(lost)} views are blank, dark, NaN or unlike those beside them "
        f"({_arcs(angles, lost)})"
    )
    if scan.options.lost_views == "auto" and lost.mean() > MOST_UNUSABLE:
        raise InputError(
            f"In {scan.name}, {found}. Check the file and --layout. Give --lost-views drop to use "
            "the others, or --lost-views keep if they are right."
        )
    assert scan.frames.chosen is not None
    return replace(
        scan,
        frames=replace(scan.frames, chosen=scan.frames.chosen[~lost]),
        geometry=replace(scan.geometry, angles_deg=angles[~lost]),
        notes=(*scan.notes, f"{found}, and are left out."),
    )


def _lost(values: np.ndarray, counted: bool) -> np.ndarray:
    """Per view, judged on the slice that shows the most, of (slices, views, bins)."""
    unusable = np.isnan(values)
    shares = unusable.mean(2)
    known = np.where(unusable, 0, values)
    richest = np.where(shares.min(1) < MOST_UNUSABLE, known.std(axis=(1, 2)), -1).argmax()
    # A view that only some slices lack is filled in there.
    lost = shares.min(0) > 0.5
    if lost.all() or shares[richest].min() >= MOST_UNUSABLE:
        return lost
    sinogram = filled(values[richest], unusable[richest])
    # Only counts tell how much of the beam is left.
    for test in (_blank, _dark, *[_behind_a_post] * counted, _abrupt):
        lost[~lost] = test(sinogram[~lost])
    return lost


def _strength(sinogram: np.ndarray) -> np.ndarray:
    """Per view, with most of the noise left out."""
    smooth = ndimage.uniform_filter1d(sinogram.astype(float), 9)
    return np.sqrt(np.mean(smooth**2, axis=1))


def _despiked(sinogram: np.ndarray) -> np.ndarray:
    left, right = sinogram[:, :-2], sinogram[:, 2:]
    return sinogram[:, 1:-1].clip(np.minimum(left, right), np.maximum(left, right))


def _blank(sinogram: np.ndarray) -> np.ndarray:
    usual = _strength(_despiked(sinogram))
    least = _BLANK * np.quantile(usual[usual > 0], 0.75) if usual.any() else 0
    return _strength(sinogram) < least


def _dark(sinogram: np.ndarray) -> np.ndarray:
    """Even its brightest part is darker than the object."""
    low, high = np.quantile(sinogram, [0.1, 0.9], axis=1)
    return low > max(np.quantile(low, 0.1) + _DARK, np.quantile(high, 0.25))


def _behind_a_post(sinogram: np.ndarray) -> np.ndarray:
    """From when an opaque shadow enters at the detector's edge until it has left."""
    peaks, edges = _despiked(sinogram).max(1), edge_levels(sinogram)
    opaque = max(_DARK, 2 * np.quantile(peaks, 0.25))
    lasting = ndimage.binary_opening(peaks > opaque)  # unlike a zinger or a single shut frame
    behind = ndimage.binary_propagation(lasting & (edges.max(0) > opaque), mask=lasting)
    return ndimage.binary_dilation(behind, iterations=math.ceil(_PENUMBRA * len(sinogram)))


def _abrupt(sinogram: np.ndarray) -> np.ndarray:
    """A view's total changes slowly if at all, as the object turns."""
    least = _ABRUPT * np.median(_strength(sinogram))

    def jumps(totals: np.ndarray) -> np.ndarray:
        usual = _USUAL_STEPS * np.median(np.abs(np.diff(totals, append=totals[0])))
        return np.abs(totals - ndimage.median_filter(totals, 5, mode="mirror")) > least + usual

    # Zingers and a flickering beam are corrected later, and do not move the second total.
    smooth = _despiked(sinogram)
    above_air = smooth.mean(1, dtype=float) - edge_levels(smooth).min(0)
    return jumps(sinogram.mean(1, dtype=float)) & jumps(above_air)


def _arcs(angles: np.ndarray, lost: np.ndarray) -> str:
    runs = [angles[run] for run in ndimage.find_objects(ndimage.label(lost)[0])]
    names = [f"{run[0]:g}°" + f" to {run[-1]:g}°" * (len(run) > 1) for run in runs]
    return ", ".join(names[:_LISTED] + ["…"] * (len(names) > _LISTED))
