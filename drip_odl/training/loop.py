"""The one training loop."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from drip_odl import team
from drip_odl.errors import InputError
from drip_odl.images.simulate import log_uniform
from drip_odl.models.learned import Learned
from drip_odl.training.examples import Examples
from drip_odl.training.optimizers import Optimizers
from drip_odl.training.recipe import Recipe
from drip_odl.training.symmetry import Ties

_VALIDATIONS = 6
_VALIDATION_SHARE = 0.1  # of the time
_MOST_OVERFLOWS = 20


@dataclass
class History:
    steps: int = 0
    seconds: float = 0.0
    validations: list[dict[str, float]] = field(default_factory=list)

    @property
    def best_psnr(self) -> float:
        return max((entry["psnr"] for entry in self.validations), default=-math.inf)


class Trainer[M: Learned]:
    """Trains `model` in place. `state` and `restore` carry everything that a step depends on."""

    def __init__(self, model: M, examples: Examples, recipe: Recipe, device: str = "cpu") -> None:
        recipe.check()
        self.model, self.examples, self.recipe = model.to(device), examples, recipe
        self.device = torch.device(device)
        self.history = History()
        self._ties = Ties(model, examples.symmetry)
        model.trained |= examples.lessons(model)
        self._network: nn.Module = model
        if team.size() > 1:
            if recipe.batch_size < team.size():
                raise InputError(f"Give --batch-size {team.size()} or more: one image per process.")
            self._network = DistributedDataParallel(model, find_unused_parameters=True)
        self._optimizers = Optimizers(model, recipe)
        self._random_state = torch.Generator().manual_seed(recipe.seed).get_state()
        self._best = self._weights()
        self._overflows = 0
        self._next_validation = 0.0  # in seconds of training

    @property
    def epochs(self) -> float:
        return self.history.steps * self.recipe.batch_size / self.examples.count

    @property
    def progress(self) -> float:
        return self.recipe.progress(self.history.seconds, self.epochs)

    def run(self) -> Iterator[None]:
        """Yield after each step until the budget is spent."""
        while self.progress < 1:
            began, before = time.perf_counter(), self.progress
            self.step()
            self.history.seconds += self._since(began)
            due = int(self.progress * _VALIDATIONS) > int(before * _VALIDATIONS)
            # A run that counts only epochs must not depend on the clock.
            affordable = not self.recipe.timed or self.history.seconds >= self._next_validation
            if self.progress >= 1 or (due and affordable):
                self.validate()
            yield
        # A resumed run may have been given a budget that is already spent.
        if self.history.steps not in (entry["step"] for entry in self.history.validations):
            self.validate()

    def best_model(self) -> M:
        """A copy with the weights that validated best."""
        best = type(self.model)(**self.model.settings)
        best.load_state_dict(self._best)
        best.trained = self.examples.lessons(self.model)
        return best.eval()

    def step(self) -> None:
        recipe = self.recipe
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self._random_state)
            levels = log_uniform(*recipe.noise_percent, recipe.batch_size) / 100
            batch = self.examples.batch(self._indices(), levels.to(self.device))
            batch = batch.part(team.share(recipe.batch_size))
            loss = self.examples.loss(self._network.train(), batch, recipe, self.progress)
            self._random_state = torch.get_rng_state()
        loss = loss * (team.size() * len(batch.truth) / recipe.batch_size)  # shares may differ
        self.model.zero_grad()
        loss.backward()
        self._ties.average_gradients()
        finite = self._optimizers.step(self.history.steps, self.progress, self.epochs)
        self._overflows = 0 if finite else self._overflows + 1
        if self._overflows >= _MOST_OVERFLOWS:
            raise InputError("Training diverged. Start again with a lower --rate-factor.")
        self.history.steps += 1

    def _indices(self) -> Tensor:
        """The order follows from the step alone, so a resumed run neither repeats nor skips."""
        count, size = self.examples.count, self.recipe.batch_size
        first_epoch, offset = divmod(self.history.steps * size, count)
        orders = [
            torch.randperm(
                count, generator=torch.Generator().manual_seed(self.recipe.seed + 7919 * epoch)
            )
            for epoch in range(first_epoch, first_epoch + math.ceil((offset + size) / count))
        ]
        return torch.cat(orders)[offset : offset + size]

    def validate(self) -> None:
        began = time.perf_counter()
        score = float(
            self.examples.scores(self.model, self.recipe.noise_percent, self.device).mean()
        )
        if score > self.history.best_psnr:
            self._best = self._weights()
        if math.isfinite(score):
            self.history.validations.append({"step": self.history.steps, "psnr": score})
        seconds = self._since(began)
        self.history.seconds += seconds if self.history.steps else 0
        self._next_validation = self.history.seconds + seconds / _VALIDATION_SHARE

    def _since(self, began: float) -> float:
        """The processes keep one clock, so that they stay at the same stage of the schedule."""
        return team.greatest(time.perf_counter() - began)[0]

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.model.state_dict().items()}

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        parts = {
            "model": self.model.state_dict(),
            "best": self._best,
            "optimizer": self._optimizers.state(),
            "random": {"state": self._random_state},
        }
        tensors = {f"{p}/{name}": value for p in parts for name, value in parts[p].items()}
        return tensors, asdict(self.history)

    def restore(self, tensors: dict[str, Tensor], history: dict[str, Any]) -> None:
        parts: dict[str, dict[str, Tensor]] = {"optimizer": {}}
        for key, value in tensors.items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = value
        self.model.load_state_dict(parts["model"])
        self._ties.recheck()
        self._optimizers.restore(parts["optimizer"])
        self._best, self._random_state = parts["best"], parts["random"]["state"]
        self.history = History(**history)
