"""The part of a scan that no image at all can explain.

Projections of one object are tied to each other, even on a short arc. What breaks the ties is
error: in the axis, in the angles, or in the values. A coarse grid is enough to see it.
"""

import math

import numpy as np
import torch
from scipy import linalg, ndimage, optimize
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.nonnegative import roughly_nonnegative
from drip_odl.linear.ray_geometry import ray_geometry
from drip_odl.linear.ray_matrix import system_matrix
from drip_odl.scans.geometry import Sinograms

_SIDE = 36
_VIEWS = 48
_RAYS_PER_PIXEL = 3
_BLUR = 1.1  # in pixels; under it, any object looks like one made of pixels
_TAIL = 1e-12  # beyond it, products would be subnormal numbers, which are slow
_RIDGE = 1e-7
_FAINT = 0.01  # of the strongest line integral
_LEAST_LEFT = 1e-3  # of the data; a calibrated scanner leaves about as much
_QUICK_STEPS = 250
_WHITE_MARGIN = 2.0  # the noise is an estimate, and few of its directions are left unexplained


def seen_diameter(scan: Sinograms) -> float:
    """Of the circle around the axis that the object's shadows fill."""
    geometry = scan.geometry
    # A bubble in a liquid that the flats saw too has a negative shadow.
    shadow = np.quantile(abs(ndimage.uniform_filter1d(scan.values, 5)), 0.9, axis=1).max(0)
    shadow = np.maximum(shadow, ndimage.median_filter(abs(scan.values).max((0, 1)), 5) / 2)
    inside = np.flatnonzero(shadow >= shadow.min() + _FAINT * np.ptp(shadow))
    return float(2 * np.abs(inside - geometry.axis_bin).max() * geometry.pitch)


def _object_diameter(scan: Sinograms) -> float:
    """A short arc does not show how far the object runs along the rays."""
    geometry = scan.geometry
    seen = 1.05 * seen_diameter(scan) + 4 * geometry.pitch
    unseen = seen / math.sin(math.radians(min(180, geometry.arc_deg)) / 2)
    return geometry.short_of_source(max(seen, min(unseen, geometry.reach)))


class Consistency:
    """For the geometry of `scan`, and objects of its extent. Beyond a `wide` one is no air."""

    def __init__(self, scan: Sinograms, wide: bool) -> None:
        self._geometry, self._wide = scan.geometry, wide
        diameter = scan.geometry.enclosing(wide) if wide else _object_diameter(scan)
        self._pixel = diameter / (_SIDE - 3)
        small = self._coarse(scan.values)
        coarse = small.geometry
        places = torch.arange(coarse.bins).double() * coarse.pitch / self._pixel
        centres = torch.linspace(0, places[-1], math.ceil(places[-1]) + 1)
        blur = (-(((places[:, None] - centres) / _BLUR) ** 2) / 2).exp()
        self._blur = blur.where(blur > _TAIL, 0) / blur.sum(0)
        footprints = system_matrix(ray_geometry(coarse.operator(_SIDE, self._pixel))).T.tocsr()
        # The fewer pixels may hold the object, the less of an error can pass for image.
        seen = ndimage.uniform_filter1d(abs(small.values).max(0), _RAYS_PER_PIXEL)
        near = ndimage.maximum_filter1d(seen, 4 * _RAYS_PER_PIXEL + 1, mode="nearest")
        air = (near < _FAINT * seen.max()) & (not wide)
        axis = np.arange(_SIDE) - (_SIDE - 1) / 2
        inside = np.hypot(axis, axis[:, None]).ravel() <= _SIDE / 2
        shaded = inside & (footprints @ air.ravel() <= 1.5 * footprints.sum(1).A1 / len(air))
        inside = shaded if shaded.any() else inside  # faulty views can rule out every pixel
        by_view = footprints[inside].reshape(-1, coarse.bins)
        shadows = (by_view @ self._blur.numpy()).reshape(inside.sum(), -1)
        # NumPy sees that the product is symmetric, and computes half of it.
        self._shadows, self._gram = torch.from_numpy(shadows), shadows @ shadows.T
        self._gram[np.diag_indices(len(shadows))] += _RIDGE * self._gram.sum(1).max()
        self._factor = torch.from_numpy(linalg.cholesky(self._gram.T, True, check_finite=False))

    def _coarse(self, values: np.ndarray) -> Sinograms:
        scan = Sinograms(self._geometry, values)
        scan = scan if self._wide else scan.within((_SIDE + 4) * self._pixel)
        scan = scan.with_pitch(self._pixel / _RAYS_PER_PIXEL)
        return scan.with_views(min(2, self._geometry.arc_deg / _VIEWS)).thinned(_VIEWS)

    def blurred(self, values: np.ndarray) -> Tensor:
        """(n, views, bins) as the rows that `unexplained` takes."""
        return (torch.from_numpy(self._coarse(values).values).double() @ self._blur).flatten(1)

    def error(self, values: np.ndarray, noise: float) -> float:
        """The smooth error, relative to one slice's `values`, that would leave as much unexplained
        beyond white noise of σ = `noise`. On a short arc, most of an error passes for image.
        """
        random, row = np.random.default_rng(0), self.blurred(values)
        white = self._white(values, noise, random)
        left, expected = (self.unexplained(rows).square().sum(1).mean() for rows in (row, white))
        bumps, bins = torch.from_numpy(random.standard_normal((16, 1, 4, 6))), self._blur.shape[1]
        fields = functional.interpolate(bumps, (row.numel() // bins, bins), mode="bicubic")
        errors = fields.flatten(1) * row
        visible = self.unexplained(errors).norm() / errors.norm()
        excess = (left - _WHITE_MARGIN * expected).clamp(min=0).sqrt()
        return float((excess / (visible * row.norm())).nan_to_num())

    def strain(self, values: np.ndarray, noise: float, low_enough: float) -> float:
        """What no image without negative values explains, in units of what a good scan leaves.

        On a short arc, most of an error in the angles can pass for image only by such values.
        Below `low_enough`, the answer may be too high.
        """
        row, white = self.blurred(values), self._white(values, noise, np.random.default_rng(0))
        unit, back = white[0].norm().hypot(_LEAST_LEFT * row.norm()), self._shadows @ row.T

        def left_by(image: np.ndarray) -> float:
            return float((torch.from_numpy(image).double() @ self._shadows - row).norm() / unit)

        if (rough := left_by(_roughly_solved(self._gram, back[:, 0]).numpy())) < low_enough:
            return rough
        # The same least squares, with as many equations as pixels.
        target = torch.linalg.solve_triangular(self._factor, back, upper=False)
        return left_by(optimize.nnls(self._factor.T, target[:, 0], maxiter=30 * _SIDE**2)[0])

    def _white(self, values: np.ndarray, noise: float, random: np.random.Generator) -> Tensor:
        return self.blurred(noise * random.standard_normal((2, *values.shape[1:]), "float32"))

    def unexplained(self, rows: Tensor) -> Tensor:
        return rows - torch.cholesky_solve(self._shadows @ rows.T, self._factor).T @ self._shadows


def _roughly_solved(gram: np.ndarray, back: Tensor) -> Tensor:
    """Towards gram · image = back without negative values, in a tenth of NNLS's time."""
    sums = gram.sum(1)  # no entry is negative, so they bound the curvature
    scaled, target = (gram / sums[:, None]).astype("float32"), (back / torch.tensor(sums)).float()
    return roughly_nonnegative(
        lambda image: torch.from_numpy(scaled @ image.numpy()) - target, 0 * target, _QUICK_STEPS
    )
