"""How large a scan's errors are beyond white noise, read from the data alone."""

from dataclasses import dataclass, replace

import numpy as np

from drip_odl.errors import InputError
from drip_odl.fitting.noise import estimate_noise
from drip_odl.linear.linear_map import LinearMap
from drip_odl.scans.axis import Axis, find_axis
from drip_odl.scans.consistency import Consistency
from drip_odl.scans.geometry import Sinograms

# As shares of the data's root mean square.
_PLAUSIBLE = 0.012
_HARMLESS = 0.005

_PER_DRIFT = 2.0
_TOO_MUCH = 2.0
_AXIS_ERRORS = 5  # standard errors
_OTHER_ARCS = (0.5, 0.8, 1.2, 2)  # times the one that is given


def root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=(1, 2), dtype=float))


@dataclass(frozen=True)
class Misfit:
    share: float  # of the data's root mean square
    contradiction: float = 0.0  # the share that the geometry in use would call for
    axis_agrees: bool = True

    @property
    def geometry_agrees(self) -> bool:
        return self.axis_agrees and self.contradiction <= _TOO_MUCH * max(self.share, _HARMLESS)


def scan_misfit(scan: Sinograms, noise: float, axis: Axis, wide: bool) -> Misfit:
    """For one slice. Errors of geometry must not pass for misfit, or any image would fit.

    So it is read at the best axis and arc, whichever are used. And it is held to what a calibrated
    scanner leaves plus what the views' totals show, which depend on neither.
    """

    def error(candidate: Sinograms) -> float:
        return Consistency(candidate, wide).error(scan.values, noise)

    geometry, off = scan.geometry, abs(axis.bin - scan.geometry.axis_bin)
    used = error(scan)
    best = min(used, error(scan.with_axis(axis.bin))) if off > 0.1 else used
    if best > _TOO_MUCH * _HARMLESS and not wide:
        others = (
            replace(geometry, angles_deg=geometry.angles_deg * factor) for factor in _OTHER_ARCS
        )
        scans = (replace(scan, geometry=other) for other in others if other.arc_deg <= 365)
        rival = min(error(each.with_axis(find_axis(each, wide).bin)) for each in scans)
        best = rival if _TOO_MUCH * rival < best else best
    signal = max(float(root_mean_square(scan.values)[0]), 1e-30)
    drift = _PLAUSIBLE if wide else float(scan.values.mean(2, dtype=float).std()) / signal
    axis_agrees = bool(off <= max(_AXIS_ERRORS * axis.uncertainty, _HARMLESS * geometry.bins, 1))
    return Misfit(min(best, _PLAUSIBLE + _PER_DRIFT * drift), used, axis_agrees)


def operator_misfit(A: LinearMap, values: np.ndarray, noise: float) -> Misfit:
    """From the data along the directions that a user's operator barely reaches."""
    try:
        total = float(estimate_noise(A, values))
    except InputError:  # it reaches all of them
        return Misfit(0.0)
    excess = max(0, total**2 - noise**2) ** 0.5 / max(np.sqrt(np.mean(values**2)), 1e-30)
    return Misfit(min(float(excess), _TOO_MUCH * _PLAUSIBLE), float(excess))


def graininess(scan: Sinograms, noise: np.ndarray) -> np.ndarray:
    """Per slice: the detail at the scale of one bin, beyond the noise. Pixels only approach it."""
    sharp = root_mean_square(np.diff(scan.values, 4, axis=2)) ** 2 / 70
    return np.sqrt((sharp - noise**2 / scan.averaged).clip(0)) / 2
