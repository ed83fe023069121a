"""The data fit, with a gradient that costs one more solve."""

from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.cgls import TOLERANCE, cgls
from drip_odl.fitting.data_term import SQUARES, DataTerm
from drip_odl.fitting.per_sample import norms, spread
from drip_odl.linear.linear_map import LinearMap

LOOSE_TOLERANCE = 2e-2
"""For fits that a network goes on from: CGLS beats it tenfold, far below a network's error."""
_MOST_REWEIGHTINGS = 2000


class _Fit(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        A: LinearMap,
        data: Tensor,
        prior: Tensor,
        alpha: Tensor,
        tolerance: float,
        scale: Tensor | None,
        start: Tensor | None,
    ) -> Tensor:
        image = cgls(A, data, prior, alpha, tolerance, scale, start)
        ctx.A, ctx.tolerance, ctx.scale = A, tolerance, scale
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
        to_prior = _Fit.apply(A, zero, gradient, alpha.to(gradient), tolerance, ctx.scale, None)
        solved = to_prior / spread(alpha, to_prior)
        to_alpha = (solved * (prior - image)).flatten(1).sum(1)
        weigh = DataTerm(ctx.scale).scaled
        to_data = weigh(weigh(A(solved))) if wants_data else None
        return None, to_data, to_prior, to_alpha, None, None, None


def fit(
    A: LinearMap,
    data: Tensor,
    prior: Tensor,
    alpha: Tensor,
    tolerance: float = TOLERANCE,
    term: DataTerm = SQUARES,
    start: Tensor | None = None,
) -> Tensor:
    """argmin term + ½α‖x − prior‖², for (batch, channel, ...) tensors and one α per sample."""
    if term.threshold is not None:
        return _huber_fit(A, data, prior, alpha, tolerance, term, start)
    alpha = alpha.repeat_interleave(data.shape[1])
    rows, centre, scale, start = (
        None if values is None else values.flatten(0, 1)
        for values in (data, prior, term.scale, start)
    )
    with torch.autocast(data.device.type, enabled=False):
        return _Fit.apply(A, rows, centre, alpha, tolerance, scale, start).reshape(prior.shape)


def measured_part(
    A: LinearMap, image: Tensor, alpha: Tensor, tolerance: float, term: DataTerm = SQUARES
) -> Tensor:
    """What a Tikhonov inversion with this α would return of the image's own data."""
    A = A.stand_in or A
    return fit(A, A(image), torch.zeros_like(image), alpha, tolerance, term, start=image)


@torch.no_grad()
def _huber_fit(
    A: LinearMap,
    data: Tensor,
    prior: Tensor,
    alpha: Tensor,
    tolerance: float,
    term: DataTerm,
    start: Tensor | None,
) -> Tensor:
    """Reweighted least squares, until the weights stay so still that CGLS takes no step."""
    image = prior if start is None else start
    for _ in range(_MOST_REWEIGHTINGS):
        squares = DataTerm(term.reweighted(A(image) - data))
        image, previous = fit(A, data, prior, alpha, tolerance, squares, image), image
        if (norms(image - previous) <= tolerance / 50 * norms(image)).all():
            return image
    raise InputError("The Huber fit did not converge. Raise huber or alpha.")
