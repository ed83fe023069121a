"""Muon: momentum whose singular values are all pushed towards one.

It gives the steps of `torch.optim.Muon`, which takes a sixth of a training step on these small
matrices because it treats them one at a time, and always in bfloat16.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from drip_odl.models.precision import has_bfloat16

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)  # from Jordan et al., 2024


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape: dict[torch.Size, list[tuple[Tensor, Tensor]]] = {}
        for matrix in group["params"]:
            if matrix.grad is not None:
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
                by_shape.setdefault(matrix.shape, []).append((matrix, ahead))
        for (rows, columns), pairs in by_shape.items():
            steps = _orthogonalised(torch.stack([ahead for _, ahead in pairs]))
            rate = group["lr"] * math.sqrt(max(1, rows / columns))
            for (matrix, _), step in zip(pairs, steps, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step, alpha=rate)


def _orthogonalised(stack: Tensor) -> Tensor:
    if stack.shape[1] > stack.shape[2]:
        return _orthogonalised(stack.mT).mT
    x = stack / stack.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if x.numel() > 2**15 and has_bfloat16(x.device) else x
    linear, cubic, quintic = _QUINTIC
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.float()
