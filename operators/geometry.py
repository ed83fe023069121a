"""Image grids, view angles and detectors, shared by the operators."""

import math
from collections.abc import Callable, Sequence

import astra
import numpy as np
import odl
from numpy.typing import ArrayLike
from odl.applications import tomo

from drip_odl.errors import InputError
from drip_odl.errors import whole_number as count


def positive(name: str, value: float) -> float:
    """`value`, if it is finite and above zero."""
    if not 0 < value < math.inf:
        raise InputError(f"{name} must be a positive number, not {value}.")
    return float(value)


def image_space(size: int | Sequence[int], pixel_size: float = 1.0) -> odl.DiscretizedSpace:
    """A float32 grid of square pixels, centred on the origin. `size` is n or (rows, columns)."""
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    if len(sides) != 2:
        raise InputError(f"size must be one number or (rows, columns), not {size}.")
    shape = [count("size", side) for side in sides]
    half = np.array(shape) * positive("pixel_size", pixel_size) / 2
    return odl.uniform_discr(-half, half, shape, dtype="float32")


def view_angles_deg(views: int | ArrayLike, arc_deg: float) -> np.ndarray:
    """`views` angles from 0° in steps of `arc_deg / views`, or the listed angles themselves."""
    if np.ndim(views) == 0:
        if not 0 < arc_deg <= 360:
            raise InputError(f"arc_deg must be above 0 and at most 360 degrees, not {arc_deg}.")
        return np.linspace(0, arc_deg, count("views", views), endpoint=False)
    angles = np.asarray(views, dtype=float)
    if angles.ndim != 1 or angles.size == 0 or not np.isfinite(angles).all():
        raise InputError("The angles must be a flat, non-empty list of finite degrees.")
    return angles if np.ptp(angles) <= 360 else angles % 360


def detector(
    width: float, bins: int | None, bin_size: float, axis_bin: float | None = None
) -> odl.RectPartition:
    """`bins` bins, or as many as cover `width`, with the rotation axis at `axis_bin` or centred."""
    bin_size = positive("bin_size", bin_size)
    bins = math.ceil(width / bin_size - 1e-9) if bins is None else count("bins", bins)
    before = bins / 2 if axis_bin is None else axis_bin + 0.5
    if not math.isfinite(before):
        raise InputError(f"axis_bin must be a number of bins, not {axis_bin}.")
    return odl.uniform_partition(-before * bin_size, (bins - before) * bin_size, bins)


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


def ray_transform(
    space: odl.DiscretizedSpace,
    angles_deg: np.ndarray,
    geometry: Callable[[odl.RectPartition], tomo.Geometry],
) -> odl.Operator:
    """The ray transform of `geometry(angles)`, with one sinogram row per angle, in their order."""
    ascending, rows = np.unique(np.deg2rad(angles_deg), return_inverse=True)
    # A single view would get a cell of no width, which ODL cannot weight.
    edges = {"max_pt": ascending[0] + np.pi} if len(ascending) == 1 else {}
    # Asking for CUDA without a GPU kills the process.
    backend = "astra_cuda" if astra.use_cuda() else "astra_cpu"
    ray = tomo.RayTransform(
        space, geometry(odl.nonuniform_partition(ascending, **edges)), impl=backend
    )
    if np.array_equal(rows, np.arange(len(rows))):
        return ray
    # ODL's geometries take only ascending angles.
    reorder = np.eye(len(ascending), dtype="float32")[rows]
    return odl.MatrixOperator(reorder, domain=ray.range, axis=0) * ray
