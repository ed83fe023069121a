"""Reweighted least squares: FOCUSS and sparse Bayesian learning.

Each step takes x = ΓAᵀ(AΓAᵀ + σ²I)⁻¹b for variances Γ, then new variances from x.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError, whole_number
from drip_odl.fitting.cgls import cgls
from drip_odl.fitting.preconditioners import unpreconditioned
from drip_odl.fitting.result import Result
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import Product, chain, pointwise, white_noise
from drip_odl.sparse.problem import SparseProblem

LEAST_NOISE = 1e-5  # per measurement, for data of norm 1
_MOST_ITERATIONS = 200
_TOLERANCE = 1e-4
_DENSE_ENTRIES = 2**20
_ENTRIES_PER_PASS = 2**24
_PROBES = 12

Posterior = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
"""From data, Γ and σ² to x, and for each entry the share of it that the data determines."""


def dense_posterior(
    matrix: Tensor, data: Tensor, variances: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
    covariance = (matrix * variances[:, None]) @ matrix.T + noise[..., None] * identity
    whitening = torch.linalg.solve_triangular(
        torch.linalg.cholesky_ex(covariance).L, identity, upper=False
    )
    columns = whitening @ matrix
    return variances * (data[:, None] @ whitening.mT @ columns)[
        :, 0
    ], variances * columns.square().sum(1)


def bayesian_variances(squares: Tensor, determined: Tensor, variances: Tensor) -> Tensor:
    """The update of Wipf and Nagarajan (2010), which never lowers the evidence."""
    return (squares * variances / determined.clamp(min=1e-300) + 1e-300).sqrt()


def _iterative_posterior(A: LinearMap, product: Product, probes: int) -> Posterior:
    """By CGLS. Data drawn from the prior itself shows how much of each entry is determined."""

    def one(data: Tensor, variances: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        B = unpreconditioned(A.with_product(chain(product, pointwise(variances.sqrt()))))
        drawn = B(white_noise(probes, A.domain_size).to(data).unflatten(1, A.domain_shape)).flatten(
            1
        )
        drawn = drawn + noise.sqrt() * white_noise(probes, A.range_size, 1).to(data)
        rows = torch.cat([data[None], drawn]).unflatten(1, A.range_shape)
        zero = rows.new_zeros(len(rows), *A.domain_shape)
        alpha = noise.clamp(min=1e-7 * B.norm**2).expand(len(rows))
        solved = cgls(B, rows, zero, alpha, 1e-2).flatten(1)
        return variances.sqrt() * solved[0], solved[1:].square().mean(0)

    def posterior(*rows: Tensor) -> tuple[Tensor, Tensor]:
        means, shares = zip(*map(one, *rows, strict=True), strict=True)
        return torch.stack(means), torch.stack(shares)

    return posterior


def focuss(
    A: Any,
    b: Any,
    sigma: Any = 0.0,
    *,
    power: float = 0.5,
    basis: str | None = None,
    groups: Any = None,
    iterations: int | None = None,
) -> Result:
    """A local minimiser of Σ|x|^power among signals that explain `b` up to noise of `sigma`."""
    if not 0 <= power <= 1:
        raise InputError(f"power must lie in 0…1, not {power}.")

    def update(squares: Tensor, *_: Tensor) -> Tensor:
        largest = squares.amax(1, keepdim=True).clamp(min=1e-300)
        return largest * (squares / largest) ** (1 - power / 2)

    return _reweighted(SparseProblem.of(A, b, basis, groups), sigma, update, 0, iterations)


def sbl(
    A: Any,
    b: Any,
    sigma: Any = 0.0,
    *,
    basis: str | None = None,
    groups: Any = None,
    iterations: int | None = None,
) -> Result:
    """The posterior mean under the variances that make `b` most likely, at noise of `sigma`."""
    problem = SparseProblem.of(A, b, basis, groups)
    return _reweighted(problem, sigma, bayesian_variances, _PROBES, iterations)


@torch.no_grad()
def _reweighted(
    problem: SparseProblem,
    sigma: Any,
    update: Callable[..., Tensor],
    probes: int,
    iterations: int | None,
) -> Result:
    given, coefficients, A = problem.given, problem.coefficients, problem.given.A
    sigma = given.per_sample(sigma, "sigma", allow_zero=True)
    noise = (problem.per_row(sigma) / problem.data_unit).double().clamp(min=LEAST_NOISE).square()
    product, data = chain(problem.product, coefficients.transform.T), problem.data.double()
    if A.domain_size * A.range_size <= _DENSE_ENTRIES:
        matrix = product.transpose(torch.eye(A.range_size).to(data))
        posterior: Posterior = partial(dense_posterior, matrix)
    else:
        posterior = _iterative_posterior(A, product, probes)
    steps = _MOST_ITERATIONS if iterations is None else whole_number("iterations", iterations)
    x = data.new_zeros(len(data), A.domain_size)
    variances, per_pass = (
        torch.ones_like(x),
        max(1, _ENTRIES_PER_PASS // (A.domain_size * A.range_size)),
    )
    for active in torch.arange(len(x), device=x.device).split(per_pass):
        for _ in range(steps):
            mean, determined = posterior(data[active], variances[active], noise[active])
            moving = (mean - x[active]).norm(dim=1) > (0 if iterations else _TOLERANCE) * mean.norm(
                dim=1
            )
            pooled = (
                coefficients.spread(coefficients.pooled(v)) for v in (mean.square(), determined)
            )
            x[active], variances[active] = mean, update(*pooled, variances[active])
            if not len(active := active[moving]):
                break
    images = problem.images(coefficients.transform.transpose(x).to(given.data))
    return given.result(images, sigma=sigma)
