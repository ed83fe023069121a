"""A model on grids from coarse to fine.

The networks see about a hundred pixels at once. A missing wedge spoils structures of any size, so
each grid starts from the image of one half as fine.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from drip_odl.fitting.data_fit import LOOSE_TOLERANCE, fit
from drip_odl.fitting.data_term import SQUARES, DataTerm
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import or_one
from drip_odl.models.base import Model
from drip_odl.models.request import Request
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.noise import relative_noise
from drip_odl.scans.wide_objects import continued
from drip_odl.tomography.levels import Level, OwnLevel

_LEAST_ERROR = 1e-3  # of the data; the projectors differ by as much
_COARSEST = 96  # to twice as many pixels
_FINEST = 0.75  # pixels smaller than this share of a bin add nothing
_MOST_FINER_SIDE = 800  # up to here, a coarse output is the mean of a grid twice as fine
_FIRST_PASSES = 2  # each fills in more of a missing wedge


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
        halvings = max(0, math.floor(math.log2(finest / _COARSEST)))
        sides = [round(finest / 2**k) for k in range(halvings, -1, -1)]
        return [output if side == output.side else replace(output, side=side) for side in sides]

    @property
    def cut_at(self) -> float | None:
        """The grid's extent, if the object may reach beyond it."""
        return self.output.extent if self.wide else None

    def images(self, values: np.ndarray, errors: Errors) -> Tensor:
        """On the finest grid."""
        # A model that has not learned from its own drafts makes them worse.
        repeats = _FIRST_PASSES - 1 if self.model.trained.get("drafts") else 0
        return self._passes(self.levels[:1] * repeats + self.levels, values, errors)

    def drafts(self, values: np.ndarray, errors: Errors) -> Tensor:
        """From one pass on the coarsest grid."""
        return self._passes(self.levels[:1], values, errors)

    def _passes(self, levels: list[Level], values: np.ndarray, errors: Errors) -> Tensor:
        image, source = self._first_guess(values), self.levels[0]
        for level in levels:
            scan = level.data(values)
            given = Measurements.of(level.fast, as_data(scan, self.device))
            sigma = errors.total(scan).to(given.data).maximum(_LEAST_ERROR * given.signal)
            given = replace(given, term=errors.term(scan, self.device))
            sigma = or_one(sigma)  # for a blank slice
            request = Request(
                torch.full_like(sigma, math.inf),  # the last fit keeps the bound
                iterations=None if level is self.levels[0] else 1,
                coarse=None if image is None else level.resampled(image, source),
                tolerance=LOOSE_TOLERANCE,
            )
            image, source = self.model.run(given, sigma, request)[0], level
        assert image is not None
        return image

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
