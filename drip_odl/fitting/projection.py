"""`fit_data`, and its variants that take many fits: the 1-norm and the constrained form."""

from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor

from drip_odl.errors import InputError, check_choice, check_tolerance
from drip_odl.fitting.cgls import TOLERANCE, needs_float64
from drip_odl.fitting.data_fit import fit
from drip_odl.fitting.data_term import SQUARES
from drip_odl.fitting.discrepancy import alpha_limits, alpha_on_bound
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import norms, or_one, spread
from drip_odl.fitting.preconditioners import FourierBasis, preconditioner
from drip_odl.fitting.result import Result

Distance = Literal["l2", "l1"]
_MOST_ADMM_STEPS = 5000
_BALANCED_STEPS = range(5, 400, 5)  # ADMM converges once its penalty stops changing


def fit_data(
    A: Any,
    b: Any,
    prior: Any = None,
    alpha: Any = 0.1,
    *,
    weights: Any = None,
    mask: Any = None,
    huber: Any = None,
    distance: Distance = "l2",
    max_residual: Any = None,
    tolerance: float = TOLERANCE,
) -> Result:
    """argmin ½‖Ax − b‖² + ½α‖x − prior‖² for each sample, differentiable in b, prior and α.

    `alpha` is a number or one per sample, and `tolerance` bounds the relative error of the image.
    `weights` multiply the squared misfits, and `mask` is false where nothing was measured.

    Three variants have no gradient. `huber` is the weighted misfit beyond which the term grows
    linearly. `distance="l1"` makes the second term α‖x − prior‖₁. `max_residual` replaces α: the
    image is the one nearest to the prior with at most this residual.
    """
    check_tolerance(tolerance)
    check_choice("distance", distance, Distance)
    given = Measurements.of(A, b, weights, mask)
    if huber is not None:
        given = given.with_threshold(given.per_sample(huber, "huber"))
    alpha = given.per_sample(alpha, "alpha")
    prior = None if prior is None else given.images(prior, "The prior")
    bound = None if max_residual is None else given.per_sample(max_residual, "max_residual")
    if distance == "l2" and bound is None and (found := _deblurred(given, prior, alpha, tolerance)):
        image, result = found[0], Result(given.as_given(found[0]), found[1], alpha=alpha)
    else:
        centre = given.data.new_zeros(given.image_shape) if prior is None else prior
        if bound is None:
            image = _SOLVERS[distance](given, centre, alpha, tolerance)
        else:
            alpha, image = nearest_that_fits(given, centre, bound, distance, tolerance)
        result = given.result(image, bound, alpha=alpha)
    change = image if prior is None else image - prior
    penalty = change.abs().flatten(1).sum(1) if distance == "l1" else norms(change).square() / 2
    return replace(result, energy=result.residual.square() / 2 + alpha * penalty)


def _deblurred(
    given: Measurements, prior: Tensor | None, alpha: Tensor, tolerance: float
) -> tuple[Tensor, Tensor] | None:
    """The image and its residual for a periodic blur, where projecting would double the time."""
    data, inputs = given.data, (given.data, prior, alpha)
    if given.term is not SQUARES or any(t is not None and t.requires_grad for t in inputs):
        return None
    basis = preconditioner(given.A.slice_map or given.A)
    if not isinstance(basis, FourierBasis) or needs_float64(given.A, data, alpha, tolerance):
        return None
    planes = data.flatten(0, -3)
    image, residual = basis.fit(
        planes,
        None if prior is None else prior.flatten(0, -3),
        alpha.repeat_interleave(len(planes) // len(data)),
    )
    return image.view_as(data), norms(residual.view(len(data), -1))


@torch.no_grad()
def nearest_that_fits(
    given: Measurements, prior: Tensor, bound: Tensor, distance: Distance, tolerance: float
) -> tuple[Tensor, Tensor]:
    """α and the image of (25)–(26): the least distance to the prior with residual ≤ bound."""
    weight = given.term.typical_scale(given.data).square()
    unit = weight if distance == "l2" else weight.sqrt() * given.per_entry(bound) / given.A.gain

    def solve(samples: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        part = given.select(samples)
        image = _SOLVERS[distance](part, prior[samples], alpha * unit[samples], tolerance)
        return part.residual(image) / bound[samples], image

    guess = torch.full_like(bound, given.A.gain**2)
    alpha, (image,) = alpha_on_bound(solve, guess, *alpha_limits(given.A))
    return alpha * unit, prior.where(spread(given.residual(prior) <= bound, prior), image)


def _two_norm_fit(
    given: Measurements, prior: Tensor, alpha: Tensor, tolerance: float, start: Tensor | None = None
) -> Tensor:
    return fit(given.A, given.data, prior, alpha, tolerance, given.term, start)


@torch.no_grad()
def _one_norm_fit(given: Measurements, prior: Tensor, alpha: Tensor, tolerance: float) -> Tensor:
    """ADMM: a data fit, then soft thresholding of the change, which leaves it sparse."""
    penalty = given.A.gain**2 * given.term.typical_scale(given.data).square()
    image, change, dual = prior, torch.zeros_like(prior), torch.zeros_like(prior)
    active = torch.ones_like(alpha, dtype=torch.bool)
    for step in range(_MOST_ADMM_STEPS):
        image = _two_norm_fit(given, prior + change - dual, penalty, tolerance / 100, image)
        moved, limit = image - prior + dual, spread(alpha / penalty, prior)
        new_dual = moved.clamp(-limit, limit)
        new_change = (moved - new_dual).where(spread(active, prior), change)
        gap, drift = norms(new_dual - dual), norms(new_change - change)
        change, dual = new_change, new_dual
        active &= gap + drift > tolerance / 20 * (norms(prior + change) + norms(dual))
        if not active.any():
            return prior + change
        if step in _BALANCED_STEPS:
            imbalance = or_one(gap * norms(dual) / (drift * norms(change)))
            factor = imbalance.sqrt().clamp(0.5, 2)
            penalty, dual = penalty * factor, dual / spread(factor, dual)
    raise InputError(
        f"The 1-norm fit did not converge in {_MOST_ADMM_STEPS} steps. Raise alpha or tolerance."
    )


_SOLVERS = {"l2": _two_norm_fit, "l1": _one_norm_fit}
