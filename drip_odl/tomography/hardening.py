"""Beam hardening: thick parts attenuate less than in proportion. A polynomial undoes it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from skimage.filters import threshold_otsu
from torch.nn import functional

from drip_odl.scans.consistency import Consistency
from drip_odl.scans.misfit import root_mean_square
from drip_odl.tomography.levels import Level
from drip_odl.tomography.pyramid import Errors, Pyramid

_ROUNDS = 4
_POWERS = (1, 2, 3)
_SUBPIXELS = 3  # per side, for the thresholded image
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
    powers, images = measured[:, None] ** _POWERS, []
    for round_ in range(_ROUNDS):
        image = pyramid.drafts(found.straightened(values), errors).cpu()
        images.append(functional.interpolate(image, scale_factor=_SUBPIXELS, mode="bicubic")[0, 0])
        lengths = _path_lengths(level, _material(images[-1].numpy()))
        curve, curved = _least_squares(powers, lengths)
        better = _scaled(curve, values, "the object is of one material")
        if better is None or (curved > 3 * _ONE_MATERIAL and not forced):
            return None
        settled = round_ and abs(better.bend(values) - found.bend(values)) < 0.002
        found = better
        if settled:
            break
    if forced:
        return found
    if curved >= _ONE_MATERIAL or _least_squares(powers[:, :1], lengths)[1] <= _GAIN * curved:
        return None
    # A dense wall is bright at the rim too. Both explanations face the same noise in `measured`.
    walled = np.stack([_path_lengths(level, part) for part in _two_materials(images[0].numpy())], 1)
    rival, own = (_least_squares(t, measured)[1] for t in (walled, lengths[:, None] ** _POWERS))
    return found if own < rival else None


def _material(image: np.ndarray) -> np.ndarray:
    return image > threshold_otsu(image)


def _two_materials(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The object and its denser part. Its blurred outline counts with what lies just inside."""
    whole = _material(image)
    inside = ndimage.binary_erosion(whole, iterations=_SUBPIXELS + 1)
    if not inside.any():
        return whole, inside
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    return whole, whole & (image[tuple(nearest)] > threshold_otsu(image[inside]))


def _path_lengths(level: Level, part: np.ndarray) -> np.ndarray:
    shares = functional.avg_pool2d(torch.from_numpy(part)[None].float(), _SUBPIXELS)
    return level.fast(shares).flatten().double().numpy()


def _least_squares(terms: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """The coefficients, and the share of `target` that they leave."""
    coefficients = np.linalg.lstsq(terms, target)[0]
    left = np.linalg.norm(terms @ coefficients - target)
    return coefficients, float(left / (np.linalg.norm(target) + 1e-30))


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
