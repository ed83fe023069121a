"""Networks learn the direction in which their operator blurs, and do worse in another.

Training mirrors its images at random, so a model may as well see an image mirrored.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from drip_odl.fitting.circulant import circulant
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.moves import STILL, Move

_REACH = 3  # pixels
_CLEAR = 0.03  # a smaller lean is chance, or too small to matter

Lean = Sequence[float]
"""How much more a blur lies along one axis than the other, and along one diagonal; in −1…1."""
NO_LEAN: Lean = (0.0, 0.0)


def point_spread(operators: Iterable[LinearMap]) -> Tensor:
    """The middle of AᵀA's mean point spread, with a peak of 1."""

    def middle(A: LinearMap) -> Tensor:
        spread = circulant(A).point_spread()
        near = torch.arange(-_REACH, _REACH + 1)
        return spread[near][:, near] / spread[0, 0]

    return torch.stack([middle(A) for A in operators]).mean(0)


def lean_of(spread: Tensor) -> Lean:
    near = torch.arange(-_REACH, _REACH + 1.0)
    doubled = (near[:, None] + 1j * near).sgn().square()
    return torch.view_as_real((spread * doubled).sum() / spread.abs().sum()).tolist()


def after_training(learned: Lean, taught: Lean) -> Lean:
    """Where a model already leans, the operators that it trains on are moved to suit it."""
    return [old if abs(old) >= _CLEAR else new for old, new in zip(learned, taught, strict=True)]


def move_towards(learned: Lean, A: LinearMap) -> Move:
    """Of A's images, so that its blur leans the way that a model has `learned`."""
    if max(map(abs, learned)) < _CLEAR:
        return STILL
    transpose, mirror = (
        own * usual < 0 and min(abs(own), abs(usual)) >= _CLEAR
        for own, usual in zip(lean_of(point_spread([A])), learned, strict=True)
    )
    return transpose, (-1,) * mirror
