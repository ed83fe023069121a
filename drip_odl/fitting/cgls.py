"""Preconditioned CGLS, with step sizes and stopping per row."""

import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.circulant import Circulant
from drip_odl.fitting.data_term import DataTerm
from drip_odl.fitting.eigenvectors import Eigenbasis
from drip_odl.fitting.per_sample import norms, or_one, spread
from drip_odl.fitting.preconditioners import (
    FourierBasis,
    Preconditioner,
    for_weights,
    preconditioner,
    undivided,
)
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import RowMap

TOLERANCE = 5e-4
MAX_STEPS = 20_000
_USEFUL_SLOPE = 0.2
_MOST_REFINEMENTS = 6
_FLOAT32_ERROR = 5e-9  # rounding moves the answer by up to about this times ‖A‖²/α


def cgls(
    A: LinearMap,
    data: Tensor,
    prior: Tensor,
    alpha: Tensor,
    tolerance: float,
    scale: Tensor | None = None,
    start: Tensor | None = None,
) -> Tensor:
    """argmin ‖scale · (Ax − data)‖² + α‖x − prior‖² per row, to a relative error of `tolerance`."""
    if A.slice_map is not None:
        each = [None if v is None else v.flatten(0, 1) for v in (scale, start)]
        alphas = alpha.repeat_interleave(data.shape[1])
        slices = cgls(
            A.slice_map, data.flatten(0, 1), prior.flatten(0, 1), alphas, tolerance, *each
        )
        return slices.reshape(prior.shape)
    mean_weight: Tensor | float = 1.0
    if scale is not None:
        peak = or_one(scale.flatten(1).amax(1))
        scale, alpha = scale / spread(peak, scale), alpha / peak.square()
        mean_weight = or_one(scale.flatten(1).square().mean(1))
    if needs_float64(A, data, alpha, tolerance):
        precise = cgls(A, data.double(), prior.double(), alpha.double(), tolerance, scale, start)
        return precise.to(data.dtype)
    if scale is None and (image := _direct(A, data, prior, alpha, tolerance)) is not None:
        return image
    # Here eigenvectors act on images, where a cancellation magnifies any error of theirs.
    structure = undivided(A) if scale is None else for_weights(A, float(alpha.min()))
    if start is None and A.traces_rays and A.stand_in and not data.is_cuda:
        start = cgls(A.stand_in, data, prior, alpha, tolerance, scale)
    precondition = _near_inverse(A, structure, (alpha / mean_weight).to(prior))
    weigh = DataTerm(scale).scaled
    start = prior if start is None else start.to(prior)
    residual = weigh(data - A(start))
    # Unit residuals keep the squares below inside float32's range.
    unit = spread(or_one(norms(residual) + A.gain * norms(start - prior)), prior)
    residual, centre = residual / spread(unit, residual), prior / unit
    rounding = 4 * torch.finfo(data.dtype).eps * A.norm
    change, direction = (start - prior) / unit, torch.zeros_like(prior)
    previous, last_gradient = torch.ones_like(alpha), torch.zeros_like(prior)
    active = torch.ones_like(alpha, dtype=torch.bool)
    for _ in range(MAX_STEPS):
        gradient = A.T.bare(weigh(residual)).addcmul_(spread(alpha, change), change, value=-1)
        # The error is at most ‖gradient‖/α, as α is a lower bound on the Hessian.
        goal = tolerance * alpha * _rough_norm(centre + change)
        active &= _rough_norm(gradient) > goal + rounding * _rough_norm(residual)
        if not active.any():
            return prior + unit * change
        scaled = precondition(gradient)
        current = _dot(gradient, scaled)
        # Polak and Ribière's form, which tolerates a gradient that is only near the true one.
        carry = torch.where(active, (current - _dot(last_gradient, scaled)) / previous, 0)
        direction = scaled.addcmul(spread(carry.clamp(min=0), direction), direction)
        previous, last_gradient = current, gradient
        projected = weigh(A.bare(direction))
        curvature = _dot(projected, projected) + alpha * _dot(direction, direction)
        # From A alone, so that each step descends even if Aᵀ is only near the transpose. Such a
        # gradient ends up promising a slope that is not there.
        slope = _dot(residual, projected) - alpha * _dot(change, direction)
        active &= slope > _USEFUL_SLOPE * _dot(gradient, direction)
        step = torch.where(active, slope / curvature, 0)
        change.addcmul_(spread(step, change), direction)
        residual.addcmul_(spread(step, residual), projected, value=-1)
    raise InputError(
        f"The data fit did not converge in {MAX_STEPS} steps: alpha = {alpha.min():.3g} is too "
        f"small beside ‖A‖² = {A.norm**2:.3g}. Raise alpha or sigma."
    )


def _near_inverse(A: LinearMap, structure: Preconditioner, alpha: Tensor) -> RowMap:
    """Of AᵀA + αI, but for a factor."""
    if isinstance(structure, Eigenbasis | FourierBasis):
        return lambda gradient: gradient - A.T.bare(structure.dual(A.bare(gradient), alpha))
    if isinstance(structure, Circulant):  # the Fourier projector's fit lacks only the aliasing
        return structure.inverse(
            alpha, A.stand_in is not None and A.stand_in.projector == "fourier"
        )
    return structure.inverse(alpha) if structure else lambda gradient: gradient


def _direct(
    A: LinearMap, data: Tensor, prior: Tensor, alpha: Tensor, tolerance: float
) -> Tensor | None:
    """The fit without weights, where the eigenvectors are known."""
    for find in (preconditioner, undivided):
        structure = find(A)
        if isinstance(structure, FourierBasis):
            return structure.fit(data, prior, alpha)[0]
        if isinstance(structure, Eigenbasis) and (
            (image := _in_data_space(A, structure, data, prior, alpha, tolerance)) is not None
        ):
            return image
    return None


def _in_data_space(
    A: LinearMap,
    structure: Eigenbasis,
    data: Tensor,
    prior: Tensor,
    alpha: Tensor,
    tolerance: float,
) -> Tensor | None:
    """That avoids a cancellation. The first step is the answer, but for the `coupling`.

    None if further steps do not remove that, as happens for a tiny α.
    """
    image, root = prior, alpha.sqrt()
    left = structure.coupling / (4 * root)  # of the first step; later ones must themselves be small
    for _ in range(_MOST_REFINEMENTS):
        dual = structure.dual(data - A.bare(image), alpha)
        change = A.T.bare(dual)
        image = image + change
        error = left * norms(change).hypot(root * norms(dual))
        if not structure.coupling or (error <= tolerance * norms(image)).all():
            return image
        data, left = data - spread(alpha, dual) * dual, torch.ones_like(left)
    return None


def needs_float64(A: LinearMap, data: Tensor, alpha: Tensor, tolerance: float) -> bool:
    least = float(alpha.min()) * max(tolerance, TOLERANCE)
    return data.dtype != torch.float64 and least < _FLOAT32_ERROR * A.norm**2


def _rough_norm(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows.flatten(1), dim=1)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.vecdot(a.flatten(1), b.flatten(1))
