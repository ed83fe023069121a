"""TV as min f(x) + g(Lx) in ODL's terms, for a whole batch in one tensor.

L stacks A and the gradient in each row. ODL's product spaces would give the same iterates at
several times the cost.
"""

from collections.abc import Callable
from typing import Any

import odl
import torch
from torch import Tensor

from drip_odl.linear.batched import BatchedOperator, batch_space
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import Product


def differences(images: Tensor) -> tuple[Tensor, Tensor]:
    """To the next row and the next column; zero at the last."""
    return (
        images.diff(dim=-2, append=images[..., -1:, :]),
        images.diff(dim=-1, append=images[..., -1:]),
    )


def stacked_operator(A: LinearMap, gradient_scale: float, like: Tensor) -> odl.Operator:
    """L = [A/‖A‖; gradient_scale · ∇]."""
    sizes = [A.range_size, A.domain_size, A.domain_size]

    def forward(rows: Tensor) -> Tensor:
        images = rows.unflatten(1, A.domain_shape)
        parts = (A(images) / A.norm, *differences(gradient_scale * images))
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    def transpose(rows: Tensor) -> Tensor:
        data, down, across = rows.split(sizes, dim=1)
        images = A.T(data.unflatten(1, A.range_shape) / A.norm)
        for part, axis in ((down, -2), (across, -1)):
            inner = images.shape[axis] - 1
            flow = part.unflatten(1, A.domain_shape).narrow(axis, 0, inner)
            images.narrow(axis, 0, inner).sub_(flow, alpha=gradient_scale)
            images.narrow(axis, 1, inner).add_(flow, alpha=gradient_scale)
        return images.flatten(1)

    domain, range_ = (
        batch_space((len(like), size), like.dtype, like.device)
        for size in (A.domain_size, sum(sizes))
    )
    return BatchedOperator(Product(forward, transpose), domain, range_)


class _Map(odl.Operator):
    def __init__(self, space: odl.Set, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__(space, space)
        self._function = function

    def _call(self, x: Any) -> Tensor:
        return self._function(x.data)


class _ByProximal(odl.functionals.Functional):
    """A functional known by its proximal map, which is all that ODL's splitting solvers use."""

    def __init__(self, space: odl.Set, proximal: Callable[[Tensor, float], Tensor]) -> None:
        super().__init__(space)
        self._proximal = proximal

    @property
    def proximal(self) -> Callable[[float], odl.Operator]:
        return lambda step: _Map(self.domain, lambda rows: self._proximal(rows, step))


class FitAndVariation(_ByProximal):
    """g(y, p, q) = ½‖y − data‖² + weight · Σ√(p² + q²), with `joint` rows under each root."""

    def __init__(self, space: odl.Set, data: Tensor, weight: float, joint: int) -> None:
        super().__init__(space, lambda rows, step: rows - step * self._dual(rows / step, 1 / step))
        self._data, self._weight, self._joint = data, weight, joint

    def _dual(self, rows: Tensor, step: float) -> Tensor:
        count = self._data.shape[1]
        pairs = rows[:, count:].unflatten(1, (2, -1))
        length = pairs[:, 0].square().addcmul_(pairs[:, 1], pairs[:, 1])
        if self._joint > 1:
            length = length.unflatten(0, (-1, self._joint)).sum(1).repeat_interleave(self._joint, 0)
        clipped = pairs * (self._weight / length.sqrt_().clamp_(min=self._weight))[:, None]
        fitted = (rows[:, :count] - step * self._data) / (1 + step)
        return torch.cat([fitted, clipped.flatten(1)], dim=1)

    @property
    def convex_conj(self) -> odl.functionals.Functional:
        return _ByProximal(self.domain, self._dual)


def non_negativity(space: odl.Set) -> odl.functionals.Functional:
    return _ByProximal(space, lambda rows, step: rows.clamp(min=0))
