"""The data fit, with a gradient that costs one more solve."""

from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.cgls import cgls
from drip_odl.fitting.measurements import Measurements, norms, spread
from drip_odl.fitting.result import Result
from drip_odl.linear.linear_map import LinearMap

TOLERANCE = 5e-4


class _Fit(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, A: LinearMap, data: Tensor, prior: Tensor, alpha: Tensor, tolerance: float
    ) -> Tensor:
        image = cgls(A, data, prior, alpha, tolerance)
        ctx.A, ctx.tolerance = A, tolerance
        ctx.save_for_backward(prior, alpha, image)
        return image

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        prior, alpha, image = ctx.saved_tensors
        A, tolerance, wants_data = ctx.A, ctx.tolerance, ctx.needs_input_grad[1]
        if wants_data:  # A magnifies the error of the solve, most where the solution is smallest
            gradient, tolerance = gradient.double(), tolerance * 1e-2
        zero = gradient.new_zeros(len(gradient), *A.range_shape)
        # α (AᵀA + αI)⁻¹ g is the fit of zero data around g.
        to_prior = _Fit.apply(A, zero, gradient, alpha.to(gradient), tolerance)
        solved = to_prior / spread(alpha, to_prior)
        to_alpha = (solved * (prior - image)).flatten(1).sum(1)
        return None, A(solved) if wants_data else None, to_prior, to_alpha, None


def fit(
    A: LinearMap, data: Tensor, prior: Tensor, alpha: Tensor, tolerance: float = TOLERANCE
) -> Tensor:
    """`fit_data` without the checks, for (batch, channel, ...) tensors and one α per sample."""
    alpha = alpha.repeat_interleave(data.shape[1])
    with torch.autocast(data.device.type, enabled=False):
        image = _Fit.apply(A, data.flatten(0, 1), prior.flatten(0, 1), alpha, tolerance)
    return image.reshape(prior.shape)


def fit_data(
    A: Any, b: Any, prior: Any = None, alpha: Any = 0.1, *, tolerance: float = TOLERANCE
) -> Result:
    """argmin ‖Ax − b‖² + α‖x − prior‖² for each sample, differentiable in b, prior and α.

    `alpha` is a number or one per sample, and `tolerance` bounds the relative error of the image.
    The result's `energy` is half the minimum.
    """
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must lie between 0 and 1, not {tolerance}.")
    given = Measurements.of(A, b)
    alpha = given.per_sample(alpha, "alpha")
    centre = (
        given.data.new_zeros(given.image_shape)
        if prior is None
        else given.images(prior, "The prior")
    )
    image = fit(given.A, given.data, centre, alpha, tolerance)
    residual = given.residual(image)
    energy = (residual.square() + alpha * norms(image - centre).square()) / 2
    return Result(given.as_given(image), residual, alpha=alpha, energy=energy)
