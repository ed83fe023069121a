"""Non-negative total variation, by ODL's own solvers."""

import contextlib
import math
from collections import deque
from typing import Any, Literal

import odl
import torch
from torch import Tensor

from drip_odl.classical.tv_problem import (
    FitAndVariation,
    differences,
    non_negativity,
    stacked_operator,
)
from drip_odl.errors import InputError, check_choice
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import norms, spread
from drip_odl.fitting.result import Result
from drip_odl.linear.linear_map import as_tensor
from drip_odl.memory import samples_per_pass

Solver = Literal["pdhg", "admm"]
TOLERANCE = 1e-3
MAX_ITERATIONS = 50_000
# PDHG crawls unless the gradient, of norm √8, is scaled to the norm of A.
GRADIENT_SCALE = 1 / math.sqrt(8)
_CHECK_EVERY = 25


@torch.no_grad()
def tv(
    A: Any, b: Any, weight: Any, solver: Solver = "pdhg", *, tolerance: float = TOLERANCE
) -> Result:
    """argmin ½‖Ax − b‖² + weight · Σ|∇x| over x ≥ 0, with differences between pixels as ∇.

    A sample's channels share each |∇x|, which suits colours better than treating them apart.

    `weight` is a number or one per sample. The solver, `odl.solvers.pdhg` or `admm_linearized`,
    runs until no image has moved by more than `tolerance` of its norm in 50 iterations.
    """
    given = Measurements.of(A, b)
    A = given.A
    if len(A.domain_shape) < 2:
        raise InputError(f"TV needs images, but the operator's domain has shape {A.domain_shape}.")
    check_choice("solver", solver, Solver)
    weights = given.per_sample(weight, "weight")
    # TV is homogeneous, so dividing each sample by its weight leaves one problem for the batch.
    unit = weights / A.norm**2
    rows = (given.data / spread(A.norm * unit, given.data)).reshape(-1, A.range_size)
    parts, channels = [], given.data.shape[1]
    for part in rows.split(channels * samples_per_pass(channels * A.domain_size, rows.device)):
        stacked = stacked_operator(A, GRADIENT_SCALE, part)
        penalty = FitAndVariation(stacked.range, part, 1 / GRADIENT_SCALE, channels)
        size = float(norms(part).mean()) / math.sqrt(A.domain_size)
        image = minimise(
            non_negativity(stacked.domain), penalty, stacked, size, solver, tolerance, len(part)
        )
        parts.append(image)
    images = torch.cat(parts).reshape(given.image_shape)
    images = images * spread(unit, images)
    residual = given.residual(images)
    energy = residual.square() / 2 + weights * torch.hypot(*differences(images)).norm(
        dim=1
    ).flatten(1).sum(1)
    return Result(given.as_given(images), residual, alpha=weights, energy=energy)


class _Converged(Exception):
    """ODL's solvers run a fixed number of iterations unless their callback raises."""


def minimise(
    f: Any, g: Any, L: odl.Operator, size: float, solver: Solver, tolerance: float, samples: int
) -> Tensor:
    """argmin f(x) + g(Lx) for L = [an operator of norm 1; GRADIENT_SCALE · ∇], a row per sample.

    `size` is about the size of x's entries. It balances the steps, and does not move the answer.
    """
    step = 0.95 / math.sqrt(1 + 8 * GRADIENT_SCALE**2)
    ratio = 0.5 * math.sqrt(max(size, 1.0))
    image = L.domain.zero()
    history: deque[Tensor] = deque(maxlen=3)
    iterations = iter(range(1, MAX_ITERATIONS + 1))

    def stop_when_still(current: Any) -> None:
        if next(iterations) % _CHECK_EVERY == 0:
            history.append(as_tensor(current).reshape(samples, -1).clone())
            moved = norms(history[-1] - history[0])
            if len(history) == 3 and (moved <= tolerance * norms(history[-1])).all():
                raise _Converged

    # ODL's default steps are NumPy scalars, which crash it; these are Python floats.
    common = {"niter": MAX_ITERATIONS, "tau": step * ratio, "callback": stop_when_still}
    with contextlib.suppress(_Converged):
        if solver == "pdhg":
            odl.solvers.pdhg(image, f, g, L, sigma=step / ratio, **common)
        else:
            odl.solvers.admm_linearized(image, f, g, L, sigma=ratio / step, **common)
        raise InputError(f"TV did not converge in {MAX_ITERATIONS} iterations. Raise its weight.")
    return history[-1]
