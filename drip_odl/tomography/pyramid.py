"""A model on grids from coarse to fine.

The networks see about a hundred pixels at once. A missing wedge spoils structures of any size, so
each grid starts from the image of one half as fine. The air around the object is left as it is.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.data_fit import LOOSE_TOLERANCE, fit
from drip_odl.fitting.data_term import SQUARES, DataTerm
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import or_one, spread
from drip_odl.models.base import Model
from drip_odl.models.drafts import COARSEST
from drip_odl.models.problem import object_level
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.misfit import graininess
from drip_odl.scans.noise import relative_noise
from drip_odl.scans.wide_objects import continued
from drip_odl.tomography.levels import Level, OwnLevel

_LEAST_ERROR = 1e-3  # of the data; the projectors differ by as much
_FINEST = 0.75  # pixels smaller than this share of a bin add nothing
_MOST_FINER_SIDE = 800  # up to here, a coarse output is the mean of a grid twice as fine
_COARSE_GRAIN = 2.0  # times the graininess
_FAINT = 0.05  # of the object's brightness
_CLEARANCE = 8  # pixels
_BORDER_STEPS = 16  # across the grid; each size needs an operator of its own


@dataclass(frozen=True)
class Errors:
    """Per slice: root mean squares on the scan's own bins."""

    noise: np.ndarray
    misfit: np.ndarray
    photon_share: np.ndarray | None = None  # these two as `noise_law` gives them
    growth: np.ndarray | None = None

    def __getitem__(self, slices: np.ndarray) -> Errors:
        return replace(self, **{k: v[slices] for k, v in vars(self).items() if v is not None})

    def total(self, scan: Sinograms) -> Tensor:
        """Averaging bins and views lowers the noise, but not the smooth errors."""
        return torch.tensor(np.hypot(self.noise / scan.averaged**0.5, self.misfit)).float()

    def term(self, scan: Sinograms, device: str) -> DataTerm:
        """With weights that give every ray the `total` error."""
        if self.photon_share is None or self.growth is None or not self.growth.any():
            return SQUARES
        white = self.noise**2 / scan.averaged
        share = self.photon_share * white / (white + self.misfit**2).clip(1e-300)
        excess = relative_noise(scan.values, self.growth) ** 2 - 1
        scale = (1 + share[:, None, None] * excess) ** -0.5
        return DataTerm(as_data(replace(scan, values=scale), device))


def as_data(scan: Sinograms, device: str) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(scan.values[:, None], "float32")).to(device)


@dataclass(frozen=True)
class Pyramid:
    model: Model
    output: Level
    wide: bool
    device: str

    @cached_property
    def levels(self) -> list[Level]:
        output, geometry = self.output, self.output.geometry
        if isinstance(output, OwnLevel):
            return [output]
        if grid := self.model.trained.get("geometry", {}).get("grid"):
            # The model knows one grid, with the middle of the arc at 0°.
            turn_deg = -geometry.turn_deg - float(geometry.angles_deg[[0, -1]].mean())
            known = {"views": grid["views"], "arc_deg": grid["most_arc_deg"], "turn_deg": turn_deg}
            return [replace(output, side=grid["size"], **known)]
        resolved = math.ceil(output.extent / (_FINEST * geometry.pitch))
        halved = 2 * output.side <= min(resolved, _MOST_FINER_SIDE)
        finest = 2 * output.side if halved else min(output.side, resolved)
        halvings = max(0, math.floor(math.log2(finest / COARSEST)))
        sides = [round(finest / 2**k) for k in range(halvings, -1, -1)]
        return [output if side == output.side else replace(output, side=side) for side in sides]

    @property
    def cut_at(self) -> float | None:
        """The grid's extent, if the object may reach beyond it."""
        return self.output.extent if self.wide else None

    def images(self, values: np.ndarray, errors: Errors) -> Tensor:
        """On the finest grid."""
        image = self.drafts(values, errors)
        # A second pass fills in more of a missing wedge, if the model learned from its drafts.
        if self.model.knows_drafts and not isinstance(self.output, OwnLevel):
            image = self._pass(self.levels[0], values, errors, image)
        for source, level in pairwise(self.levels):
            image = level.resampled(image, source)
            borders = _empty_borders(image)
            for border in map(int, np.unique(borders)):
                some = np.flatnonzero(borders == border)
                image[some] = self._pass(level, values[some], errors[some], image[some], border)
        return image

    def drafts(self, values: np.ndarray, errors: Errors) -> Tensor:
        """From one pass on the coarsest grid."""
        return self._pass(self.levels[0], values, errors, self._first_guess(values))

    def _pass(
        self,
        level: Level,
        values: np.ndarray,
        errors: Errors,
        start: Tensor | None,
        border: int = 0,
    ) -> Tensor:
        """The `border` keeps the values of the `start`."""
        scan, outer = level.data(values), None
        if level is not self.levels[-1]:  # what its pixels cannot hold would become streaks
            grain = _COARSE_GRAIN * graininess(scan, errors.noise)
            errors = replace(errors, misfit=np.hypot(errors.misfit, grain))
        data = as_data(scan, self.device)
        if border and start is not None:
            inner = start[..., border:-border, border:-border]
            start, outer = inner, start - functional.pad(inner, (border,) * 4)
            data = data - level.fast(outer)
        given = Measurements.of(level.without(border), data)
        sigma = errors.total(scan).to(data).maximum(_LEAST_ERROR * given.signal)
        given = replace(given, term=errors.term(scan, self.device))
        sigma = or_one(sigma)  # for a blank slice
        if isinstance(level, OwnLevel):  # it has no grids of ours
            start = self.model.draft(given, sigma)
        # The last fit keeps the bound.
        image = self.model.rough_image(given, sigma, start, None if level is self.levels[0] else 1)
        return image if outer is None else outer + functional.pad(image, (border,) * 4)

    def _first_guess(self, values: np.ndarray) -> Tensor | None:
        """What lies outside the detector's view, so that it is not piled up on its rim."""
        if not self.wide:
            return None
        wider = continued(Sinograms(self.output.geometry, values), self.output.extent)
        level = replace(self.levels[0], geometry=wider.geometry)
        A, data = level.fast, as_data(level.data(wider.values), self.device)
        zero = data.new_zeros(len(data), 1, *A.domain_shape)
        return fit(
            A, data, zero, data.new_full((len(data),), 1e-3 * A.norm**2), LOOSE_TOLERANCE
        ).clamp(min=0)


def _empty_borders(images: Tensor) -> np.ndarray:
    """Per image: the pixels on each side that hold next to nothing, in a few steps."""
    side, level = images.shape[-1], spread(object_level(images), images)
    filled = images[:, 0] > _FAINT * level[:, 0]
    lines = filled.any(1) | filled.any(2)
    borders = (lines | lines.flip(1)).int().argmax(1).cpu().numpy()
    step = side // _BORDER_STEPS
    return step * ((borders - _CLEARANCE) // step).clip(0, _BORDER_STEPS // 2 - 2)
