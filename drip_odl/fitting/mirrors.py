"""Parts of the data that AAᵀ hardly couples, because mirroring the image only reorders the rays.

The eigenvectors of two parts take a quarter of the whole's time, and those of four a sixteenth.
"""

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree

from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.moves import Move, moved
from drip_odl.linear.products import white_noise

_MIRRORS: list[Move] = [
    (False, (-2, -1)),
    (False, (-1,)),
    (False, (-2,)),
    (True, ()),
    (True, (-2, -1)),
]
_WORTHWHILE = 1500  # measurements
_ROUNDING = 1e-3  # of the gain; ASTRA's rays drift by up to half of that


def uncoupled_parts(A: LinearMap, split: bool = True) -> tuple[list[scipy.sparse.csr_array], float]:
    """Orthonormal rows that span what A reaches, and the gain of what couples the parts."""
    reached = A.reached.numpy()
    has_views = len(A.domain_shape) > 1 and len(A.range_shape) > 1
    worthwhile = split and has_views and reached.sum() >= _WORTHWHILE
    orders, coupling = _reorderings(A) if worthwhile else ([], 0.0)
    same = scipy.sparse.eye_array(A.range_size, format="csr")
    parts, first = [same], np.arange(A.range_size)
    for order in orders:
        parts = [part @ (same + sign * same[order]) for part in parts for sign in (1, -1)]
        first = np.minimum(first, first[order])
    rays = np.unique(first[reached])  # one of each set that the mirrors exchange
    return [rows for part in parts if (rows := _normalised(part[rays])).nnz], coupling


def _normalised(rows: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """A ray that is its own mirror image leaves an empty row."""
    lengths = np.sqrt(rows.power(2).sum(1))
    return scipy.sparse.diags_array(1 / lengths[lengths > 0]) @ rows[lengths > 0]


def _reorderings(A: LinearMap) -> tuple[list[np.ndarray], float]:
    """Up to two that commute, each its own inverse, and how far A is from having them."""
    probe, bins = white_noise(1, A.domain_size).reshape(A.domain_shape), A.range_shape[-1]
    data, rays = A(probe).numpy().ravel(), np.arange(A.range_size)
    views = np.vstack([rays.reshape(-1, bins), rays.reshape(-1, bins)[:, ::-1]])
    tree, coupling = KDTree(data[views]), 0.0
    orders: list[np.ndarray] = []
    for move in _MIRRORS:
        if len(orders) == 2 or (mirrored := moved(probe, move)).shape != probe.shape:
            break
        gaps, twins = tree.query(A(mirrored).numpy().reshape(-1, bins))
        order, gap = views[twins].ravel(), float(np.linalg.norm(gaps) / probe.norm())
        commutes = all((order[other] == other[order]).all() for other in orders)
        if gap < _ROUNDING * A.gain and (order[order] == rays).all() and commutes:
            orders.append(order)
            coupling += gap
    return orders, coupling
