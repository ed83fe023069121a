"""A user's data and per-sample values, checked and brought into one layout."""

import math
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.data_term import SQUARES, DataTerm, broadcast
from drip_odl.fitting.per_sample import norms
from drip_odl.fitting.result import FIT_MARGIN, Result
from drip_odl.linear.linear_map import LinearMap, as_tensor, wrap
from drip_odl.memory import require_memory

_COPIES = 10  # of the images and the data, in a solver
TOO_LARGE = "Use a smaller image, or fewer samples at once."


def check_finite(values: Tensor, name: str) -> None:
    if not (math.isfinite(values.detach().sum()) or values.isfinite().all()):  # the sum is quicker
        raise InputError(f"{name} holds NaN or infinity. Replace those entries, or mask them.")


@dataclass(frozen=True)
class Measurements:
    A: LinearMap
    data: Tensor  # (batch, channel, *range shape)
    leading: tuple[int, ...]  # the batch and channel axes that the user's array had
    term: DataTerm = SQUARES

    @classmethod
    def of(cls, operator: Any, values: Any, weights: Any = None, mask: Any = None) -> Measurements:
        A = wrap(operator)
        data = A.T.domain_tensor(values, "The data")
        leading = tuple(data.shape[: data.ndim - len(A.range_shape)])
        if len(leading) > 2 or 0 in leading:
            raise InputError(
                f"The data has shape {tuple(data.shape)}. Give (batch, channel, *{A.range_shape}) "
                "with at least one sample; the channel axis, or both, may be left out."
            )
        values = math.prod(leading) * (A.domain_size + A.range_size)
        needed = _COPIES * data.element_size() * values
        require_memory(needed, "This problem", TOO_LARGE, data.device)
        if not 0 < A.gain < math.inf:
            raise InputError("The operator is zero or not finite. Check its values and geometry.")
        shape = (*(*leading, 1, 1)[:2], *A.range_shape)
        term = SQUARES
        if weights is not None or mask is not None:
            term = DataTerm(_scale(data, weights, mask).reshape(shape))
        given = cls(A, term.measured(data.reshape(shape)), leading, term)
        check_finite(given.data, "The data")
        if term.scale is not None and not given.count.all():
            raise InputError("The mask and the weights leave a sample no measurement. Keep some.")
        return given

    def select(self, samples: Tensor | slice) -> Measurements:
        data = self.data[samples]
        return Measurements(self.A, data, tuple(data.shape[:2]), self.term.select(samples))

    def without(self, entries: Tensor) -> Measurements:
        if not entries.any():
            return self
        term = replace(self.term, scale=self.term.scaled((~entries).to(self.data)))
        return replace(self, data=term.measured(self.data), term=term)

    def with_threshold(self, threshold: Tensor) -> Measurements:
        return replace(self, term=replace(self.term, threshold=threshold))

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (*self.data.shape[:2], *self.A.domain_shape)

    @property
    def count(self) -> Tensor:
        """m, the number of measurements in each sample."""
        if self.term.scale is None:
            return self.data.new_full((len(self.data),), self.data[0].numel())
        return self.term.scale.flatten(1).count_nonzero(dim=1).to(self.data)

    @property
    def signal(self) -> Tensor:
        """The root mean square of each sample's weighted data."""
        return self.per_entry(norms(self.term.scaled(self.data)))

    def per_entry(self, norm: Tensor) -> Tensor:
        return norm / self.count.sqrt()

    def images(self, values: Any, name: str) -> Tensor:
        """One image for all samples, or one for each."""
        images = self.A.domain_tensor(values, name).to(self.data)
        check_finite(images, name)
        if images.shape == (*self.leading, *self.A.domain_shape):
            return images.reshape(self.image_shape)
        if images.numel() == self.A.domain_size:
            return images.reshape(self.A.domain_shape).expand(self.image_shape)
        raise InputError(
            f"{name} has shape {tuple(images.shape)}. For this data, give "
            f"{(*self.leading, *self.A.domain_shape)} or a single image."
        )

    def per_sample(self, value: Any, name: str, allow_zero: bool = False) -> Tensor:
        values = as_tensor(value).to(self.data).flatten()
        if len(values) not in (1, len(self.data)):
            raise InputError(
                f"{name} has {len(values)} values. Give one, or one per sample ({len(self.data)})."
            )
        for number in values.tolist():
            if not (0 < number < math.inf or (allow_zero and number == 0)):
                least = "zero or more" if allow_zero else "above zero"
                raise InputError(f"{name} must be finite and {least}, not {number:.4g}.")
        return values.expand(len(self.data))

    def residual(self, images: Tensor) -> Tensor:
        return norms(self.term.misfit(self.A(images) - self.data))

    def allowed_residual(self, sigma: Tensor) -> Tensor:
        return FIT_MARGIN * self.count.sqrt() * sigma

    def as_given(self, images: Tensor) -> Tensor:
        """`images` with the leading axes that the user's data had."""
        return images.reshape(*self.leading, *self.A.domain_shape)

    def result(self, images: Tensor, bound: Tensor | None = None, **fields: Any) -> Result:
        residual = self.residual(images)
        fits = None if bound is None else residual <= bound
        return Result(self.as_given(images), residual, fits=fits, **fields)


def _scale(data: Tensor, weights: Any, mask: Any) -> Tensor:
    kept = broadcast(1 if mask is None else mask, data, "mask")
    if not ((kept == 0) | (kept == 1)).all():
        raise InputError("mask must be true or 1 where measured, and false or 0 elsewhere.")
    weights = broadcast(1 if weights is None else weights, data, "weights").where(kept == 1, 0)
    if not (weights.isfinite() & (weights >= 0)).all():
        raise InputError("weights must be finite and zero or more: 1 / each entry's variance.")
    return weights.detach().sqrt()
