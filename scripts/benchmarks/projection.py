"""A then Aᵀ, against `odl.contrib.torch.OperatorModule`."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from drip_odl.operators import fan_beam, limited_angle
from odl.contrib.torch import OperatorModule
from torch import Tensor

from benchmarks.timing import Row, best_seconds, speed_up
from drip_odl import wrap

_CASES = [
    (limited_angle, 96, 18),
    (limited_angle, 128, 60),
    (limited_angle, 201, 45),
    (limited_angle, 256, 120),
    (limited_angle, 320, 90),
    (fan_beam, 96, 18),
    (fan_beam, 320, 60),
]


def _there_and_back(forward: Callable, backward: Callable, images: Tensor) -> Tensor:
    return backward(forward(images))


def rows() -> Iterator[Row]:
    for build, size, views in _CASES:
        operator = build(size, views)
        A = wrap(operator)
        theirs = OperatorModule(operator), OperatorModule(operator.adjoint)
        for batch in (1, 8, 16):
            images = torch.rand(batch, 1, size, size)
            yield speed_up(
                f"A then Aᵀ, {build.__name__}, {size}², {views} views, batch {batch}",
                best_seconds(partial(_there_and_back, A, A.T, images)),
                best_seconds(partial(_there_and_back, *theirs, images), repeats=2),
                3 if batch == 1 else 25,
            )
