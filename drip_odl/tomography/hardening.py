"""Beam hardening: thick parts attenuate less than in proportion. A polynomial undoes it."""

from dataclasses import dataclass

import numpy as np
import torch
from skimage.filters import threshold_otsu
from torch.nn import functional

from drip_odl.scans.consistency import Consistency
from drip_odl.scans.misfit import root_mean_square
from drip_odl.tomography.pyramid import Errors, Pyramid

_ROUNDS = 4
_ONE_MATERIAL = 0.03  # the most that a binary image may misfit the straightened data
_GAIN = 1.3  # how many times better than a straight line the curve must fit
_LEAST_BEND = 0.01
_EXPLAINED = 0.8
_GRID_ERROR = 5e-4  # of the data: what the coarse grid leaves unexplained of a perfect scan


@dataclass(frozen=True)
class Hardening:
    coefficients: tuple[float, ...] = (1.0,)  # of b, b² and b³
    evidence: str = ""

    def straightened(self, values: np.ndarray) -> np.ndarray:
        curve = np.polynomial.Polynomial(np.array([0, *self.coefficients], "float32"))
        return curve(values).astype("float32")

    def noise_gain(self, values: np.ndarray) -> np.ndarray:
        slope = np.polynomial.Polynomial([0, *self.coefficients]).deriv()
        return root_mean_square(slope(values))

    def bend(self, values: np.ndarray) -> float:
        """The change that it makes, relative to the values."""
        return float(np.linalg.norm(self.straightened(values) - values) / np.linalg.norm(values))


def find_hardening(
    pyramid: Pyramid, check: Consistency, values: np.ndarray, errors: Errors, forced: bool
) -> Hardening:
    """For one slice. Without `forced`, only where the curve explains the data clearly better."""
    found = _from_one_material(pyramid, values, errors, forced)
    return found or _from_consistency(check, values) or Hardening()


def _scaled(coefficients: np.ndarray, values: np.ndarray, evidence: str) -> Hardening | None:
    """With the total attenuation kept, or None unless it rises ever faster."""
    curve = np.polynomial.Polynomial([0, *coefficients])
    depths = np.linspace(0, values.max(), 20)
    slopes = curve.deriv()(depths)
    if slopes.min() <= 0 or slopes[-5] <= slopes[0]:
        return None
    found = Hardening(
        tuple(map(float, coefficients * values.sum() / curve(values).sum())), evidence
    )
    return found if found.bend(values) > _LEAST_BEND else None


def _from_one_material(
    pyramid: Pyramid, values: np.ndarray, errors: Errors, forced: bool
) -> Hardening | None:
    """Fit the values to the path lengths through the thresholded image, and reconstruct again."""
    level, found = pyramid.levels[0], Hardening()
    measured = level.data(values).values.ravel().astype(float)
    powers = measured[:, None] ** [1, 2, 3]
    for round_ in range(_ROUNDS):
        image = pyramid.drafts(found.straightened(values), errors)
        fine = functional.interpolate(image, scale_factor=3, mode="bicubic")
        material = functional.avg_pool2d((fine > threshold_otsu(fine.cpu().numpy())).float(), 3)
        lengths = level.fast(material).flatten().double().cpu().numpy()
        fits = [np.linalg.lstsq(powers[:, :terms], lengths)[0] for terms in (1, 3)]
        straight, curved = (
            np.linalg.norm(powers[:, : len(c)] @ c - lengths) / (np.linalg.norm(lengths) + 1e-30)
            for c in fits
        )
        better = _scaled(fits[1], values, "the object is of one material")
        if better is None or (curved > 3 * _ONE_MATERIAL and not forced):
            return None
        settled = round_ and abs(better.bend(values) - found.bend(values)) < 0.002
        found = better
        if settled:
            break
    return found if forced or (curved < _ONE_MATERIAL and straight > _GAIN * curved) else None


def _from_consistency(check: Consistency, values: np.ndarray) -> Hardening | None:
    """Hardening makes a view's total depend on its direction, unless the object is round."""
    rows = check.blurred(np.concatenate([values, values**2]))
    along = float(rows[1] @ rows[0] / (rows[0] @ rows[0]))
    left, response = check.unexplained(torch.stack([rows[0], rows[1] - along * rows[0]]))
    if left.norm() < _GRID_ERROR * rows[0].norm():
        return None
    weight = -float(left @ response / (response @ response))
    if not (left + weight * response).square().sum() < (1 - _EXPLAINED) * left.square().sum():
        return None
    return _scaled(np.array([1 - weight * along, weight]), values, "the views agree better")
