"""Ray transforms: ASTRA's own matrix where it fits, else its projector."""

import copyreg
import functools
import math
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import astra
import numpy as np
import scipy.sparse
import torch
from odl.applications import tomo
from torch import Tensor

from drip_odl.linear.products import Product, along_axis, chain, matrix_product, scaling
from drip_odl.linear.ray_geometry import RayGeometry, ray_geometry

MATRIX_BUDGET_BYTES = 1.5 * 2**30
_BYTES_PER_ENTRY = 16  # a value and an index, in the matrix and in its transpose
_ENTRIES_PER_PIECE = 4e6
_PROJECTIONS_PER_BUILD = 24  # building the matrix takes about as long as this many


def is_ray_transform(operator: Any) -> bool:
    """False for a subclass that computes something else."""
    return isinstance(operator, tomo.RayTransform) and (
        type(operator)._call is tomo.RayTransform._call
    )


def ray_product(ray: tomo.RayTransform) -> Product:
    """The projection and its exact transpose, which ASTRA's CUDA backprojector is not."""
    geometry = ray_geometry(ray)
    entries_per_view = 1.3 * geometry.bins * max(geometry.shape)
    entries = entries_per_view * len(geometry.vectors)
    matrix = functools.cache(
        lambda: matrix_product(
            _system_matrix(geometry, math.ceil(_ENTRIES_PER_PIECE / entries_per_view))
        )
    )
    if entries <= _ENTRIES_PER_PIECE:
        product = matrix()
    else:
        product = chain(scaling(geometry.pixel_size), _projector_product(geometry))
        if entries * _BYTES_PER_ENTRY <= MATRIX_BUDGET_BYTES:
            product = _until_it_pays(product, matrix)
    return along_axis(product, 2 if ray.domain.is_complex else 1, 1)


def _until_it_pays(projector: Product, matrix: Callable[[], Product]) -> Product:
    """The projector, until the work asked of it would have paid for building the matrix."""
    projections = 0.0

    def chosen(rows: Tensor) -> Product:
        nonlocal projections
        # Only the matrix computes in float64, and on a GPU.
        plain = rows.dtype == torch.float32 and rows.device.type == "cpu"
        projections += len(rows) if plain else math.inf
        return projector if projections <= _PROJECTIONS_PER_BUILD else matrix()

    return Product(
        lambda rows: chosen(rows).forward(rows), lambda rows: chosen(rows).transpose(rows)
    )


def _system_matrix(geometry: RayGeometry, views_per_piece: int) -> scipy.sparse.csr_matrix:
    """Built in pieces, since ASTRA's own copies take several times the final memory."""
    pieces = []
    for first in range(0, len(geometry.vectors), views_per_piece):
        projector = geometry.create_projector(slice(first, first + views_per_piece))
        matrix = astra.projector.matrix(projector)
        piece = (astra.matrix.get(matrix) * geometry.pixel_size).astype("float32")
        astra.matrix.delete(matrix)
        astra.projector.delete(projector)
        piece.eliminate_zeros()
        pieces.append(piece)
    return scipy.sparse.vstack(pieces, format="csr")


def _projector_product(geometry: RayGeometry) -> Product:
    identifier = geometry.create_projector()
    projector = astra.OpTomo(identifier)
    weakref.finalize(projector, astra.projector.delete, identifier)

    def apply(function: Callable[[np.ndarray], np.ndarray], rows: Tensor) -> Tensor:
        samples = rows.to("cpu", torch.float32).contiguous().numpy()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return torch.from_numpy(np.stack(list(pool.map(function, samples)))).flatten(1).to(rows)

    return Product(functools.partial(apply, projector.FP), functools.partial(apply, projector.BP))


def _reduce_ray_transform(ray: tomo.RayTransform) -> tuple[Any, ...]:
    backend = "astra_cuda" if "cuda" in ray.impl.lower() else "astra_cpu"
    impl = backend if ray.impl.lower().startswith("astra") else ray._impl_type
    build = functools.partial(tomo.RayTransform, impl=impl, proj_space=ray.range)
    return build, (ray.domain, ray.geometry)


# ODL caches the adjoint as an instance of a local class, which spawned workers cannot receive.
copyreg.pickle(tomo.RayTransform, _reduce_ray_transform)
