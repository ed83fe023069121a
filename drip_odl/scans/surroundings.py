"""What lies far outside the detector's view, and is not round: a plate's ends, a holder, posts.

It changes from view to view faster than anything on the image's grid can, and a fit there would
bend the whole image to follow it. A coarse image of a far wider field, without negative values,
holds it well enough to take it off the data.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from torch import Tensor

from drip_odl.fitting.nonnegative import roughly_nonnegative
from drip_odl.linear.linear_map import wrap
from drip_odl.scans.consistency import Consistency
from drip_odl.scans.geometry import ScanGeometry, Sinograms
from drip_odl.scans.misfit import root_mean_square
from drip_odl.scans.wide_objects import WIDEST, likely_diameter

_SIDE = 120
_RAYS_PER_PIXEL = 2
_STEPS = 200
_NOTICEABLE = 0.01  # the views' contradiction, from which the grid is too small
_CLEARLY = 2.0  # times less of it


class Surroundings:
    """For scans in this geometry, beyond the diameter that is taken to hold a wide object."""

    def __init__(self, geometry: ScanGeometry) -> None:
        self.geometry = geometry
        self._pixel = geometry.short_of_source(WIDEST * geometry.reach) / _SIDE
        nothing = np.zeros((0, len(geometry.angles_deg), geometry.bins), "float32")
        self._A = wrap(self._coarse(nothing).geometry.operator(_SIDE, self._pixel))
        axis = (torch.arange(_SIDE) - (_SIDE - 1) / 2) * self._pixel
        self._diameters = 2 * torch.hypot(axis, axis[:, None])[None]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Their part in these (slices, views, bins)."""
        scan, held = self._coarse(values), self.geometry.enclosing(wide=True)
        beyond = 1 - self._disc(held - self._pixel)
        shadows = self._A.bare(beyond * self._images(scan)).numpy()
        angles, bins = self.geometry.angles_deg, self.geometry.bins
        shadows = make_interp_spline(scan.geometry.angles_deg, shadows, 1, axis=1)(angles)
        coarse, fine = ((np.arange(count) + 0.5) / count for count in (shadows.shape[2], bins))
        return make_interp_spline(coarse, shadows, axis=2)(fine).astype("float32")

    def _coarse(self, values: np.ndarray) -> Sinograms:
        return Sinograms(self.geometry, values).for_pixels(self._pixel / _RAYS_PER_PIXEL, _SIDE)

    def _disc(self, diameter: float) -> Tensor:
        return ((diameter - self._diameters) / (2 * self._pixel) + 0.5).clamp(0, 1)

    def _images(self, scan: Sinograms) -> Tensor:
        """What the data leaves open stays as in the likeliest even, round object."""
        A, data, geometry = self._A, torch.from_numpy(scan.values), self.geometry
        likely = (likely_diameter(replace(scan, values=each[None])) for each in scan.values)
        discs = torch.cat([self._disc(max(each, geometry.enclosing(wide=True))) for each in likely])
        levels = data.mean((1, 2), keepdim=True) / A.bare(discs).mean((1, 2), keepdim=True)
        # Far pixels give way less readily: with few views, each could explain a view by itself.
        freedom = (geometry.reach / self._diameters).clamp(max=1).square()
        freedom *= self._diameters < _SIDE * self._pixel
        steps = freedom / A.T.bare(A.bare(freedom)).clamp(min=1e-30)
        return roughly_nonnegative(
            lambda images: steps * A.T.bare(A.bare(images) - data), levels * discs, _STEPS
        )


def find_surroundings(scan: Sinograms, noise: float) -> Surroundings | None:
    """For one slice of a wide object, if they explain why its views contradict each other."""
    check = Consistency(scan, wide=True)
    if (before := check.error(scan.values, noise)) < _NOTICEABLE:
        return None
    found = Surroundings(scan.geometry)
    inside = scan.values - found(scan.values)
    after = check.error(inside, noise) * root_mean_square(inside) / root_mean_square(scan.values)
    return found if _CLEARLY * after < before else None
