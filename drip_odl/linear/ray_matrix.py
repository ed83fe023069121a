"""ASTRA's system matrix, read off its backprojections.

`astra.matrix.get` copies entry by entry in Python, which takes as long as fifty projections. But in
one view, a pixel touches only a few neighbouring bins. Backprojecting a comb whose teeth are
further apart than that gives each pixel's weight for one bin, to the last bit.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce

import astra
import numpy as np
import scipy.sparse
import torch

from drip_odl.linear.ray_geometry import RayGeometry

# Around a pixel's centre, the corners of the region in which a ray gives it weight.
_PARALLEL_CORNERS = ((1, 0), (-1, 0), (0, 1), (0, -1))
_FAN_CORNERS = ((0.5, 0.5), (0.5, -0.5), (-0.5, 0.5), (-0.5, -0.5))
_ROUNDING = 2.0**-22  # ASTRA adds up its steps along a ray in float32


def system_matrix(geometry: RayGeometry) -> scipy.sparse.csr_matrix:
    projectors = [geometry.create_projector(slice(v, v + 1)) for v in range(len(geometry.vectors))]
    try:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            views = list(pool.map(partial(_view, geometry), geometry.vectors, projectors))
    finally:
        astra.projector.delete(projectors)
    return scipy.sparse.vstack(views, format="csr")


def _view(geometry: RayGeometry, vector: np.ndarray, projector: int) -> scipy.sparse.csr_matrix:
    first, last = _shadows(geometry, vector)
    gap, bins, pixels = max(1, int((last - first).max()) + 1), geometry.bins, len(first)
    weights = np.zeros((gap, *geometry.shape), "float32")
    for tooth, image in enumerate(weights):
        comb = (np.arange(bins) % gap == tooth).astype("float32")
        astra.projector.direct_BP(projector, comb[None], out=image)
    start = np.arange(bins + 1, dtype="int32")[:, None]
    # A tooth beyond the detector has no weight.
    next_teeth = (start + (np.arange(gap, dtype="int32") - start) % gap).clip(max=bins - 1)
    entries = weights.reshape(gap, pixels).T.ravel(), next_teeth.take(first, 0).ravel()
    columns = np.arange(pixels + 1, dtype="int32") * gap
    view = scipy.sparse.csc_matrix((*entries, columns), (bins, pixels))
    view.eliminate_zeros()
    view.data *= np.float64(geometry.pixel_size)
    return view.tocsr()


def _shadows(geometry: RayGeometry, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per pixel, the first and the last bin that it may touch."""
    (rows, columns), bins = geometry.shape, geometry.bins
    beam, centre, step = vector[::2] + 1j * vector[1::2]
    across, up = np.arange(columns) - (columns - 1) / 2, (rows - 1) / 2 - np.arange(rows)[:, None]
    margin = 1.01 + _ROUNDING * max(geometry.shape) ** 2

    def cross(corner: tuple[float, float], origin: complex, direction: complex) -> np.ndarray:
        x, y = across + margin * corner[0] - origin.real, up + margin * corner[1] - origin.imag
        return (x * direction.imag - y * direction.real).ravel()

    if geometry.parallel:
        along = beam / (step.conjugate() * beam).imag
        places = [cross(corner, centre, along) for corner in _PARALLEL_CORNERS]
    else:
        depths = [cross(corner, beam, step) for corner in _FAN_CORNERS]
        if min(map(np.min, depths)) * max(map(np.max, depths)) <= 0:  # the source is in the image
            return np.zeros(rows * columns, "int32"), np.full(rows * columns, bins - 1)
        offsets = (cross(corner, beam, beam - centre) for corner in _FAN_CORNERS)
        places = [offset / depth for offset, depth in zip(offsets, depths, strict=True)]
    first = np.ceil(reduce(np.minimum, places) + (bins - 1) / 2).clip(0, bins)
    last = np.floor(reduce(np.maximum, places) + (bins - 1) / 2).clip(-1, bins - 1)
    return first.astype("int32"), last
