"""The errors that a real scanner adds to white noise, and that corrections leave behind."""

import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.per_sample import norms, or_one, spread


def flawed_noise(clean: Tensor, share: Tensor) -> Tensor:
    """Errors of unit root mean square for (batch, 1, views, bins), `share` of it systematic."""
    count, _, views, bins = clean.shape

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, 1, *shape or (1, 1)).to(clean)

    def uniform() -> Tensor:
        return torch.rand(count, 1, 1, 1).to(clean)

    def smooth(*shape: int) -> Tensor:
        return functional.interpolate(normal(*shape), (views, bins), mode="bicubic")

    depth = clean / spread(or_one(clean.flatten(1).amax(1)), clean)
    hardening = depth.square() * (normal() + 0.5 * normal() * depth)
    along = _unit(depth)
    slope = torch.gradient(depth, dim=-1)[0]
    # Each kind with its usual strength.
    kinds = [
        (hardening - along * (along * hardening).mean((1, 2, 3), keepdim=True), 1.0),
        ((smooth(2, 3) + 0.4 * smooth(4, 6)) * depth.abs() ** (3 * uniform()), 1.0),  # scatter
        (normal() + uniform() * normal(views, 1).expand_as(clean), 0.3),  # the source's drift
        (normal(1, bins).expand_as(clean), 0.15),  # rings
        (slope * (normal() + 0.5 * smooth(3, 1)), 0.3),  # the axis, and motion
        (torch.gradient(slope, dim=-1)[0], 0.15),  # blur
    ]
    systematic = sum(_unit(kind) * usual * -(1 - uniform()).log() for kind, usual in kinds)
    assert isinstance(systematic, Tensor)
    white = normal(views, bins) * (1.2 * uniform() * depth).exp()  # fewer photons at depth
    share = spread(share.to(clean), clean)
    return share * _unit(systematic) + (1 - share.square()).sqrt() * _unit(white)


def _unit(values: Tensor) -> Tensor:
    return values * values[0].numel() ** 0.5 / spread(or_one(norms(values)), values)
