"""Where the rotation axis falls on the detector."""

import math
from dataclasses import dataclass

import numpy as np

from drip_odl.scans.consistency import Consistency
from drip_odl.scans.geometry import Sinograms

_STEPS = 6
_INDEPENDENT_ERRORS = 25  # smooth errors have few degrees of freedom, however many bins there are
_CANDIDATES = 23
_SHORT_DEG = 75  # below, smooth errors hide in the image: measured on cuts of the Helsinki discs


@dataclass(frozen=True)
class Axis:
    bin: float
    uncertainty: float  # a standard error, in bins


def find_axis(scan: Sinograms, wide: bool) -> Axis:
    """The position that leaves the least of the scan unexplained."""
    geometry = scan.geometry
    seam = 175 < geometry.arc_deg < 200 and len(geometry.angles_deg) >= 60
    if wide and seam and geometry.source_distance is None:
        return _from_seam(scan)
    position = _searched(scan) if wide else _from_centroids(scan)
    slopes = np.gradient(scan.values, axis=2)
    for _ in range(_STEPS):
        check = Consistency(scan.with_axis(position), wide)
        left, response = (
            check.unexplained(check.blurred(v)).flatten() for v in (scan.values, slopes)
        )
        if not response.any():
            return Axis(geometry.axis_bin, math.inf)
        step = -float(left @ response / (response @ response))
        position = float(np.clip(position + step, 0, geometry.bins - 1))
        error = float((left + step * response).norm() / response.norm()) / _INDEPENDENT_ERRORS**0.5
        if abs(step) < max(0.02, 0.3 * error):
            break
    return Axis(position, math.hypot(error, step) * max(1, _SHORT_DEG / geometry.arc_deg))


def _from_centroids(scan: Sinograms) -> float:
    """In a parallel beam, the centre of mass swings around the axis like a sine."""
    geometry, values = scan.geometry, scan.values.mean(0)
    mass = np.where(values > 0.02 * values.max(), values, 0) + 1e-30
    centroids = mass @ np.arange(geometry.bins) / mass.sum(1)
    angles = np.deg2rad(geometry.angles_deg)
    terms = np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], axis=1)
    # Where the arc is too short to tell, the least swing and the least shift are taken.
    shift = np.linalg.lstsq(terms, centroids - geometry.axis_bin, rcond=3e-3)[0][0]
    return float(np.clip(geometry.axis_bin + shift, 0, geometry.bins - 1))


def _searched(scan: Sinograms) -> float:
    """The centre of mass of a cut-off object says nothing, so try positions across the detector."""
    slopes = np.gradient(scan.values, axis=2)

    def distance(position: float) -> float:
        check = Consistency(scan.with_axis(position), wide=True)
        left, response = (check.unexplained(check.blurred(v)).norm() for v in (scan.values, slopes))
        return float(left / response)

    span = 0.45 if scan.geometry.arc_deg > 300 else 0.2  # a full turn may see half of the object
    return min(
        scan.geometry.bins * np.linspace(0.5 - span, 0.5 + span, _CANDIDATES) - 0.5, key=distance
    )


def _from_seam(scan: Sinograms) -> Axis:
    """Over half a turn, the mirrored scan must continue the scan."""
    from algotom.prep.calculation import find_center_vo  # takes a second to import

    angles, bins = scan.geometry.angles_deg, scan.geometry.bins
    half_turn = scan.values[0, angles < angles[0] + 180 - 1e-3]
    return Axis(float(find_center_vo(half_turn, bins // 4, 3 * bins // 4, ncore=1)), 0.25)
