"""3D ray transforms: a parallel beam slice by slice, and any other on the GPU."""

import numpy as np
import odl
from odl.applications import tomo

from drip_odl.errors import InputError
from drip_odl.linear.cuda_rays import cuda_product, require_astra_cuda
from drip_odl.linear.products import Product, along_axis
from drip_odl.linear.rays import ray_product


def volume_product(ray: tomo.RayTransform) -> Product:
    if ray.domain.is_complex:
        raise InputError("A 3D ray transform must be real. Give its space dtype='float32'.")
    if (plane := _plane(ray)) is not None:
        return along_axis(ray_product(plane), 1, ray.domain.shape[2])
    require_astra_cuda("A 3D ray transform whose detector rows are not its slices")
    return cuda_product(ray)


def _plane(ray: tomo.RayTransform) -> tomo.RayTransform | None:
    """The 2D transform, if the beam turns around the last axis and has one row for each slice."""
    geometry, space = ray.geometry, ray.domain
    if not isinstance(geometry, tomo.Parallel3dAxisGeometry):
        return None
    across, rows = geometry.det_partition.byaxis[0], geometry.det_partition.coord_vectors[1]
    heights = geometry.det_pos_init[2] + rows
    upright = np.allclose([geometry.axis, geometry.det_axes_init[1]], [0, 0, 1])
    level = np.allclose([geometry.det_axes_init[0][2], geometry.det_to_src(0, (0, 0))[2]], 0)
    slices = space.partition.coord_vectors[2]
    if not (upright and level and len(heights) == len(slices)):
        return None
    if not np.allclose(heights, slices, rtol=0, atol=1e-4 * space.cell_sides[2]):
        return None
    flat = tomo.Parallel2dGeometry(
        geometry.motion_partition,
        across,
        det_pos_init=(geometry.det_pos_init - geometry.translation)[:2],
        det_axis_init=geometry.det_axes_init[0][:2],
        translation=geometry.translation[:2],
    )
    images = odl.uniform_discr_frompartition(space.partition.byaxis[:2], dtype="float32")
    return tomo.RayTransform(images, flat, impl="astra_cpu")
