"""Fan-beam CT with a flat detector."""

from collections.abc import Sequence

import odl
from drip_odl.operators.geometry import fan_detector, image_space, ray_transform, view_angles_deg
from numpy.typing import ArrayLike
from odl.applications import tomo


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
