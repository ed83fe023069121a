"""The iteration x ← Ψ(x + μAᵀ(b − Ax)) that all thresholding methods share."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.linalg import vecdot

from drip_odl.errors import InputError
from drip_odl.linear.products import Product

MAX_ITERATIONS = 100_000
_CHECK_EVERY = 6
_GROWTH = 1.15  # of the step, after one that was safe


@dataclass(frozen=True)
class Method:
    threshold: Callable[[Tensor, Tensor, Tensor], Tensor]
    """Ψ, from the point, and from each row's step and its weight or other settings."""
    momentum: bool = False
    support: Callable[[Tensor, Tensor], Tensor] | None = None
    """The second vector on the support that Ψ gives the first, if steps are normalised on it."""
    convex: bool = True

    @property
    def easing(self) -> float:
        """Per step, of a weight on its way down. A hard threshold seldom drops a wrong entry."""
        return 0.8 if self.convex else 0.97


@dataclass
class _Rows:
    """Of the signals that have not converged yet."""

    index: Tensor
    data: Tensor
    weight: Tensor
    eased: Tensor  # the weight in use
    step: Tensor
    ceiling: Tensor  # on the step
    age: Tensor  # steps since the momentum was last reset
    x: Tensor
    image: Tensor  # Ax
    ahead: Tensor
    image_ahead: Tensor
    checked: Tensor  # x at the last check

    def select(self, kept: Tensor) -> _Rows:
        return _Rows(*(getattr(self, field.name)[kept] for field in fields(self)))


def _at_zero(A: Product, data: Tensor, weight: Tensor, eased: Tensor) -> _Rows:
    x, image, ones = (
        torch.zeros_like(A.transpose(data)),
        torch.zeros_like(data),
        torch.ones_like(data[:, :1]),
    )
    index = torch.arange(len(data), device=data.device)
    return _Rows(
        index, data, weight, eased, ones, torch.inf * ones, 0 * ones, x, image, x, image, x
    )


def textbook(A: Product, data: Tensor, weight: Tensor, method: Method, iterations: int) -> Tensor:
    """For ‖A‖ ≤ 1, from zero: steps of 1 and FISTA's momentum, or normalised steps."""
    rows = _at_zero(A, data, weight, weight)
    if method.support:  # they diverge without the safeguard
        for _ in range(iterations):
            _advance(A, rows, method)
        return rows.x
    x, ahead, pace = rows.x, rows.x, 1.0
    for _ in range(iterations):
        previous = x
        x = method.threshold(ahead + A.transpose(data - A.forward(ahead)), rows.step, weight)
        last_pace, pace = pace, (1 + (1 + 4 * pace**2) ** 0.5) / 2
        ahead = x + (last_pace - 1) / pace * (x - previous) if method.momentum else x
    return x


def converged(
    A: Product,
    data: Tensor,
    weight: Tensor,
    first_weight: Tensor | None,
    method: Method,
    tolerance: float,
) -> Tensor:
    """For ‖A‖ ≤ 1. Each row finds its own steps, and leaves the batch when it stops moving."""
    rows = _at_zero(A, data, weight, weight if first_weight is None else first_weight)
    result = rows.x.clone()
    check = _CHECK_EVERY
    for iteration in range(1, MAX_ITERATIONS + 1):
        _advance(A, rows, method)
        if iteration < check:
            continue
        # The slower the convergence, the longer a row must stand still.
        check += max(_CHECK_EVERY, iteration // 8)
        moved, rows.checked = (rows.x - rows.checked).norm(dim=1), rows.x
        done = (moved <= tolerance * rows.x.norm(dim=1)) & (rows.eased <= rows.weight)[:, 0]
        if done.any():
            result[rows.index[done]] = rows.x[done]
            rows = rows.select(~done)
        if not len(rows.index):
            return result
    raise InputError(
        f"The iteration did not converge in {MAX_ITERATIONS:,} steps. Raise the weight or the "
        "tolerance, or fix the number of iterations."
    )


def _normalised(A: Product, method: Method, x: Tensor, gradient: Tensor) -> Tensor:
    """The best step along the gradient's part on the support (Blumensath and Davies, 2010)."""
    assert method.support is not None
    part = method.support(x.where(x.any(1, keepdim=True), gradient), gradient)
    image = A.forward(part)
    return (vecdot(part, part) / vecdot(image, image)).nan_to_num(1, 1)[:, None]


def _advance(A: Product, rows: _Rows, method: Method) -> None:
    """A step is undone if A curves more along it than its length allows; a step of 1 never is."""
    gradient, step = A.transpose(rows.data - rows.image_ahead), rows.step
    if method.support:
        step = _normalised(A, method, rows.x, gradient).where(rows.age > 0, step)
    rows.eased = rows.weight.where(
        rows.eased <= rows.weight, (method.easing * rows.eased).maximum(rows.weight)
    )
    x = method.threshold(rows.ahead.addcmul(gradient, step), step, rows.eased)
    image = A.forward(x)
    change, effect = x - rows.ahead, image - rows.image_ahead
    longest = (change.norm(dim=1) / effect.norm(dim=1)).square().nan_to_num(1, 1)[:, None]
    safe = (step <= 1.001 * longest) | (step <= 1)
    undone = (~safe[:, 0]).nonzero()[:, 0]
    x[undone], image[undone] = rows.x[undone], rows.image[undone]
    # The answer of a hard threshold depends on the step, which must therefore not wander.
    longer = (_GROWTH * step).minimum(longest) if method.convex else step
    # Momentum needs a step that settles, so one that failed is never tried again.
    settled = ~safe & (rows.eased <= rows.weight)[:, :1] & method.momentum
    rows.ceiling = (0.8 * step).where(settled, rows.ceiling)
    rows.step = longer.where(safe, 0.8 * longest).minimum(rows.ceiling).clamp(min=1)
    ahead, image_ahead = x, image
    if method.momentum:
        stride = x - rows.x
        downhill = change.mul_(stride).sum(1, keepdim=True) > 0
        rows.age = ((rows.age + 1) * downhill).where(safe, rows.age)
        reach = rows.age / (rows.age + 3)
        ahead, image_ahead = x.addcmul(stride, reach), image.addcmul(image - rows.image, reach)
        ahead[undone], image_ahead[undone] = rows.ahead[undone], rows.image_ahead[undone]
    else:
        rows.age = safe.to(step)
    rows.ahead, rows.image_ahead = ahead, image_ahead
    rows.x, rows.image = x, image
