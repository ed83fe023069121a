"""Where the rotation axis falls on the detector."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from drip_odl.scans.consistency import Consistency
from drip_odl.scans.geometry import Sinograms, shifted
from drip_odl.scans.seam import FARTHEST, axis_at_seam

_STEPS = 6
_CLOSE_DEG = 0.4  # the coarse grid averages such views anyway
_INDEPENDENT_ERRORS = 25  # smooth errors have few degrees of freedom, however many bins there are
_FINEST = 0.02  # bins
_CLEAR_TILT = 4  # standard errors
_CANDIDATES = 23
_FAR_OUT = 2.0  # a position near the detector's edge needs to explain the scan twice as well
_CLEAR_DIP = 0.5  # of what most positions leave unexplained
_HALF_TURN_DEG = (175, 200)
FULL_TURN_DEG = 300  # and more
_SHORT_DEG = 75  # below, smooth errors hide in the image: measured on cuts of the Helsinki discs


@dataclass(frozen=True)
class Axis:
    bin: float
    uncertainty: float  # a standard error, in bins


def find_axis(scan: Sinograms, wide: bool) -> Axis:
    """The position that leaves the least of the scan unexplained."""
    fewer = scan.with_views(_CLOSE_DEG)
    slopes = np.gradient(fewer.values, axis=2)
    start = _searched(fewer, slopes) if wide else _from_centroids(fewer)
    if start is None:
        return Axis(scan.geometry.axis_bin, math.inf)
    found = _refined(fewer, slopes, start, wide)
    return _from_seam(scan, found) if wide else found


def find_tilt(scan: Sinograms, heights: np.ndarray, wide: bool) -> float:
    """In bins per slice, from slices at `heights` above one whose axis is in the geometry.

    Zero unless their axes clearly lie on a slanting line.
    """
    if len(heights) < 2:
        return 0.0
    scan = scan.with_views(_CLOSE_DEG)
    check, tilt = Consistency(scan, wide), 0.0
    for _ in range(2 * _STEPS):
        values = shifted(scan.values, -tilt * heights)
        left, response = _unexplained(check, values, np.gradient(values, axis=2))
        moves = [_step(*rows) for rows in zip(left, response, strict=True)]
        steps, errors = np.nan_to_num(moves, nan=scan.geometry.bins).T
        weights = 1 / (errors * _short_arc_factor(scan)).clip(_FINEST)
        line, covariance = np.polyfit(heights, steps, 1, w=weights, cov="unscaled")
        tilt += float(line[0])
        if abs(line[0]) * np.ptp(heights) < _FINEST:
            break
    scatter = np.mean((weights * (steps - np.polyval(line, heights))) ** 2)
    error = math.sqrt(covariance[0, 0] * max(1, scatter))
    return tilt if abs(tilt) > _CLEAR_TILT * error else 0.0


def _step(left: Tensor, response: Tensor) -> tuple[float, float]:
    """The move of the axis that explains most of what is `left`, and its standard error."""
    step = -float(left @ response / (response @ response))
    return step, float((left + step * response).norm() / response.norm()) / _INDEPENDENT_ERRORS**0.5


def _short_arc_factor(scan: Sinograms) -> float:
    return max(1, _SHORT_DEG / scan.geometry.arc_deg)


def _unexplained(check: Consistency, values: np.ndarray, slopes: np.ndarray) -> list[Tensor]:
    """A row per slice: of the values, and of the change that moving the axis by one bin makes."""
    return [check.unexplained(check.blurred(v)) for v in (values, slopes)]


def _refined(scan: Sinograms, slopes: np.ndarray, position: float, wide: bool) -> Axis:
    geometry = scan.geometry
    for _ in range(_STEPS):
        check = Consistency(scan.with_axis(position), wide)
        left, response = _unexplained(check, scan.values, slopes)
        if not response.any():
            return Axis(geometry.axis_bin, math.inf)
        step, error = _step(left.flatten(), response.flatten())
        position = float(np.clip(position + step, 0, geometry.bins - 1))
        if abs(step) < max(_FINEST, 0.3 * error):
            break
    return Axis(position, math.hypot(error, step) * _short_arc_factor(scan))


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


def _searched(scan: Sinograms, slopes: np.ndarray) -> float | None:
    """The centre of mass of a cut-off object says nothing, so try positions across the detector."""

    def distance(shift: float) -> float:
        check = Consistency(scan.with_axis(place(shift)), wide=True)
        left, response = _unexplained(check, scan.values, slopes)
        return float(left.norm() / response.norm())

    def place(shift: float) -> float:
        return scan.geometry.bins * (0.5 + shift) - 0.5

    # A full turn may see only half of the object, and less than half a turn has false minima.
    short, full = scan.geometry.arc_deg < _HALF_TURN_DEG[0], scan.geometry.arc_deg > FULL_TURN_DEG
    span, penalty = (0.45, 0.0) if full else (0.1 if short else FARTHEST, _FAR_OUT)
    shifts = np.linspace(-span, span, _CANDIDATES)
    distances = np.array([distance(shift) for shift in shifts])
    if short and not distances.min() < _CLEAR_DIP * np.median(distances):
        return None
    return place(shifts[np.argmin(distances * (1 + penalty * np.abs(shifts)))])


def _from_seam(scan: Sinograms, near: Axis) -> Axis:
    """With close views it is finer than the coarse grid, and what lies far out misleads it less."""
    geometry, (least, most) = scan.geometry, _HALF_TURN_DEG
    if (
        geometry.source_distance
        or not least < geometry.arc_deg < most
        or math.isinf(near.uncertainty)
    ):
        return near
    found = Axis(*axis_at_seam(scan, near.bin))
    return found if found.uncertainty < near.uncertainty else near
