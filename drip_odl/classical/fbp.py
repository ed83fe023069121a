"""ODL's filtered backprojection, on the corrected operator and with a weight for each view."""

import functools
from typing import Any

import numpy as np
import odl
import torch
from odl.applications import tomo
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.preconditioners import unpreconditioned
from drip_odl.fitting.projection import fit_data
from drip_odl.fitting.result import Result
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.linear.rays import is_ray_transform
from drip_odl.linear.translate import factors

_WEDGE = 4  # a gap this many times the typical one is missing data, not coarse sampling


def has_fbp(A: LinearMap) -> bool:
    """Whether the operator is one real ray transform, alone or in a composition."""
    rays = list(filter(is_ray_transform, factors(A.operator)))
    return len(rays) == 1 and rays[0].domain.is_real


@torch.no_grad()
def fbp(A: Any, b: Any, filter_type: str = "Hann", frequency_scaling: float = 1.0) -> Result:
    """Filtered backprojection with a filter of `odl.applications.tomo.fbp_filter_op`.

    Missing views count as zero. Operators composed with the ray transform are undone by least
    squares.
    """
    given = Measurements.of(A, b)
    if not has_fbp(given.A):
        raise InputError(
            "FBP needs an operator with exactly one ray transform. Use tv or fit_data."
        )
    return given.result(fbp_image(given.A, given.data, filter_type, frequency_scaling))


def fbp_image(A: LinearMap, data: Tensor, filter_type: str = "Hann", scaling: float = 1) -> Tensor:
    """The image alone. The checks and the residual take three more projections."""
    parts = factors(A.operator)
    position = [is_ray_transform(part) for part in parts].index(True)
    ray = parts[position]
    filtered = _filter(ray, _undo(parts[:position], data), filter_type, scaling)
    weights = view_weights(ray.geometry.angles) * (
        ray.geometry.det_partition.cell_sides[0] / ray.domain.cell_sides.prod()
    )
    projection = A if len(parts) == 1 else wrap(ray)
    images = projection.T(filtered * torch.from_numpy(weights)[:, None].to(filtered))
    return _undo(parts[position + 1 :], images)


def view_weights(angles: np.ndarray) -> np.ndarray:
    """The share of the half turn, in radians, that each view stands for."""
    folded = np.round(angles % np.pi, 9) % np.round(np.pi, 9)
    directions, view, repeats = np.unique(folded, return_inverse=True, return_counts=True)
    gaps = np.diff(directions, append=directions[0] + np.pi)
    if len(gaps) > 1:
        typical = np.quantile(np.sort(gaps)[:-1], 0.9)
        gaps = np.where(gaps > _WEDGE * typical, typical, gaps)
    return ((gaps + np.roll(gaps, 1)) / 2 / repeats)[view]


def _filter(ray: tomo.RayTransform, sinograms: Tensor, filter_type: str, scaling: float) -> Tensor:
    """ODL filters row by row, so the batch is one sinogram, with an arc of π: no rescaling."""
    rows = sinograms.flatten(0, -2).cpu().float().numpy()
    bins, width = rows.shape[1], ray.geometry.det_partition.cell_sides[0]
    geometry = tomo.Parallel2dGeometry(
        odl.uniform_partition(0, np.pi, len(rows)), odl.uniform_partition(0, bins, bins)
    )
    # ODL rescales where a cell's volume is exactly 1; neither space here has such cells.
    space = odl.uniform_discr([0, 0], [1, 1], (2, 2), dtype="float32")
    stand_in = tomo.RayTransform(space, geometry, impl="astra_cpu")
    try:
        ramp = tomo.fbp_filter_op(stand_in, True, filter_type, scaling)
    except ValueError as error:
        raise InputError(f"{error}. Use Ram-Lak, Shepp-Logan, Cosine, Hamming or Hann.") from error
    return torch.from_numpy(ramp(rows).data / width).to(sinograms).reshape(sinograms.shape)


def _undo(parts: list[odl.Operator], values: Tensor) -> Tensor:
    if not parts:
        return values
    outer = unpreconditioned(wrap(functools.reduce(odl.OperatorComp, parts)))
    return fit_data(outer, values, alpha=1e-4 * outer.norm**2).image
