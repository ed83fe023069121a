"""Muon: momentum whose singular values are all pushed towards one.

It gives the steps of `torch.optim.Muon`, which takes a sixth of a training step on these small
matrices because it treats them one at a time.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)  # from Jordan et al., 2024


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape.setdefault(matrix.shape, []).append(matrix)
        momenta = [self._momentum(matrices) for matrices in by_shape.values()]
        for matrices, steps in zip(by_shape.values(), _orthogonalised(momenta), strict=True):
            rate = group["lr"] * math.sqrt(max(1, steps.shape[1] / steps.shape[2]))
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(matrices, steps.unbind(), alpha=rate)

    def _momentum(self, matrices: list[Tensor]) -> Tensor:
        """Nesterov's, for matrices of one shape. The first keeps the state of all."""
        gradients = torch.stack([matrix.grad for matrix in matrices])  # type: ignore[misc]
        state = self.state[matrices[0]]
        if not state:
            state["momentum"] = torch.zeros_like(gradients)
        return gradients.lerp_(state["momentum"].lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalised(stacks: list[Tensor]) -> list[Tensor]:
    """Newton-Schulz on the small Gram matrices, all of one size at once."""
    wide = [x if x.shape[1] <= x.shape[2] else x.mT for x in stacks]
    results = list(wide)
    for side in {x.shape[1] for x in wide}:
        members = [index for index, x in enumerate(wide) if x.shape[1] == side]
        factors = _inverse_root(torch.cat([wide[index] @ wide[index].mT for index in members]))
        for index, factor in zip(
            members, factors.split([len(wide[i]) for i in members]), strict=True
        ):
            results[index] = factor @ wide[index]
    return [y if y.shape == x.shape else y.mT for x, y in zip(stacks, results, strict=True)]


def _inverse_root(gram: Tensor) -> Tensor:
    """Roughly gram^(−1/2), and bounded where gram is singular."""
    trace = gram.diagonal(dim1=1, dim2=2).sum(1).clamp(min=1e-14)[:, None, None]
    linear, cubic, quintic = _QUINTIC
    gram, root = gram / trace, trace.rsqrt() * torch.eye(gram.shape[1], device=gram.device)
    for remaining in reversed(range(_NEWTON_SCHULZ_STEPS)):
        factor = gram.baddbmm(gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        root = factor.bmm(root)
        gram = factor.bmm(gram).bmm(factor) if remaining else gram
    return root
