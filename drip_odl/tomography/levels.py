"""A scan's problem on one grid of pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.preconditioners import approximately
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.scans.geometry import ScanGeometry, Sinograms

_MOST_TRACED_ENTRIES = 1e6  # beyond, the Fourier projector is the faster one


@dataclass(frozen=True)
class Level:
    """`side` pixels across `extent`, centred on the axis."""

    geometry: ScanGeometry
    side: int
    extent: float
    margin: int = 0  # pixels on each side that are only there to hold the object
    views: int | None = None  # if a model was trained on one number of them
    arc_deg: float = math.inf  # of the scan's middle, likewise
    turn_deg: float = 0.0  # of the grid, against the output's

    @property
    def pixel_size(self) -> float:
        return self.extent / self.side

    def data(self, values: np.ndarray) -> Sinograms:
        """The scan's `values` with the bins and views that this grid can use."""
        scan = Sinograms(self.geometry, values).for_pixels(self.pixel_size, self.side)
        scan = scan.middle(self.arc_deg).thinned(self.views or len(scan.geometry.angles_deg))
        turn_deg = scan.geometry.turn_deg + self.turn_deg
        return replace(scan, geometry=replace(scan.geometry, turn_deg=turn_deg))

    @cached_property
    def exact(self) -> LinearMap:
        """ODL's ray transform."""
        return self._ray_transform(self.side)

    @cached_property
    def fast(self) -> LinearMap:
        """For the many products of a data fit."""
        return _for_fits(self.exact)

    @cached_property
    def without(self) -> Callable[[int], LinearMap]:
        """`fast`, without so many pixels on each side."""
        inner = lru_cache(1)(lambda border: _for_fits(self._ray_transform(self.side - 2 * border)))
        return lambda border: inner(border) if border else self.fast

    def _ray_transform(self, side: int) -> LinearMap:
        nothing = np.zeros((0, len(self.geometry.angles_deg), self.geometry.bins), "float32")
        return wrap(self.data(nothing).geometry.operator(side, self.pixel_size))

    def resampled(self, images: Tensor, source: Level) -> Tensor:
        """(slices, 1, rows, columns) from the grid of `source` on this one."""
        if source.side == 2 * self.side:
            images = functional.avg_pool2d(images, 2)
        images = functional.interpolate(
            images, self.side, mode="bicubic", antialias=self.side < images.shape[-1]
        )
        if source.turn_deg == self.turn_deg and source.extent == self.extent:
            return images
        angle, zoom = math.radians(source.turn_deg - self.turn_deg), self.extent / source.extent
        cos, sin = zoom * math.cos(angle), zoom * math.sin(angle)
        motion = torch.tensor([[cos, sin, 0], [-sin, cos, 0]]).to(images).expand(len(images), 2, 3)
        places = functional.affine_grid(motion, list(images.shape), align_corners=False)
        return functional.grid_sample(images, places, "bicubic", align_corners=False)


def _for_fits(A: LinearMap) -> LinearMap:
    small = A.range_size * A.domain_shape[0] <= _MOST_TRACED_ENTRIES
    return approximately(A if small else wrap(A, "fourier"))


@dataclass(frozen=True)
class OwnLevel(Level):
    """A user's operator, which has one grid and takes the data as it is."""

    A: LinearMap = field(kw_only=True)

    def data(self, values: np.ndarray) -> Sinograms:
        return Sinograms(self.geometry, values)

    @cached_property
    def exact(self) -> LinearMap:
        return self.A

    @cached_property
    def fast(self) -> LinearMap:
        return self.A
