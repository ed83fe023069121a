"""How large a scan's errors are beyond white noise, read from the data alone."""

from dataclasses import dataclass

import numpy as np

from drip_odl.errors import InputError
from drip_odl.fitting.noise import estimate_noise
from drip_odl.linear.linear_map import LinearMap
from drip_odl.scans.consistency import Consistency
from drip_odl.scans.geometry import Sinograms

# As shares of the data's root mean square.
_PLAUSIBLE = 0.025
_HARMLESS = 0.005
_PER_DRIFT = 3.0
_TOO_MUCH = 2.0


def root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=(1, 2), dtype=float))


@dataclass(frozen=True)
class Misfit:
    share: float  # of the data's root mean square
    contradiction: float = 0.0  # the share that the geometry in use would call for

    @property
    def geometry_agrees(self) -> bool:
        return self.contradiction <= _TOO_MUCH * max(self.share, _HARMLESS)


def scan_misfit(scan: Sinograms, noise: np.ndarray, best_axis_bin: float, wide: bool) -> Misfit:
    """For one slice. Errors of geometry must not pass for misfit, or any image would fit.

    So it is read at the best axis, whichever is used. And it is held to what a calibrated scanner
    leaves plus what the views' totals show, which depend on neither the axis nor the angles.
    """
    used = best = Consistency(scan, wide).error(scan.values, float(noise[0]))
    if abs(best_axis_bin - scan.geometry.axis_bin) > 0.1:
        centred = Consistency(scan.with_axis(best_axis_bin), wide)
        best = min(used, centred.error(scan.values, float(noise[0])))
    signal = max(float(root_mean_square(scan.values)[0]), 1e-30)
    drift = 0 if wide else float(scan.values.mean(2, dtype=float).std()) / signal
    return Misfit(min(best, _PLAUSIBLE + _PER_DRIFT * drift), used)


def operator_misfit(A: LinearMap, values: np.ndarray, noise: float) -> Misfit:
    """From the data along the directions that a user's operator barely reaches."""
    try:
        total = float(estimate_noise(A, values))
    except InputError:  # it reaches all of them
        return Misfit(0.0)
    excess = max(0, total**2 - noise**2) ** 0.5 / max(np.sqrt(np.mean(values**2)), 1e-30)
    return Misfit(min(float(excess), _PLAUSIBLE), float(excess))


def graininess(scan: Sinograms, noise: np.ndarray) -> np.ndarray:
    """Per slice: the detail at the scale of one bin, beyond the noise. Pixels only approach it."""
    sharp = root_mean_square(np.diff(scan.values, 4, axis=2)) ** 2 / 70
    return np.sqrt((sharp - noise**2 / scan.averaged).clip(0)) / 2
