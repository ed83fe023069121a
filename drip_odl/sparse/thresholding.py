"""Hard and soft thresholding, and projected gradients.

`b` is one signal's data or a batch. `basis` names an orthogonal wavelet in which the image is
sparse, and `groups` gives each entry a label: entries with one label vanish together. A solver runs
until it moves by less than `tolerance`, or for exactly `iterations` steps of the textbook method.
"""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError, check_tolerance, whole_number
from drip_odl.fitting.result import Result
from drip_odl.sparse.iteration import Method, converged, textbook
from drip_odl.sparse.problem import SparseProblem

TOLERANCE = 4e-5
_BISECTIONS = 32


def ista(
    A: Any,
    b: Any,
    weight: Any,
    *,
    basis: str | None = None,
    groups: Any = None,
    iterations: int | None = None,
    tolerance: float = TOLERANCE,
) -> Result:
    """argmin ½‖Ax − b‖² + weight · ‖x‖₁, by soft thresholding."""
    return _lasso(SparseProblem.of(A, b, basis, groups), weight, False, iterations, tolerance)


def fista(
    A: Any,
    b: Any,
    weight: Any,
    *,
    basis: str | None = None,
    groups: Any = None,
    iterations: int | None = None,
    tolerance: float = TOLERANCE,
) -> Result:
    """The minimiser of `ista`, found sooner through momentum."""
    return _lasso(SparseProblem.of(A, b, basis, groups), weight, True, iterations, tolerance)


def _lasso(
    problem: SparseProblem, weight: Any, momentum: bool, iterations: int | None, tolerance: float
) -> Result:
    def soft(rows: Tensor, step: Tensor, weight: Tensor) -> Tensor:
        return problem.coefficients.shrunk(rows, step * weight)

    return _penalised(problem, Method(soft, momentum), weight, iterations, tolerance)


def iht(
    A: Any,
    b: Any,
    sparsity: int | None = None,
    *,
    weight: Any = None,
    basis: str | None = None,
    groups: Any = None,
    iterations: int | None = None,
    tolerance: float = TOLERANCE,
) -> Result:
    """A local minimiser of ‖Ax − b‖ with at most `sparsity` entries that are not zero.

    With `weight` in its place: of ½‖Ax − b‖² + weight · ‖x‖₀.
    """
    if (sparsity is None) == (weight is None):
        raise InputError("Give iht either sparsity or weight.")
    problem = SparseProblem.of(A, b, basis, groups)
    coefficients = problem.coefficients

    def above(rows: Tensor, step: Tensor, weight: Tensor) -> Tensor:
        return coefficients.resized(rows, lambda sizes: sizes * (sizes**2 > 2 * step * weight))

    if sparsity is None:
        return _penalised(problem, Method(above, convex=False), weight, iterations, tolerance)
    count = whole_number("sparsity", sparsity, coefficients.count)

    def largest(sizes: Tensor) -> Tensor:
        return torch.zeros_like(sizes).scatter_(1, sizes.topk(count, sorted=False).indices, 1)

    def hard(rows: Tensor, *_: Tensor) -> Tensor:
        return coefficients.resized(rows, lambda sizes: sizes * largest(sizes))

    def support(x: Tensor, gradient: Tensor) -> Tensor:
        return coefficients.resized(gradient, lambda sizes: sizes * largest(coefficients.sizes(x)))

    method, none = Method(hard, support=support, convex=False), torch.zeros_like(problem.data_unit)
    return problem.given.result(_solve(problem, method, none, iterations, tolerance))


def _penalised(
    problem: SparseProblem, method: Method, weight: Any, iterations: int | None, tolerance: float
) -> Result:
    """With weight · ‖x‖₁ if the method is convex, else with weight · ‖x‖₀."""
    weights = problem.given.per_sample(weight, "weight", allow_zero=True)
    unit = problem.signal_unit if method.convex else 1
    scaled = problem.per_row(weights) * (unit / problem.data_unit) / problem.data_unit
    first = None
    if iterations is None:
        # Coming down from the weight at which x = 0 keeps the iterates sparse, and the steps long.
        gradient = problem.product.transpose(problem.data)
        largest = problem.coefficients.sizes(gradient).amax(1, keepdim=True)
        first = (largest if method.convex else largest.square() / 2) * (scaled > 0)
    images = _solve(problem, method, scaled, iterations, tolerance, first)
    sizes = problem.coefficients.sizes(images.flatten(0, 1).flatten(1))
    costs = sizes if method.convex else sizes > 1e-6 * sizes.amax(1, keepdim=True)
    result = problem.given.result(images, alpha=weights)
    penalty = weights * costs.reshape(len(images), -1).sum(1)
    return replace(result, energy=result.residual.square() / 2 + penalty)


def projected_gradient(
    A: Any,
    b: Any,
    radius: Any = None,
    box: tuple[float, float] | None = None,
    *,
    basis: str | None = None,
    groups: Any = None,
    iterations: int | None = None,
    tolerance: float = TOLERANCE,
) -> Result:
    """argmin ‖Ax − b‖ over ‖x‖₁ ≤ radius, over box[0] ≤ x ≤ box[1], or over both."""
    problem = SparseProblem.of(A, b, basis, groups)
    low, high = (-math.inf, math.inf) if box is None else box
    if (radius is None and box is None) or not low <= high:
        raise InputError("Give projected_gradient a radius, a box of (low, high), or both.")
    if box is not None and (basis or problem.coefficients.labels is not None):
        raise InputError("A box is for real entries. Leave out the basis and the groups.")
    radii = None if radius is None else problem.given.per_sample(radius, "radius", allow_zero=True)
    if radii is not None and radii.min() < problem.given.A.domain_size * max(low, -high, 0):
        raise InputError("No signal in this box has so small a 1-norm. Raise the radius.")

    coefficients, unit = problem.coefficients, problem.signal_unit
    limits = torch.cat(
        [low / unit, high / unit, (math.inf if radii is None else problem.per_row(radii)) / unit], 1
    )

    def project(rows: Tensor, _: Tensor, limits: Tensor) -> Tensor:
        """Soft thresholding by the least amount that, after clipping, reaches the ball."""
        least, most, radius = limits.split(1, dim=1)

        def shrunk(amount: Tensor) -> Tensor:
            return coefficients.shrunk(rows, amount).clamp(least, most)

        too_little, enough = (
            torch.zeros_like(radius),
            coefficients.sizes(rows).amax(1, keepdim=True),
        )
        for _bisection in range(0 if radii is None else _BISECTIONS):
            middle = (too_little + enough) / 2
            inside = coefficients.sizes(shrunk(middle)).sum(1, keepdim=True) <= radius
            too_little, enough = too_little.where(inside, middle), middle.where(inside, enough)
        return shrunk(too_little if radii is None else enough)

    method = Method(project, momentum=True)
    return problem.given.result(_solve(problem, method, limits, iterations, tolerance))


@torch.no_grad()
def _solve(
    problem: SparseProblem,
    method: Method,
    settings: Tensor,
    iterations: int | None,
    tolerance: float,
    first: Tensor | None = None,
) -> Tensor:
    check_tolerance(tolerance)
    A, data = problem.product, problem.data
    if iterations is not None:
        return problem.images(
            textbook(A, data, settings, method, whole_number("iterations", iterations))
        )
    return problem.images(converged(A, data, settings, first, method, tolerance))
