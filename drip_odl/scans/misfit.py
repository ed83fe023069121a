"""How large a scan's errors are beyond white noise, read from the data alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from drip_odl.errors import InputError
from drip_odl.fitting.noise import estimate_noise
from drip_odl.linear.linear_map import LinearMap
from drip_odl.scans.axis import FULL_TURN_DEG, Axis, find_axis
from drip_odl.scans.consistency import Consistency
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.noise import in_one_value
from drip_odl.scans.seam import shows_a_full_turn
from drip_odl.scans.wide_objects import passing_detail

# As shares of the data's root mean square.
_PLAUSIBLE = 0.012
_HARMLESS = 0.005
_MOST = 0.08  # beyond, the scan is faulty, and an image must not pass for its explanation

_PER_DRIFT = 2.0
_CHANCE = 2.0  # times the drift that noise gives
_TOO_MUCH = 2.0
_STRAINED = 3.0  # measured scans with the right angles stay below
_AXIS_ERRORS = 5  # standard errors
_OTHER_ARCS = (0.5, 0.8, 1.2, 2)  # times the one that is given


def root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=(1, 2), dtype=float))


@dataclass(frozen=True)
class Misfit:
    share: float  # of the data's root mean square
    contradiction: float = 0.0  # the share that the geometry in use would call for
    axis_agrees: bool = True
    arc_agrees: bool = True

    @property
    def geometry_agrees(self) -> bool:
        consistent = self.contradiction <= _TOO_MUCH * max(self.share, _HARMLESS)
        return self.axis_agrees and self.arc_agrees and consistent


def scan_misfit(scan: Sinograms, noise: float, axis: Axis, wide: bool) -> Misfit:
    """For one slice. Errors of geometry must not pass for misfit, or any image would fit.

    So it is read at the best axis and arc, whichever are used. And it is held to what a calibrated
    scanner leaves plus what the views' totals show, which depend on neither.
    """
    geometry, off = scan.geometry, abs(axis.bin - scan.geometry.axis_bin)
    given = Consistency(scan, wide)
    centred = Consistency(scan.with_axis(axis.bin), wide) if off > 0.1 else given
    used = given.error(scan.values, noise)
    best = min(used, centred.error(scan.values, noise))
    # Inside a wide object, what lies around it could explain a full turn given as less.
    arc_agrees = not (wide and geometry.arc_deg < FULL_TURN_DEG and shows_a_full_turn(scan))
    strain = 0.0 if wide else centred.strain(scan.values, noise, _STRAINED)
    if not wide and (best > _TOO_MUCH * _HARMLESS or strain > _STRAINED):
        rivals = list(_on_other_arcs(scan))
        rival = min(each.error(scan.values, noise) for each in rivals)
        best = rival if _TOO_MUCH * rival < best else best
        far_less = strain / _TOO_MUCH
        arc_agrees = strain <= _STRAINED or all(
            each.strain(scan.values, noise, far_less) >= far_less for each in rivals
        )
    signal = max(float(root_mean_square(scan.values)[0]), 1e-30)
    drift = _PLAUSIBLE if wide else float(_drift(scan.values)[0]) / signal
    axis_agrees = bool(off <= max(_AXIS_ERRORS * axis.uncertainty, _HARMLESS * geometry.bins, 1))
    if not wide and geometry.source_distance is None:
        # Its views have equal totals. With few views, the coarse grid's flaws can hide that.
        chance = _CHANCE * float(noise) / geometry.bins**0.5 / signal
        best = max(best, _PER_DRIFT * max(0, drift**2 - chance**2) ** 0.5)
    share = min(best, _PLAUSIBLE + _PER_DRIFT * drift, _MOST)
    return Misfit(share, used, axis_agrees, arc_agrees)


class SliceMisfit:
    """Each slice's misfit in a stack, whose `share` was read from the `richest` slice.

    Drift and stray light do not fade with the object, so a fainter slice can have a larger share.
    """

    def __init__(self, richest: Sinograms, share: float, wide: bool) -> None:
        # Other slices may be wider.
        self._check = Consistency(replace(richest, values=np.ones_like(richest.values)), wide)
        self._share, self._richest = share, share * root_mean_square(richest.values)
        self._most = 0 if wide else _MOST  # a wide object's totals change as it turns

    def __call__(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Per slice: its own contradiction, as far as the richest slice or its totals bear out."""
        signal = root_mean_square(values)
        most = np.minimum(_PER_DRIFT * _drift(values), self._most * signal).clip(self._richest)
        own = [self._check.error(v[None], n) for v, n in zip(values, noise, strict=True)]
        return np.maximum(self._share * signal, np.minimum(own * signal, most))


def _drift(values: np.ndarray) -> np.ndarray:
    return values.mean(2, dtype=float).std(1)


def _on_other_arcs(scan: Sinograms) -> Iterator[Consistency]:
    for factor in _OTHER_ARCS:
        geometry = replace(scan.geometry, angles_deg=scan.geometry.angles_deg * factor)
        if geometry.arc_deg <= 365:
            other = replace(scan, geometry=geometry)
            yield Consistency(other.with_axis(find_axis(other, False).bin), False)


def operator_misfit(A: LinearMap, values: np.ndarray, noise: float) -> Misfit:
    """From the data along the directions that a user's operator barely reaches."""
    try:
        total = float(estimate_noise(A, values))
    except InputError:  # it reaches all of them
        return Misfit(0.0)
    excess = max(0, total**2 - noise**2) ** 0.5 / max(np.sqrt(np.mean(values**2)), 1e-30)
    return Misfit(min(float(excess), _TOO_MUCH * _PLAUSIBLE), float(excess))


def own_error(
    scan: Sinograms, noise: np.ndarray, width: np.ndarray, misfit: np.ndarray, cut_at: float | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Per slice: the σ of one of the scan's values, and its parts beside the white noise.

    `cut_at` is the grid's extent, if the object may reach beyond it.
    """
    white, grain = in_one_value(noise, width, scan.averaged), graininess(scan, noise)
    passing = passing_detail(scan, white, cut_at) if cut_at else np.zeros_like(grain)
    # The misfit holds the coarse part of what passes.
    sigma = np.sqrt(white**2 + np.maximum(misfit, passing) ** 2 + grain**2)
    return sigma, {"misfit": misfit, "graininess": grain, "outside_detail": passing}


def graininess(scan: Sinograms, noise: np.ndarray) -> np.ndarray:
    """Per slice: the detail at the scale of one bin, beyond the noise. Pixels only approach it."""
    sharp = root_mean_square(np.diff(scan.values, 4, axis=2)) ** 2 / 70
    return np.sqrt((sharp - noise**2 / scan.averaged).clip(0)) / 2
