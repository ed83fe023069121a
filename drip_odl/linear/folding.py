"""Views that see a turned or mirrored image just as another view sees the image.

Evenly spaced views come in sets of up to eight, and the matrix of one view serves its whole set.
On a centred parallel beam, half of a detector also stands for the other half.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse
import torch
from scipy.spatial import KDTree
from torch import Tensor

from drip_odl.linear.moves import Move, moved
from drip_odl.linear.products import (
    Product,
    RowMap,
    chain,
    in_groups,
    matrix_product,
    selection,
)
from drip_odl.linear.ray_geometry import RayGeometry

# Half turns come last: on a centred detector, reversing the bins does the same.
_MOVES: list[Move] = [
    (transposed, axes) for axes in ((), (-1,), (-2,), (-2, -1)) for transposed in (False, True)
]
_HALF_TURN = 0b110  # its place in that list, whose bits say which flips and transposes are made
_FEW_MOVES = 2  # a pass over a matrix serves four images as quickly as two
_MOST_COPIES, _CACHED_PIXELS = 16, 2**20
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
        count, kept = self.pixels.shape[1], matrix_product(matrix)
        copies = selection(self.pixels.ravel(), len(self.pixels))
        wanted = selection(self.rays * count + self.moves, matrix.shape[0] * count)

        def on_each_copy(function: RowMap, rows: Tensor) -> Tensor:
            # Sparse products have the batch as the fast axis, so none of this copies.
            lines = rows.T.reshape(-1, count * len(rows)).T
            return function(lines).T.reshape(-1, len(rows)).T

        middle = Product(partial(on_each_copy, kept.forward), partial(on_each_copy, kept.transpose))
        together = min(_MOST_COPIES, _CACHED_PIXELS // len(self.pixels)) // count
        return in_groups(chain(wanted, chain(middle, copies)), max(1, together))


def fold(geometry: RayGeometry) -> Folding | None:
    """None if too few views are alike."""
    marks, (rows, columns) = _landmarks(geometry), geometry.shape
    views, tree = len(marks), KDTree(marks.reshape(len(marks), -1))
    twins = np.full((len(_MOVES), 2, views), views)  # per move and order of bins; `views` if none
    for move, backwards in np.ndindex(twins.shape[:2]):
        transposed, axes = _MOVES[move]
        if rows == columns or not transposed:
            places = marks[:, [1, 0, 2]] if backwards else marks
            places = places[..., ::-1] if transposed else places
            places = (places * [-1 if axis in axes else 1 for axis in (-2, -1)]).reshape(views, -1)
            twins[move, backwards] = tree.query(places, distance_upper_bound=_SAME_PLACE)[1]
    way = twins.reshape(-1, views).argmin(0)
    kept, twin = np.unique(twins.min((0, 1)), return_inverse=True)
    moves, reverse = np.divmod(way[:, None], 2)
    count, bins = len(np.unique(moves)), np.arange(geometry.bins)
    if len(kept) > 0.75 * views or len(kept) * count > _MOST_WORK * views:
        return None
    part = replace(geometry, vectors=geometry.vectors[kept])
    ray_bins, moves = np.where(reverse, bins[::-1], bins), moves.repeat(len(bins), 1)
    if count <= _FEW_MOVES and (twins[_HALF_TURN, 1] == np.arange(views)).all():
        part = _first_half(part)
        moves = np.where(ray_bins < part.bins, moves, moves ^ _HALF_TURN)
        ray_bins = np.minimum(ray_bins, bins[-1] - ray_bins)
    used, moves = np.unique(moves.ravel(), return_inverse=True)
    grid = torch.arange(rows * columns).int().view(rows, columns)
    pixels = torch.stack([moved(grid, _MOVES[move]).flatten() for move in used], 1).numpy()
    return Folding(part, pixels, (twin[:, None] * part.bins + ray_bins).ravel(), moves)


def _first_half(geometry: RayGeometry) -> RayGeometry:
    """Of the detector, with its middle bin if it has one."""
    vectors, dropped = geometry.vectors.copy(), geometry.bins // 2
    vectors[:, 2:4] -= dropped / 2 * vectors[:, 4:]
    return replace(geometry, vectors=vectors, bins=geometry.bins - dropped)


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
