"""What the training loop and the model files need of any model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import nn

from drip_odl.fitting.result import Result
from drip_odl.models.orientation import NO_LEAN, Lean


@dataclass(frozen=True)
class LearningRates:
    matrix: float = 0.015  # convolution weights, under Muon
    matrix_decay: float = 0.05
    law: float = 0.02  # the parameters of a `NoiseLaw`, which are logarithms
    other: float = 0.0015


class Learned(nn.Module):
    name: ClassVar[str]
    learning_rates: ClassVar[LearningRates] = LearningRates()
    reconstruct: Callable[..., Result]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings  # with which the class builds this model again
        self.trained: dict[str, Any] = {}  # how, for the record

    @property
    def lean(self) -> Lean:
        """Of the operators that it was trained on."""
        return self.trained.get("lean", NO_LEAN)

    @property
    def knows_drafts(self) -> bool:
        """Whether it was trained to start from its own images too."""
        return self.trained.get("drafts", False)
