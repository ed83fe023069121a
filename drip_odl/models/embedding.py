"""The embedding u = Ez of equation (8)."""

import torch
from torch import Tensor, nn

from drip_odl.models.problem import Problem


class Embedding(nn.Module):
    """A learned unit vector across the latent channels, so EEᵀ = I."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.direction = nn.Parameter(torch.eye(channels)[0])

    def _unit(self) -> Tensor:
        return (self.direction / self.direction.norm())[:, None, None]

    def forward(self, z: Tensor) -> Tensor:
        return z if len(self.direction) == 1 else (self._unit() * z).sum(1, keepdim=True)

    def lift(self, image: Tensor) -> Tensor:
        """Eᵀ image."""
        if len(self.direction) == 1:
            return image
        return (image.permute(0, 2, 3, 1) * self._unit().flatten()).permute(0, 3, 1, 2)

    def fit(self, problem: Problem, z: Tensor, alpha: Tensor) -> Tensor:
        """The latent data fit (16). As EEᵀ = I, it is an image fit that leaves the rest of z."""
        image = self(z)
        return z + self.lift(problem.fit(image, alpha) - image)
