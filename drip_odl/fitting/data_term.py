"""How the misfit of each measurement counts."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.per_sample import or_one, select, spread
from drip_odl.linear.linear_map import as_tensor


@dataclass(frozen=True)
class DataTerm:
    """Σ ρ(scale · (Ax − b)), where ρ(t) = ½t² up to Huber's threshold and goes on straight."""

    scale: Tensor | None = None  # √weight, shaped like the data; zero where nothing was measured
    threshold: Tensor | None = None  # per sample

    def scaled(self, values: Tensor) -> Tensor:
        return values if self.scale is None else self.scale * values

    def measured(self, values: Tensor) -> Tensor:
        return values if self.scale is None else values.masked_fill(self.scale == 0, 0)

    def misfit(self, difference: Tensor) -> Tensor:
        """Entries whose ½‖·‖² is the term."""
        t = self.scaled(difference)
        if self.threshold is None:
            return t
        inner = t.abs().minimum(spread(self.threshold, t))
        return (inner * (2 * t.abs() - inner)).sqrt().copysign(t)

    def reweighted(self, difference: Tensor) -> Tensor:
        """The scale of the least-squares term that touches this one from above at `difference`."""
        assert self.threshold is not None
        excess = (self.scaled(difference).abs() / spread(self.threshold, difference)).nan_to_num()
        return self.scaled(excess.clamp(min=1).rsqrt())

    def typical_scale(self, data: Tensor) -> Tensor:
        """The median scale where the data is strong. Rays through air would overstate it."""
        if self.scale is None:
            return data.new_ones(len(data))
        size, scale = data.abs().flatten(1), self.scale.flatten(1)
        strong = (size >= size.mean(1, keepdim=True)) & (scale > 0)
        return or_one(scale.where(strong, torch.nan).nanmedian(dim=1).values)

    def in_units(self, scale: Tensor, data: Tensor) -> DataTerm:
        """With the scale and the data each divided by a number per sample."""
        return DataTerm(
            None if self.scale is None else (self.scale / spread(scale, self.scale)).float(),
            None if self.threshold is None else (self.threshold / (scale * data)).float(),
        )

    def select(self, samples: Tensor | slice) -> DataTerm:
        return DataTerm(select(self.scale, samples), select(self.threshold, samples))


SQUARES = DataTerm()


def from_counts(counts: Any, incident: Any = None) -> tuple[Tensor, Tensor]:
    """Data and Poisson `weights` from photon counts. With these weights, `sigma` is 1.

    With `incident`, the counts without an object, the data is the attenuation −log(counts /
    incident), and rays without a photon get no weight. Without it, the data is the counts.
    """
    counts = as_tensor(counts)
    if not (counts.isfinite() & (counts >= 0)).all():
        raise InputError("The counts must be finite and zero or more. Set dead pixels to zero.")
    if incident is None:
        return counts, 1 / counts.clamp(min=1)
    incident = broadcast(incident, counts, "incident")
    if not (incident.isfinite() & (incident > 0)).all():
        raise InputError("incident must be finite and above zero: the counts without an object.")
    return (incident / counts).log().where(counts > 0, 0), counts


def broadcast(values: Any, like: Tensor, name: str) -> Tensor:
    tensor = as_tensor(values).to(like)
    try:
        return tensor.expand_as(like)
    except RuntimeError:
        raise InputError(
            f"{name} has shape {tuple(tensor.shape)}. Give the data's, {tuple(like.shape)}, or "
            "one that broadcasts to it."
        ) from None
