"""What a model learns from: images, and their simulated measurements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from drip_odl import team
from drip_odl.fitting.data_fit import LOOSE_TOLERANCE
from drip_odl.fitting.preconditioners import preconditioner
from drip_odl.images.dataset import ImageSets, evenly_spaced
from drip_odl.images.metrics import psnr
from drip_odl.images.simulate import augment, measure, with_spots
from drip_odl.linear.linear_map import LinearMap
from drip_odl.models.base import Model, Prediction
from drip_odl.models.learned import Learned
from drip_odl.models.orientation import after_training, lean_of, point_spread
from drip_odl.models.precision import network_precision
from drip_odl.models.problem import Problem
from drip_odl.training.loss import round_loss, three_term_loss
from drip_odl.training.recipe import Recipe
from drip_odl.training.symmetry import HALF_TURNS, Group, symmetry_of

_VALIDATION_PIXELS = 48 * 96**2
# Passes before the one that is scored. Each hands its image on, coarser by this factor.
_DRAFTS = ((), (), (), (), (1.0,), (1.0, 1.0), (2.0,), (2.0,))


@dataclass(frozen=True)
class Batch:
    A: LinearMap
    truth: Tensor
    data: Tensor
    sigma: Tensor

    def part(self, samples: slice) -> Batch:
        return Batch(self.A, self.truth[samples], self.data[samples], self.sigma[samples])


class Examples(ABC):
    """Random choices come from torch's global generator, which the trainer seeds."""

    @property
    @abstractmethod
    def count(self) -> int:
        """In one epoch."""

    @property
    def symmetry(self) -> Group:
        """Turns and mirrorings that leave the task the same."""
        return HALF_TURNS

    def lessons(self, model: Learned) -> dict[str, Any]:
        """What training on them changes in how the model must be run, for its record."""
        return {}

    @abstractmethod
    def batch(self, indices: Tensor, levels: Tensor) -> Batch:
        """With a noise level for each example, on the device of `levels`."""

    @abstractmethod
    def loss(self, network: nn.Module, batch: Batch, recipe: Recipe, progress: float) -> Tensor:
        """`network` is the model, or the wrapper that shares its gradients."""

    @abstractmethod
    def scores(
        self, model: Learned, noise_percent: tuple[float, float], device: torch.device
    ) -> Tensor:
        """In dB, on the same examples at every call."""


class ImageExamples(Examples):
    images: ImageSets
    drafts: bool
    """Whether half of the batches start from the model's own image."""

    @property
    def count(self) -> int:
        return len(self.images.train)

    @property
    @abstractmethod
    def operators(self) -> list[LinearMap]: ...

    @property
    def symmetry(self) -> Group:
        return symmetry_of(point_spread(self.operators))

    def lessons(self, model: Learned) -> dict[str, Any]:
        lean = after_training(model.lean, lean_of(point_spread(self.operators)))
        return {"lean": lean, "drafts": self.drafts}

    def loss(self, network: nn.Module, batch: Batch, recipe: Recipe, progress: float) -> Tensor:
        model = getattr(network, "module", network)
        assert isinstance(model, Model)
        bfloat16 = {"bfloat16": True, "float32": False}.get(recipe.precision)
        given = batch.A, batch.data, batch.sigma, model.colours, LOOSE_TOLERANCE

        def predict(network: nn.Module, draft: Tensor | None) -> tuple[Problem, Prediction]:
            problem = Problem.of(*given, coarse=draft, lean=model.lean)
            with network_precision(batch.data.device, bfloat16):
                return problem, network(problem, progress)

        draft = None
        for factor in _DRAFTS[int(torch.randint(len(_DRAFTS), ()))] if self.drafts else ():
            with torch.no_grad():
                problem, prediction = predict(model, draft)
                draft = _coarser(problem.in_user_units(prediction.image), factor)
        problem, prediction = predict(network, draft)
        if team.size() > 1:  # each process has seen the noise of its own share only
            least, most = team.greatest(-float(model.noise_range[0]), float(model.noise_range[1]))
            model.noise_range = model.noise_range.new_tensor([-least, most])
        truth = problem.in_model_units(batch.truth)
        loss = three_term_loss(
            problem, prediction, truth, recipe.residual_weight, recipe.similarity_weight
        )
        if "steps" in model.trained:  # its rounds have shared out their work already
            return loss
        return loss + round_loss(problem, prediction, truth, progress)

    def scores(
        self, model: Learned, noise_percent: tuple[float, float], device: torch.device
    ) -> Tensor:
        batches = self.validation(noise_percent, device)
        return torch.cat(
            [
                psnr(model.reconstruct(b.A, b.data, b.sigma).image, b.truth, self.images.peak)
                for b in batches
            ]
        )

    @abstractmethod
    def validation(
        self, noise_percent: tuple[float, float], device: torch.device
    ) -> Iterator[Batch]: ...

    @abstractmethod
    def probe(self) -> Tensor:
        """Some data from every operator."""

    @cached_property
    def fingerprint(self) -> list[float]:
        """Numbers that change with the images or operators, but not with a machine's rounding."""
        train, data = self.images.train, self.probe()
        mean = sum(float(part.float().sum()) for part in train.split(256)) / train.numel()
        return [len(train), train[0].numel(), mean, data.numel(), float(data.norm())]


def _coarser(images: Tensor, factor: float) -> Tensor:
    small = functional.interpolate(images, scale_factor=1 / factor, mode="area")
    return functional.interpolate(small, images.shape[-2:], mode="bicubic")


def validation_levels(noise_percent: tuple[float, float], count: int) -> Tensor:
    low, high = noise_percent
    golden = (0.5 + 0.618 * torch.arange(count)) % 1  # spreads levels over the patients
    return low * (high / low) ** golden / 100


@dataclass(frozen=True)
class OneOperator(ImageExamples):
    A: LinearMap
    images: ImageSets
    drafts: bool = False

    def __post_init__(self) -> None:
        preconditioner(self.A, often=True)  # found now, so that the first step is not charged

    @property
    def operators(self) -> list[LinearMap]:
        return [self.A]

    def batch(self, indices: Tensor, levels: Tensor) -> Batch:
        truth = with_spots(augment(self.images.train[indices].to(levels.device)))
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

    def probe(self) -> Tensor:
        return self.A(self.images.train[0])
