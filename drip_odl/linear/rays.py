"""Ray transforms: ASTRA's own matrix where it fits, else its projector."""

import copyreg
import functools
import math
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import astra
import numpy as np
import odl
import torch
from odl.applications import tomo
from torch import Tensor

from drip_odl.linear.cuda_rays import cuda_product
from drip_odl.linear.folding import Folding, fold
from drip_odl.linear.products import Product, chain, either, matrix_product, scaling
from drip_odl.linear.ray_geometry import RayGeometry, ray_geometry
from drip_odl.linear.ray_matrix import system_matrix

MATRIX_BUDGET_BYTES = 1.5 * 2**30
_BYTES_PER_ENTRY = 16  # a value and an index, in the matrix and in its transpose
_MANY_ENTRIES = 4e6
_PROJECTIONS_PER_BUILD = 16  # building the matrix takes about as long as this many


def is_ray_transform(operator: Any) -> bool:
    """False for a subclass that computes something else."""
    return isinstance(operator, tomo.RayTransform) and (
        type(operator)._call is tomo.RayTransform._call
    )


def is_large(geometry: RayGeometry) -> bool:
    """Whether building the matrix takes a noticeable time."""
    return geometry.entries > _MANY_ENTRIES


def beyond_budget(geometry: RayGeometry) -> bool:
    return geometry.entries * _BYTES_PER_ENTRY > MATRIX_BUDGET_BYTES


def folding_within_budget(geometry: RayGeometry) -> Folding | None:
    folding = fold(geometry)
    return None if folding is None or beyond_budget(folding.kept) else folding


def with_half_the_pixels(ray: tomo.RayTransform) -> tomo.RayTransform:
    """Along each axis. An odd side grows by one of the small pixels."""
    space, shape = ray.domain, (np.array(ray.domain.shape) + 1) // 2
    far = space.min_pt + 2 * space.cell_sides * shape
    coarse = odl.uniform_discr(space.min_pt, far, shape, dtype=space.dtype)
    return tomo.RayTransform(coarse, ray.geometry, impl="astra_cpu", proj_space=ray.range)


def folded_product(ray: tomo.RayTransform) -> Product:
    """Where views are alike, ASTRA's values but for its rounding, which is not symmetric."""
    folding = folding_within_budget(ray_geometry(ray))
    return folding.product(system_matrix(folding.kept)) if folding else ray_product(ray)


def ray_product(ray: tomo.RayTransform) -> Product:
    """The matrix is preferred on a GPU too, as ASTRA's CUDA backprojector is not the transpose."""
    geometry = ray_geometry(ray)
    matrix = functools.cache(lambda: matrix_product(system_matrix(geometry)))
    if not is_large(geometry):
        return matrix()
    projector = chain(scaling(geometry.pixel_size), _projector_product(geometry))
    if not beyond_budget(geometry):
        return _until_it_pays(projector, matrix)
    on_gpu = cuda_product(ray) if astra.use_cuda() else projector
    return either(lambda rows: on_gpu if rows.is_cuda else projector)


def _until_it_pays(projector: Product, matrix: Callable[[], Product]) -> Product:
    """The projector, until the work asked of it would have paid for building the matrix."""
    projections = 0.0

    def chosen(rows: Tensor) -> Product:
        nonlocal projections
        # Only the matrix computes in float64, and on a GPU.
        plain = rows.dtype == torch.float32 and rows.device.type == "cpu"
        projections += len(rows) if plain else math.inf
        return projector if projections <= _PROJECTIONS_PER_BUILD else matrix()

    return either(chosen)


def _projector_product(geometry: RayGeometry) -> Product:
    """Each thread takes some of the views, so that a single image is shared out too."""
    views = len(geometry.vectors)
    edges = np.linspace(0, views, min(views, torch.get_num_threads()) + 1).astype(int)
    identifiers = [geometry.create_projector(slice(*part)) for part in pairwise(edges)]
    projectors = [astra.OpTomo(identifier) for identifier in identifiers]
    weakref.finalize(projectors[0], astra.projector.delete, identifiers)

    def each(
        function: Callable[[Any, np.ndarray], np.ndarray], parts: Sequence[Tensor]
    ) -> list[Tensor]:
        def apply(projector: Any, rows: Tensor) -> Tensor:
            samples = rows.to("cpu", torch.float32).contiguous().numpy()
            return torch.from_numpy(np.stack([function(projector, s) for s in samples])).flatten(1)

        with ThreadPoolExecutor(len(projectors)) as pool:
            return list(pool.map(apply, projectors, parts))

    def forward(rows: Tensor) -> Tensor:
        return torch.cat(each(astra.OpTomo.FP, [rows] * len(projectors)), dim=1).to(rows)

    def transpose(rows: Tensor) -> Tensor:
        parts = rows.tensor_split((edges[1:-1] * geometry.bins).tolist(), dim=1)
        return functools.reduce(torch.add, each(astra.OpTomo.BP, parts)).to(rows)

    return Product(forward, transpose)


def _reduce_ray_transform(ray: tomo.RayTransform) -> tuple[Any, ...]:
    backend = "astra_cuda" if "cuda" in ray.impl.lower() else "astra_cpu"
    impl = backend if ray.impl.lower().startswith("astra") else ray._impl_type
    build = functools.partial(tomo.RayTransform, impl=impl, proj_space=ray.range)
    return build, (ray.domain, ray.geometry)


# ODL caches the adjoint as an instance of a local class, which spawned workers cannot receive.
copyreg.pickle(tomo.RayTransform, _reduce_ray_transform)
