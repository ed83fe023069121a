"""What lies far outside the detector's view: the rest of a wide object, a holder, posts.

Left in the data, it would be heaped onto the image's grid, and raise or bend the whole image. A
coarse image of a far wider field, without negative values, holds it well enough to take it off.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.nonnegative import roughly_nonnegative
from drip_odl.linear.linear_map import wrap
from drip_odl.scans.consistency import Consistency
from drip_odl.scans.geometry import ScanGeometry, Sinograms
from drip_odl.scans.misfit import root_mean_square
from drip_odl.scans.wide_objects import WIDEST, likely_diameter

_SIDE = 120
_RAYS_PER_PIXEL = 2
_STEPS = 200
_SMOOTHING = 0.05  # of each step; without it, few views lose the image's own detail to the outside
_CLOSE_TO_SPARSE_DEG = (1.5, 6)
_NOTICEABLE = 0.01  # the views' contradiction, from which the grid is too small
_CLEARLY = 2.0  # times less of it


class Surroundings:
    """For scans in this geometry, beyond the diameter that is taken to hold a wide object.

    They are smooth, unless they are taken to be `detailed` and the views are close enough to tell.
    """

    def __init__(self, geometry: ScanGeometry, detailed: bool) -> None:
        self.geometry, self._held = geometry, geometry.enclosing(wide=True)
        step_deg = geometry.arc_deg / len(geometry.angles_deg)
        self._smoothing = _SMOOTHING * (
            np.interp(step_deg, _CLOSE_TO_SPARSE_DEG, (0, 1)) if detailed else 1
        )
        self._pixel = geometry.short_of_source(WIDEST * geometry.reach) / _SIDE
        axis = (torch.arange(_SIDE) - (_SIDE - 1) / 2) * self._pixel
        self._diameters = 2 * torch.hypot(axis, axis[:, None])[None]
        nothing = np.zeros((0, len(geometry.angles_deg), geometry.bins), "float32")
        self._A = wrap(self._coarse(nothing).geometry.operator(_SIDE, self._pixel))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Their part in these (slices, views, bins)."""
        scan, beyond = self._coarse(values), 1 - self._disc(self._held - self._pixel)
        shadows = self._A.bare(beyond * self._images(scan, values)).numpy()
        angles, bins = self.geometry.angles_deg, self.geometry.bins
        shadows = make_interp_spline(scan.geometry.angles_deg, shadows, 1, axis=1)(angles)
        coarse, fine = ((np.arange(count) + 0.5) / count for count in (shadows.shape[2], bins))
        return make_interp_spline(coarse, shadows, axis=2)(fine).astype("float32")

    def taken_off(self, one: Sinograms) -> tuple[Sinograms, float]:
        """One slice without them, and the share of its root mean square that is left."""
        inside = one.values - self(one.values)
        share = root_mean_square(inside)[0] / root_mean_square(one.values)[0]
        return replace(one, values=inside), float(share)

    def _coarse(self, values: np.ndarray) -> Sinograms:
        return Sinograms(self.geometry, values).for_pixels(self._pixel / _RAYS_PER_PIXEL, _SIDE)

    def _disc(self, diameter: float) -> Tensor:
        return ((diameter - self._diameters) / (2 * self._pixel) + 0.5).clamp(0, 1)

    def _images(self, coarse: Sinograms, values: np.ndarray) -> Tensor:
        """What the data leaves open stays as in the likeliest even, round object."""
        A, data, geometry = self._A, torch.from_numpy(coarse.values), self.geometry
        likely = (likely_diameter(Sinograms(geometry, each[None])) for each in values)
        discs = torch.cat([self._disc(max(each, self._held)) for each in likely])
        levels = data.mean((1, 2), keepdim=True) / A.bare(discs).mean((1, 2), keepdim=True)
        # Far pixels give way less readily: with few views, each could explain a view by itself.
        freedom = (geometry.reach / self._diameters).clamp(max=1).square()
        freedom *= self._diameters < _SIDE * self._pixel
        steps = freedom / A.T.bare(A.bare(freedom)).clamp(min=1e-30)
        even, outer = levels * discs, 1 - self._disc(self._held)

        def step(images: Tensor) -> Tensor:
            change = images - even
            rough = change - functional.avg_pool2d(change, 3, 1, 1, count_include_pad=False)
            return (steps * A.T.bare(A.bare(images) - data)).lerp_(outer * rough, self._smoothing)

        return roughly_nonnegative(step, even, _STEPS)


def explaining_surroundings(one: Sinograms, noise: float) -> Surroundings | None:
    """If they are why the views of this one slice of a wide object contradict each other."""
    check = Consistency(one, wide=True)
    if (before := check.error(one.values, noise)) < _NOTICEABLE:
        return None
    found = Surroundings(one.geometry, detailed=True)
    inside, part = found.taken_off(one)
    return found if _CLEARLY * part * check.error(inside.values, noise) < before else None
