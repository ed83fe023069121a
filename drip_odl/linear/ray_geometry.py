"""A 2D ODL ray transform as ASTRA vectors, or the reason why it cannot be one."""

import math
from dataclasses import dataclass

import astra
import numpy as np
from odl.applications import tomo

from drip_odl.errors import InputError


@dataclass(frozen=True)
class RayGeometry:
    """Lengths are in pixels, so that ASTRA's float32 arithmetic is the same in any unit."""

    parallel: bool
    vectors: np.ndarray  # per view: ray direction or source, detector centre, step between bins
    bins: int
    shape: tuple[int, int]
    pixel_size: float

    @property
    def entries(self) -> float:
        """Of the system matrix, roughly."""
        return 1.3 * self.bins * max(self.shape) * len(self.vectors)

    def create_projector(self, views: slice = slice(None)) -> int:
        """The id of a new CPU projector of the kind that ODL uses. The caller deletes it."""
        kind, layout = (
            ("linear", "parallel_vec") if self.parallel else ("line_fanflat", "fanflat_vec")
        )
        rays = astra.create_proj_geom(layout, self.bins, self.vectors[views])
        return astra.create_projector(kind, rays, astra.create_vol_geom(*self.shape))


def _check(ray: tomo.RayTransform) -> None:
    space, geometry = ray.domain, ray.geometry
    if space.ndim != 2:
        raise InputError("The Fourier projector is for 2D ray transforms. Use projector='astra'.")
    if not ray.impl.lower().startswith("astra"):
        raise InputError(
            f"The ray transform uses {ray.impl!r}, whose backprojector is not its transpose. "
            "Build it with impl='astra_cpu'."
        )
    if not isinstance(geometry.detector, tomo.Flat1dDetector):
        raise InputError("ASTRA needs a flat detector. Rebin the data to one.")
    if not geometry.det_partition.is_uniform:
        raise InputError("ASTRA needs evenly spaced detector bins. Use odl.uniform_partition.")
    if not space.is_uniform or not math.isclose(*space.cell_sides, rel_tol=1e-5):
        raise InputError("ASTRA needs square pixels. Give the space the same spacing on each axis.")
    if not np.allclose(space.cell_sides * space.shape, space.domain.extent, rtol=1e-5, atol=0):
        raise InputError(
            "The image space has nodes_on_bdry=True, where ODL and ASTRA disagree on the pixel "
            "size. Build it without that option."
        )
    if np.ptp(geometry.angles) > 2.02 * np.pi:
        raise InputError(
            f"The angles span {np.ptp(geometry.angles):.4g} radians, more than a full turn. "
            "If they are degrees, convert them with np.deg2rad; else reduce them modulo 2π."
        )


def ray_geometry(ray: tomo.RayTransform) -> RayGeometry:
    """Read every position from ODL's geometry: its own CPU path drops shifts and tilts."""
    _check(ray)
    geometry, angles = ray.geometry, ray.geometry.angles
    pixel_size = float(ray.domain.cell_sides[0])
    origin = ray.domain.domain.mid_pt
    middle = float(geometry.det_partition.coord_vectors[0].mean())
    parallel = isinstance(geometry, tomo.ParallelBeamGeometry)
    if parallel:
        beam = -geometry.det_to_src(angles, middle)
    else:
        beam = (geometry.src_position(angles) - origin) / pixel_size
    centre = (geometry.det_point_position(angles, middle) - origin) / pixel_size
    step = geometry.det_axis(angles) * geometry.det_partition.cell_sides[0] / pixel_size
    # ODL's (x, y) runs along (rows, columns); ASTRA's runs along (columns, rows upwards).
    turned = [np.reshape(v, (-1, 2))[:, ::-1] * [1, -1] for v in (beam, centre, step)]
    bins = int(geometry.det_partition.size)
    return RayGeometry(parallel, np.hstack(turned), bins, ray.domain.shape, pixel_size)
