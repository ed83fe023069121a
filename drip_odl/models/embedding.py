"""The embedding u = Ez of equation (8)."""

import torch
from torch import Tensor, nn

from drip_odl.models.precision import network_precision
from drip_odl.models.problem import Problem


class Embedding(nn.Module):
    """A learned matrix from latent channels to colours. Its rows are orthonormal, so EEᵀ = I."""

    def __init__(self, colours: int, channels: int) -> None:
        super().__init__()
        # A square E would only rotate the potentials' filters, so it stays the identity.
        self.rows = nn.Parameter(torch.eye(colours, channels)) if channels > colours else None

    def matrix(self) -> Tensor:
        assert self.rows is not None
        units: list[Tensor] = []
        for row in self.rows:
            rest = row - sum(unit * (unit * row).sum() for unit in units)
            units.append(rest / rest.norm())
        return torch.stack(units)

    def forward(self, z: Tensor) -> Tensor:
        return z if self.rows is None else _mix(z, self.matrix().T)

    def lift(self, image: Tensor) -> Tensor:
        """Eᵀ image."""
        return image if self.rows is None else _mix(image, self.matrix())

    def fit(
        self, problem: Problem, z: Tensor, alpha: Tensor, start: Tensor | None = None
    ) -> Tensor:
        """The latent data fit (16). As EEᵀ = I, it is an image fit that leaves the rest of z."""
        if self.rows is None:
            return problem.fit(z, alpha, start)
        image, start = self(z), None if start is None else self(start)
        return z + self.lift(problem.fit(image, alpha, start) - image)


def _mix(planes: Tensor, matrix: Tensor) -> Tensor:
    with network_precision(planes.device, bfloat16=False):
        return (planes.permute(0, 2, 3, 1).contiguous() @ matrix).permute(0, 3, 1, 2)
