"""Earlier images for a model to start from, where one pass leaves much of the image open.

Each pass fills in more of what the data misses. The networks see about a hundred pixels at once,
so a large image is drafted on coarser grids.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.preconditioners import approximately
from drip_odl.linear.linear_map import LinearMap
from drip_odl.models.orientation import lean_of, point_spread

COARSEST = 96  # to twice as many pixels
_WEDGE = 0.06  # the lean of an arc of about 165°
_FEW = 40  # measurements per row of pixels, as about 30 views have
_GRID_ERROR = 0.6  # of the data, over the pixels per side

Pass = Callable[[Measurements, Tensor, Tensor | None], Tensor]
"""The image from data, its σ and a draft."""


def leaves_much_open(A: LinearMap) -> bool:
    """Whether it has a missing wedge or very few views."""
    share = A.measurements / A.domain_size
    few = share < min(0.5, _FEW / max(A.domain_shape[-2:]))
    return few or math.hypot(*lean_of(point_spread([A]))) > _WEDGE


def draft_of(given: Measurements, sigma: Tensor, one_pass: Pass) -> Tensor:
    rows, columns = given.A.domain_shape[-2:]
    if min(rows, columns) < 2 * COARSEST:
        return one_pass(given, sigma, None)
    coarse = replace(given, A=approximately(given.A.halved))
    # What its pixels cannot hold would become streaks.
    told = sigma.hypot(_GRID_ERROR * given.signal / min(coarse.A.domain_shape[-2:]))
    small = one_pass(coarse, told, draft_of(coarse, told, one_pass))
    large = functional.interpolate(small.flatten(1, -3), scale_factor=2, mode="bicubic")
    return large[..., :rows, :columns].reshape(given.image_shape)
