"""ASTRA's system matrix, read off its backprojections.

`astra.matrix.get` copies entry by entry in Python, which takes as long as fifty projections. But in
one view, a pixel touches only a few neighbouring bins. Backprojecting a comb whose teeth are
further apart than that gives each pixel's weight for one bin, to the last bit.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import astra
import numpy as np
import scipy.sparse
import torch

from drip_odl.linear.ray_geometry import RayGeometry

# Around a pixel's centre, the corners of the region in which a ray gives it weight.
_PARALLEL_CORNERS = ((1, 0), (-1, 0), (0, 1), (0, -1))
_FAN_CORNERS = ((0.5, 0.5), (0.5, -0.5), (-0.5, 0.5), (-0.5, -0.5))
_ROUNDING = 2.0**-22  # ASTRA adds up its steps along a ray in float32
_GROUP_PIXELS = 2**15  # small views are taken together, or Python's overhead is most of the time


def system_matrix(geometry: RayGeometry) -> scipy.sparse.csr_matrix:
    projectors = [geometry.create_projector(slice(v, v + 1)) for v in range(len(geometry.vectors))]
    size = max(1, _GROUP_PIXELS // math.prod(geometry.shape))

    def group(first: int) -> scipy.sparse.csr_matrix:
        views = slice(first, first + size)
        return _rows(geometry, geometry.vectors[views], projectors[views])

    try:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            groups = list(pool.map(group, range(0, len(projectors), size)))
    finally:
        astra.projector.delete(projectors)
    return scipy.sparse.vstack(groups, format="csr")


def _rows(
    geometry: RayGeometry, vectors: np.ndarray, projectors: list[int]
) -> scipy.sparse.csr_matrix:
    first, last = _shadows(geometry, vectors)
    gap, bins, (views, pixels) = max(1, int((last - first).max()) + 1), geometry.bins, first.shape
    combs = (np.arange(bins) % gap == np.arange(gap)[:, None, None]).astype("float32")
    weights = np.zeros((views, gap, *geometry.shape), "float32")
    for view, tooth in np.ndindex(views, gap):
        astra.projector.direct_BP(projectors[view], combs[tooth], out=weights[view, tooth])
    start = np.arange(bins + 1, dtype="int32")[:, None]
    # A tooth beyond the detector has no weight.
    next_teeth = (start + (np.arange(gap, dtype="int32") - start) % gap).clip(max=bins - 1)
    rays = next_teeth.take(first.T, 0) + bins * np.arange(views, dtype="int32")[:, None]
    entries = weights.reshape(-1, pixels).T.ravel(), rays.ravel()
    columns = np.arange(pixels + 1, dtype="int32") * (views * gap)
    matrix = scipy.sparse.csc_matrix((*entries, columns), (views * bins, pixels))
    matrix.eliminate_zeros()
    matrix.data *= np.float64(geometry.pixel_size)
    return matrix.tocsr()


def _shadows(geometry: RayGeometry, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per view and pixel, the first and the last bin that it may touch."""
    (rows, columns), bins = geometry.shape, geometry.bins
    beam, centre, step = (vectors[:, ::2] + 1j * vectors[:, 1::2]).T[..., None, None]
    across, up = np.arange(columns) - (columns - 1) / 2, (rows - 1) / 2 - np.arange(rows)[:, None]
    margin, shape = 1.01 + _ROUNDING * max(geometry.shape) ** 2, (len(vectors), rows * columns)

    def cross(corner: tuple[float, float], origin: np.ndarray, direction: np.ndarray) -> np.ndarray:
        x, y = across + margin * corner[0] - origin.real, up + margin * corner[1] - origin.imag
        return (x * direction.imag - y * direction.real).reshape(shape)

    if geometry.parallel:
        along = beam / (step.conjugate() * beam).imag
        places = [cross(corner, centre, along) for corner in _PARALLEL_CORNERS]
    else:
        depths = [cross(corner, beam, step) for corner in _FAN_CORNERS]
        if min(map(np.min, depths)) * max(map(np.max, depths)) <= 0:  # the source is in the image
            return np.zeros(shape, "int32"), np.full(shape, bins - 1)
        offsets = (cross(corner, beam, beam - centre) for corner in _FAN_CORNERS)
        places = [offset / depth for offset, depth in zip(offsets, depths, strict=True)]
    first = np.ceil(reduce(np.minimum, places) + (bins - 1) / 2).clip(0, bins)
    last = np.floor(reduce(np.maximum, places) + (bins - 1) / 2).clip(-1, bins - 1)
    return first.astype("int32"), last
