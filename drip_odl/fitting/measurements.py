"""A user's data and per-sample values, checked and brought into one layout."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.result import FIT_MARGIN, Result
from drip_odl.linear.linear_map import LinearMap, as_tensor, wrap


def norms(values: Tensor) -> Tensor:
    """The 2-norm of each sample, free of overflow and underflow in float32."""
    return torch.linalg.vector_norm(values.flatten(1), dim=1, dtype=torch.float64).to(values.dtype)


def spread(values: Tensor, like: Tensor) -> Tensor:
    """One value per sample, shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def check_finite(values: Tensor, name: str) -> None:
    if not values.isfinite().all():
        raise InputError(f"{name} holds NaN or infinity. Replace those entries, or mask them.")


@dataclass(frozen=True)
class Measurements:
    A: LinearMap
    data: Tensor  # (batch, channel, *range shape)
    leading: tuple[int, ...]  # the batch and channel axes that the user's array had

    @classmethod
    def of(cls, operator: Any, values: Any) -> "Measurements":
        A = wrap(operator)
        data = A.T.domain_tensor(values, "The data")
        leading = tuple(data.shape[: data.ndim - len(A.range_shape)])
        if len(leading) > 2 or 0 in leading:
            raise InputError(
                f"The data has shape {tuple(data.shape)}. Give (batch, channel, *{A.range_shape}) "
                "with at least one sample; the channel axis, or both, may be left out."
            )
        check_finite(data, "The data")
        if not 0 < A.norm < math.inf:
            raise InputError("The operator is zero or not finite. Check its values and geometry.")
        return cls(A, data.reshape(*(*leading, 1, 1)[:2], *A.range_shape), leading)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (*self.data.shape[:2], *self.A.domain_shape)

    @property
    def count(self) -> int:
        """m, the number of measurements in a sample."""
        return self.data[0].numel()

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
        if not (values.isfinite() & (values >= 0 if allow_zero else values > 0)).all():
            least = "zero or more" if allow_zero else "above zero"
            raise InputError(f"{name} must be finite and {least}, not {values.min().item():.4g}.")
        return values.expand(len(self.data))

    def residual(self, images: Tensor) -> Tensor:
        return norms(self.A(images) - self.data)

    def allowed_residual(self, sigma: Tensor) -> Tensor:
        return FIT_MARGIN * math.sqrt(self.count) * sigma

    def as_given(self, images: Tensor) -> Tensor:
        """`images` with the leading axes that the user's data had."""
        return images.reshape(*self.leading, *self.A.domain_shape)

    def result(self, images: Tensor, sigma: Tensor | None = None, **fields: Any) -> Result:
        residual = self.residual(images)
        fits = None if sigma is None else residual <= self.allowed_residual(sigma)
        return Result(self.as_given(images), residual, sigma=sigma, fits=fits, **fields)
