"""Circular cone-beam CT with a flat detector. It needs a GPU."""

import math
from collections.abc import Sequence

import numpy as np
import odl
from drip_odl.operators.geometry import (
    count,
    detector,
    fan_detector,
    image_space,
    ray_transform,
    view_angles_deg,
)
from numpy.typing import ArrayLike
from odl.applications import tomo

from drip_odl.linear.cuda_rays import require_astra_cuda


def cone_beam(
    size: int | Sequence[int] = 96,
    views: int | ArrayLike = 18,
    arc_deg: float = 360.0,
    *,
    slices: int | None = None,
    source_distance: float | None = None,
    detector_distance: float | None = None,
    pixel_size: float = 1.0,
    bins: int | None = None,
    detector_rows: int | None = None,
    bin_size: float | None = None,
    axis_bin: float | None = None,
) -> odl.Operator:
    """From a volume (slices, rows, columns) to projections (views, bins, detector rows).

    The middle plane is `fan_beam` with the same options. Voxels are cubes and detector pixels are
    square. By default there are as many slices as rows, and the detector sees them all.
    """
    require_astra_cuda("A cone beam")
    plane = image_space(size, pixel_size)
    source, behind, cells = fan_detector(
        plane, source_distance, detector_distance, bins, bin_size, axis_bin
    )
    shape = np.array([count("slices", plane.shape[0] if slices is None else slices), *plane.shape])
    space = odl.uniform_discr(
        -shape * pixel_size / 2, shape * pixel_size / 2, shape, dtype="float32"
    )
    nearest = source - math.hypot(*plane.domain.extent) / 2
    height = shape[0] * pixel_size * (source + behind) / nearest
    panel = cells.append(detector(height, detector_rows, float(cells.cell_sides[0])))
    frame = {
        "axis": (1, 0, 0),
        "src_to_det_init": (0, 0, 1),
        "det_axes_init": ((0, 1, 0), (1, 0, 0)),
    }
    return ray_transform(
        space,
        view_angles_deg(views, arc_deg),
        lambda angles: tomo.ConeBeamGeometry(angles, panel, source, behind, **frame),
    )
