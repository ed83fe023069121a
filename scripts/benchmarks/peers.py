"""The same operators in ODL's torch bridge, deepinv and torchtomo."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import odl
import torch
from drip_odl.operators import blur, fan_beam, limited_angle
from drip_odl.operators.kernels import gaussian_kernel
from odl.contrib.torch import OperatorModule
from torch import Tensor

from drip_odl import LinearMap
from drip_odl.fitting.per_sample import norms, spread

Normal = Callable[[Tensor], Tensor]
"""A, then its transpose."""


@dataclass(frozen=True)
class Case:
    kind: Literal["parallel", "fan", "blur"]
    size: int
    views: int
    batch: int
    matched: bool = True  # else the arc is a degree short, so that no view mirrors another

    def __str__(self) -> str:
        views = f", {self.views} {'' if self.matched else 'unmatched '}views" if self.views else ""
        return f"{self.kind} {self.size}²{views}, batch {self.batch}"

    def operator(self) -> odl.Operator:
        if self.kind == "blur":
            return blur(self.size)
        build, arc_deg = (limited_angle, 180) if self.kind == "parallel" else (fan_beam, 360)
        return build(self.size, self.views, arc_deg - (not self.matched))


def odl_normal(operator: odl.Operator) -> Normal:
    forward, adjoint = OperatorModule(operator), OperatorModule(operator.adjoint)
    weight = float(operator.range.weighting.const / operator.domain.weighting.const)
    return lambda x: adjoint(forward(x)) / weight


def deepinv_physics(case: Case, bins: int, device: str) -> Any:
    from deepinv import physics

    if case.kind == "blur":
        kernel = torch.tensor(gaussian_kernel(2.0, (case.size,) * 2)).float()[None, None]
        return physics.BlurFFT((1, case.size, case.size), kernel, device=device)
    radius, fan = case.size / math.sqrt(2), case.kind == "fan"
    shape = {"pixel_spacing": 1, "source_radius": 4 * radius, "detector_radius": 2 * radius}
    shape |= {"n_detector_pixels": bins, "detector_spacing": 1.5}
    angles = torch.arange(case.views, device=device) * (360 if fan else 180) / case.views
    return physics.Tomography(
        angles, case.size, normalize=False, fan_beam=fan, fan_parameters=shape, device=device
    )


def peers(case: Case, A: LinearMap, device: str) -> dict[str, Normal]:
    """Each with as many rays as `A`, and scaled to its strength."""
    import torchtomo

    bins, radius = A.range_shape[-1], case.size / math.sqrt(2)
    physics = deepinv_physics(case, bins, device)
    found = {"ODL": odl_normal(A.operator), "deepinv": lambda x: physics.A_adjoint(physics.A(x))}
    if case.kind != "blur":
        shared = {"n_det": bins, "circle": False, "backend": "auto"}
        if case.kind == "fan":
            shared |= {"src_dist": 4 * radius, "det_dist": 2 * radius}
        build = torchtomo.FanBeam if case.kind == "fan" else torchtomo.ParallelBeam
        projector = build(case.size, case.views, **shared).to(device)
        found["torchtomo"] = lambda x: projector.adjoint(projector(x))
    ones = torch.ones(1, 1, *A.domain_shape, device=device)

    def scaled(normal: Normal) -> Normal:
        factor = float(A(ones).square().sum() / normal(ones).sum())
        return normal if abs(factor - 1) < 0.01 else lambda x: factor * normal(x)

    return {name: scaled(normal) for name, normal in found.items()}


def conjugate_gradients(
    normal: Normal, gradient: Tensor, alpha: Tensor, enough: Callable[[int, Tensor], bool]
) -> tuple[Tensor, int]:
    """Solve (normal + α) x = gradient. Also returns the steps taken."""
    change, direction, residual, steps = torch.zeros_like(gradient), gradient, gradient, 0
    while not enough(steps, change):
        product = normal(direction) + spread(alpha, change) * direction
        size = norms(residual).square()
        # A sample that is done long before the others would underflow.
        moving = size > 1e-14 * norms(gradient).square()
        step = spread(moving * size / (direction * product).flatten(1).sum(1), change)
        change, residual = change + step * direction, residual - step * product
        direction = residual + spread(norms(residual).square() / size, change) * direction
        steps += 1
    return change, steps


@torch.no_grad()
def steps_needed(
    A: LinearMap, gradient: Tensor, alpha: Tensor, prior: Tensor, exact: Tensor
) -> int:
    """For an error of 1e-3, in float64. No real solver can know this, so it favours the peers."""

    def accurate(steps: int, change: Tensor) -> bool:
        if steps > 2000:
            raise ArithmeticError("CG does not reach the accuracy.")
        return bool((norms(prior + change - exact) <= 1e-3 * norms(exact)).all())

    return conjugate_gradients(lambda x: A.T(A(x)), gradient.double(), alpha, accurate)[1]
