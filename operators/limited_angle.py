"""Parallel-beam CT with few views or a missing wedge."""

import math
from collections.abc import Sequence

import odl
from drip_odl.operators.geometry import detector, image_space, ray_transform, view_angles_deg
from numpy.typing import ArrayLike
from odl.applications import tomo


def limited_angle(
    size: int | Sequence[int] = 96,
    views: int | ArrayLike = 18,
    arc_deg: float = 180.0,
    *,
    pixel_size: float = 1.0,
    bins: int | None = None,
    bin_size: float | None = None,
    axis_bin: float | None = None,
) -> odl.Operator:
    """Line integrals b(θ, s) = ∫ x(s·(cos θ, sin θ) + t·(−sin θ, cos θ)) dt, as (views, bins).

    `views` is a number of views, from 0° in steps of `arc_deg / views`, or a list of angles in
    degrees. By default the bins are one pixel wide and cover the image's diagonal. `axis_bin` is
    where the rotation axis falls on the detector, with the first bin's centre as 0.
    """
    space = image_space(size, pixel_size)
    cells = detector(math.hypot(*space.domain.extent), bins, bin_size or pixel_size, axis_bin)
    return ray_transform(
        space,
        view_angles_deg(views, arc_deg),
        lambda angles: tomo.Parallel2dGeometry(angles, cells),
    )
