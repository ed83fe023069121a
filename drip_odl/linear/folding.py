"""Views that see a turned or mirrored image just as another view sees the image.

Evenly spaced views come in sets of up to eight, and the matrix of one view serves its whole set.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
import torch
from scipy.spatial import KDTree

from drip_odl.linear.moves import Move, moved
from drip_odl.linear.products import (
    Product,
    along_axis,
    chain,
    matrix_product,
    one_by_one,
    selection,
)
from drip_odl.linear.ray_geometry import RayGeometry

# Half turns come last: on a centred detector, reversing the bins does the same.
_MOVES: list[Move] = [
    (transposed, axes) for axes in ((), (-1,), (-2,), (-2, -1)) for transposed in (False, True)
]
_SAME_PLACE = 1e-6  # pixels
_MOST_WORK = 1.35  # every kept view sees every moved image, whether that is needed or not


@dataclass(frozen=True)
class Folding:
    kept: RayGeometry  # one view of each set
    pixels: np.ndarray  # (pixels, moves): where each pixel of each moved image comes from
    rays: np.ndarray  # per ray of the scan: the kept ray that stands for it
    moves: np.ndarray  # likewise, the move

    def product(self, matrix: scipy.sparse.csr_matrix) -> Product:
        """The scan, from the `matrix` of the kept views. One pass over it serves all moves."""
        count = self.pixels.shape[1]
        copies = selection(self.pixels.ravel(), len(self.pixels))
        wanted = selection(self.rays * count + self.moves, matrix.shape[0] * count)
        # The copies of several images would leave the cache.
        return one_by_one(
            chain(wanted, chain(along_axis(matrix_product(matrix), 1, count), copies))
        )


def fold(geometry: RayGeometry) -> Folding | None:
    """None if too few views are alike."""
    marks, (rows, columns) = _landmarks(geometry), geometry.shape
    views, tree = len(marks), KDTree(marks.reshape(len(marks), -1))
    ways = [(m, back) for m in _MOVES for back in (False, True) if rows == columns or not m[0]]
    twins = np.empty((len(ways), views), int)  # `views` where there is none
    for found, ((transposed, axes), backwards) in zip(twins, ways, strict=True):
        places = marks[:, [1, 0, 2]] if backwards else marks
        places = places[..., ::-1] if transposed else places
        places = places * [-1 if axis in axes else 1 for axis in (-2, -1)]
        found[:] = tree.query(places.reshape(views, -1), distance_upper_bound=_SAME_PLACE)[1]
    way = twins.argmin(0)
    kept, twin = np.unique(twins.min(0), return_inverse=True)
    used = list(dict.fromkeys(ways[index][0] for index in way))
    if len(kept) > 0.75 * views or len(kept) * len(used) > _MOST_WORK * views:
        return None
    bins, grid = np.arange(geometry.bins), torch.arange(rows * columns).int().view(rows, columns)
    return Folding(
        replace(geometry, vectors=geometry.vectors[kept]),
        torch.stack([moved(grid, move).flatten() for move in used], 1).numpy(),
        (twin[:, None] * len(bins) + [bins[::-1] if ways[w][1] else bins for w in way]).ravel(),
        np.repeat([used.index(ways[w][0]) for w in way], len(bins)),
    )


def _landmarks(geometry: RayGeometry) -> np.ndarray:
    """Three points per view, as (row, column), that fix its rays: both ends, then the source."""
    beam, centre, step = np.moveaxis(geometry.vectors.reshape(-1, 3, 2)[..., ::-1] * [-1, 1], 1, 0)
    marks = np.stack(
        [centre - geometry.bins / 2 * step, centre + geometry.bins / 2 * step, beam], 1
    )
    if geometry.parallel:  # it does not matter how far along the beam the detector is
        along = (beam / np.hypot(*beam.T)[:, None])[:, None]
        marks -= along * (marks * along).sum(-1, keepdims=True)
    return marks
