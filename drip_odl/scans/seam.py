"""Half a turn on, a parallel beam sees its first view again, mirrored about the axis.

algotom's search in the whole sinogram's spectrum assumes a compact object. On plates it misses by
several bins, and on a large scan it takes a minute.
"""

import math

import numpy as np
from scipy import ndimage, signal

from drip_odl.scans.geometry import Sinograms

_TRAVELS = (1, 3, 9)  # bins that the rim moves over half of the views that are fitted
_BLUR = 1.5  # times the rim's move between two views
_INDEPENDENT_ERRORS = 8
FARTHEST = 0.3  # of the detector, from its centre
_APART = 0.12  # likewise; a position this far from the expected one must match twice as well
_CLEARLY = 1.5
_COARSE_BINS, _DETAIL_BINS = 96, 1.5
_SAME_SIGNS = 0.35  # a correlation; on half a turn it is up to about a quarter


def axis_at_seam(scan: Sinograms, near: float) -> tuple[float, float]:
    """The position and its standard error, for one slice. One that is `near` a bin is preferred."""
    geometry = (scan := scan.with_views(0)).geometry
    half_turn = geometry.angles_deg < geometry.angles_deg[0] + 180 - 1e-3
    angles, values = geometry.angles_deg[half_turn], scan.values[0, half_turn].astype(float)
    move = geometry.bins / 2 * math.radians(180 / len(angles))
    seam_deg, found = (angles[-1] + angles[0] + 180) / 2, []
    for travel in _TRAVELS:  # more views lessen the noise, and blur the detail
        views, blur = max(2, int(2 * travel / move)), max(_BLUR * max(1, move), travel / 2)
        ends = (angles[-views:], values[-views:]), (angles[:views] + 180, values[:views])
        before, after = (
            ndimage.gaussian_filter1d(np.polyfit(at - seam_deg, seen, 1)[1], blur, mode="nearest")
            for at, seen in ends
        )
        found.append(_mirror_between(before, after, near))
    return min(found, key=lambda each: each[1])


def _mirror_between(a: np.ndarray, b: np.ndarray, near: float) -> tuple[float, float]:
    """Where their difference varies least, as the beam may have drifted by a constant."""
    bins, ones = len(a), np.ones(len(a))
    shared = np.convolve(ones, ones)
    squares = np.convolve(a * a, ones) + np.convolve(ones, b * b) - 2 * np.convolve(a, b)
    variances = squares / shared - ((np.convolve(a, ones) - np.convolve(ones, b)) / shared) ** 2
    sums = np.arange(int(2 * bins * (0.5 - FARTHEST)), int(2 * bins * (0.5 + FARTHEST)))
    costs = variances[sums] * (1 + (abs(sums / 2 - near) / (_APART * bins)).clip(max=1))
    best = sums[costs.argmin()]
    # Views with little but noise match about as well in other places.
    unique = costs[abs(sums - best) / 2 > _APART * bins].min() > _CLEARLY * costs.min()
    best = sums[abs(sums - best) <= _APART * bins / 2]
    best = best[variances[best].argmin()]
    left, least, right = variances[best - 1 : best + 2]
    if not (unique and least < min(left, right)):
        return near, math.inf
    bend = left + right - 2 * least
    error = math.sqrt(2 * max(0, least) / bend / _INDEPENDENT_ERRORS)
    return float(best + (left - right) / (2 * bend)) / 2, error / 2


def shows_a_full_turn(scan: Sinograms) -> bool:
    """Whether the detail in one slice's later views mirrors that in the earlier ones."""
    values = scan.with_pitch(scan.geometry.width / _COARSE_BINS).values[0]
    detail = ndimage.gaussian_laplace(values, _DETAIL_BINS, mode="nearest", axes=1)
    half, bins = len(values) // 2, values.shape[1]
    # Signs count faint detail as much as the outline. What all views share may be round.
    early, late = (np.sign(part - part.mean(0)) for part in (detail[:half], detail[half:][:half]))
    shared = np.convolve(np.ones(bins), np.ones(bins))
    opposite, itself = (
        (signal.fftconvolve(early, other, axes=1).mean(0) / shared)[shared > bins / 2].max()
        for other in (late, early)
    )
    # A square lattice about the axis repeats after a quarter turn, but so does each view itself.
    return bool(opposite > max(_SAME_SIGNS, _CLEARLY * itself))
