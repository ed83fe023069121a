"""How a model is trained. It imports no torch, so that `--help` is quick."""

import math
from dataclasses import dataclass
from typing import Literal

from drip_odl.errors import InputError, check_choices, flag

DEFAULT_MINUTES = 3.0


@dataclass(frozen=True)
class Recipe:
    minutes: float | None = None
    """Training time; 3 unless --epochs is given. With both, the first to run out ends it."""
    epochs: float | None = None
    """Passes over the training images."""
    batch_size: int = 4
    """Images per step."""
    noise_percent: tuple[float, float] = (0.5, 15.0)
    """The least and the most training noise; levels between are drawn log-uniformly."""
    optimizer: Literal["muon", "adam", "paper"] = "muon"
    """muon is for the convolution weights, beside Adam. paper is Adam on the paper's schedule."""
    rate_factor: float = 1.0
    """Multiplies the learning rates."""
    residual_weight: float = 1.0
    """The loss weight of the data misfit and the shooting residual."""
    similarity_weight: float = 0.001
    """The loss weight of the distance to the Tikhonov image."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the networks during training; auto is bfloat16 where the hardware has it."""
    seed: int = 0
    """Fixes the initial weights, the order of the images and the noise."""

    def check(self) -> None:
        check_choices(self)
        for name in ("minutes", "epochs", "batch_size", "rate_factor"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{flag(name)} must be above zero, not {value}.")
        for name in ("residual_weight", "similarity_weight", "seed"):
            if not 0 <= getattr(self, name) < 2**32:
                raise InputError(f"{flag(name)} must lie in 0…2³², not {getattr(self, name)}.")
        if not 0 < self.noise_percent[0] <= self.noise_percent[1] <= 100:
            raise InputError("--noise-percent takes the least level, then the most, in 0…100.")

    @property
    def timed(self) -> bool:
        return bool(self.minutes or not self.epochs)

    def progress(self, seconds: float, epochs: float) -> float:
        """The share of the budget that is spent."""
        minutes = (self.minutes or DEFAULT_MINUTES) if self.timed else math.inf
        return min(1.0, max(seconds / (60 * minutes), epochs / (self.epochs or math.inf)))
