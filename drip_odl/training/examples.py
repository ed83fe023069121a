"""What a model learns from: images, and their simulated measurements."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from drip_odl.fitting.per_sample import select
from drip_odl.fitting.preconditioners import preconditioner
from drip_odl.images.dataset import ImageSets, evenly_spaced
from drip_odl.images.simulate import augment, measure, with_spots
from drip_odl.linear.linear_map import LinearMap

_VALIDATION_PIXELS = 48 * 96**2


@dataclass(frozen=True)
class Batch:
    A: LinearMap
    truth: Tensor
    data: Tensor
    sigma: Tensor
    coarse: Tensor | None = None  # as a coarser reconstruction would give; zero for none

    def part(self, samples: slice) -> "Batch":
        tensors = (self.truth[samples], self.data[samples], self.sigma[samples])
        return Batch(self.A, *tensors, select(self.coarse, samples))


class Examples(Protocol):
    """Random choices come from torch's global generator, which the trainer seeds."""

    @property
    def images(self) -> ImageSets: ...

    def batch(self, images: Tensor, levels: Tensor) -> Batch:
        """From some training images and a noise level for each."""

    def validation(
        self, noise_percent: tuple[float, float], device: torch.device
    ) -> Iterator[Batch]:
        """The same batches on every call."""

    def fingerprint(self) -> list[float]:
        """Numbers that change with the images or operators, but not with a machine's rounding."""


def validation_levels(noise_percent: tuple[float, float], count: int) -> Tensor:
    low, high = noise_percent
    golden = (0.5 + 0.618 * torch.arange(count)) % 1  # spreads levels over the patients
    return low * (high / low) ** golden / 100


def fingerprint(train: Tensor, data: Tensor) -> list[float]:
    mean = float(train.mean(dtype=torch.float32))
    return [len(train), train[0].numel(), mean, data.numel(), float(data.norm())]


@dataclass(frozen=True)
class OneOperator:
    A: LinearMap
    images: ImageSets

    def __post_init__(self) -> None:
        preconditioner(self.A)  # found now, so that it is not charged to the first step

    def batch(self, images: Tensor, levels: Tensor) -> Batch:
        truth = with_spots(augment(images))
        return Batch(self.A, truth, *measure(self.A, truth, levels))

    def validation(
        self, noise_percent: tuple[float, float], device: torch.device
    ) -> Iterator[Batch]:
        most = max(4, _VALIDATION_PIXELS // self.images.val[0].numel())
        truth = evenly_spaced(self.images.val, min(most, 48)).to(device)
        levels = validation_levels(noise_percent, len(truth)).to(truth)
        yield Batch(
            self.A, truth, *measure(self.A, truth, levels, torch.Generator().manual_seed(0))
        )

    def fingerprint(self) -> list[float]:
        return fingerprint(self.images.train, self.A(self.images.train[0]))
