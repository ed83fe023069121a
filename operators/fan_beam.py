"""Fan-beam CT with a flat detector."""

import math
from collections.abc import Sequence

import odl
from drip_odl.operators.geometry import detector, image_space, ray_transform, view_angles_deg
from numpy.typing import ArrayLike
from odl.applications import tomo

from drip_odl.errors import InputError


def fan_beam(
    size: int | Sequence[int] = 96,
    views: int | ArrayLike = 18,
    arc_deg: float = 360.0,
    *,
    source_distance: float | None = None,
    detector_distance: float | None = None,
    pixel_size: float = 1.0,
    bins: int | None = None,
    bin_size: float | None = None,
    axis_bin: float | None = None,
) -> odl.Operator:
    """Line integrals from a point source to each bin, as (views, bins).

    `views` is a number of views or a list of angles in degrees. Both distances are from the
    rotation axis, in the unit of `pixel_size`; they default to two image diagonals and one. By
    default the detector sees the whole image, and a bin is one pixel wide at the axis.
    `axis_bin` is where the axis falls on the detector, with the first bin's centre as 0.
    """
    space = image_space(size, pixel_size)
    source, behind, cells = fan_detector(
        space, source_distance, detector_distance, bins, bin_size, axis_bin
    )
    return ray_transform(
        space,
        view_angles_deg(views, arc_deg),
        lambda angles: tomo.FanBeamGeometry(angles, cells, src_radius=source, det_radius=behind),
    )


def fan_detector(
    space: odl.DiscretizedSpace,
    source_distance: float | None,
    detector_distance: float | None,
    bins: int | None,
    bin_size: float | None,
    axis_bin: float | None,
) -> tuple[float, float, odl.RectPartition]:
    """Both distances and the bins, with their defaults filled in."""
    radius = math.hypot(*space.domain.extent) / 2
    source = 4 * radius if source_distance is None else source_distance
    behind = 2 * radius if detector_distance is None else detector_distance
    if not (radius < source < math.inf and 0 <= behind < math.inf):
        raise InputError(
            f"source_distance must exceed half the image's diagonal, {radius:.4g}, and "
            f"detector_distance must not be negative; they are {source} and {behind}."
        )
    shadow = 2 * (source + behind) * math.tan(math.asin(radius / source))
    cells = detector(
        shadow, bins, bin_size or space.cell_sides[0] * (source + behind) / source, axis_bin
    )
    return source, behind, cells
