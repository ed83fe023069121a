"""Adam, with Muon on the convolution weights, and their schedule."""

import torch
from torch import Tensor

from drip_odl.models.learned import Learned
from drip_odl.training.muon import Muon
from drip_odl.training.recipe import Recipe

_WARM_UP_STEPS = 30
_PAPER = {"lr": 1e-3, "weight_decay": 1e-4, "betas": (0.9, 0.999)}


class Optimizers:
    def __init__(self, model: Learned, recipe: Recipe) -> None:
        self._parameters = list(model.parameters())
        groups: dict[str, list[Tensor]] = {"matrix": [], "law": [], "other": []}
        for name, parameter in model.named_parameters():
            kind = {"matrix": "matrix", "log_value": "law", "power": "law"}
            groups[kind.get(name.rpartition(".")[2], "other")].append(parameter)
        rates = model.learning_rates
        adam: list[dict] = [
            {"params": groups["law"], "lr": rates.law},
            {"params": groups["other"], "lr": rates.other},
        ]
        self._optimizers: list[torch.optim.Optimizer] = []
        self._paper = recipe.optimizer == "paper"
        if self._paper:
            adam = [{"params": self._parameters, **_PAPER}]
        elif recipe.optimizer == "adam":
            adam.append({"params": groups["matrix"], "lr": rates.other})
        elif groups["matrix"]:
            self._optimizers.append(Muon(groups["matrix"], rates.matrix, rates.matrix_decay))
        self._optimizers.append(torch.optim.Adam(adam, betas=(0.9, 0.99), fused=True))
        self._peak_rates = [recipe.rate_factor * group["lr"] for group in self._groups()]

    def _groups(self) -> list[dict]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def step(self, steps_done: int, progress: float, epochs: float) -> bool:
        """Descend at the scheduled rate. False if the gradient overflowed."""
        if not torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True).isfinite():
            return False
        if self._paper:
            share = 0.8 ** (epochs // 20)
        else:
            share = min(1.0, (steps_done + 1) / _WARM_UP_STEPS) * (1 - progress)
        for group, peak in zip(self._groups(), self._peak_rates, strict=True):
            group["lr"] = peak * share
        for optimizer in self._optimizers:
            optimizer.step()
        return True

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": value
            for number, optimizer in enumerate(self._optimizers)
            for index, entries in optimizer.state_dict()["state"].items()
            for name, value in entries.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states = [optimizer.state_dict() for optimizer in self._optimizers]
        for key, value in tensors.items():
            number, index, name = key.split(".")
            states[int(number)]["state"].setdefault(int(index), {})[name] = value
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict(state)
