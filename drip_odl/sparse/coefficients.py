"""What is sparse about a signal: its entries or its wavelet coefficients, alone or in groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import Product
from drip_odl.linear.spaces import is_complex
from drip_odl.sparse.wavelets import wavelet_transform

_IDENTITY = Product(lambda rows: rows, lambda rows: rows)


@dataclass(frozen=True)
class Coefficients:
    transform: Product
    labels: Tensor | None  # each coefficient's group, from 0
    count: int  # of groups

    @classmethod
    def of(cls, A: LinearMap, basis: str | None, groups: Any) -> Coefficients:
        transform = _IDENTITY if basis is None else wavelet_transform(basis, A.domain_shape)
        parts = 2 if is_complex(A.operator.domain) else 1  # real and imaginary go together
        size = A.domain_size // parts
        if groups is None and parts == 1:
            return cls(transform, None, size)
        labels = np.arange(size) if groups is None else np.asarray(groups).ravel()
        if len(labels) != size:
            raise InputError(
                f"groups has {len(labels)} labels. Give one for each of {size} entries."
            )
        distinct, labels = np.unique(labels, return_inverse=True)
        return cls(transform, torch.from_numpy(labels).repeat(parts), len(distinct))

    def pooled(self, values: Tensor) -> Tensor:
        """The sum over each group."""
        if self.labels is None:
            return values
        sums = values.new_zeros(len(values), self.count)
        return sums.index_add_(1, self.labels.to(values.device), values)

    def spread(self, values: Tensor) -> Tensor:
        return values if self.labels is None else values[:, self.labels.to(values.device)]

    def sizes(self, rows: Tensor) -> Tensor:
        return self._lengths(self.transform.forward(rows))

    def _lengths(self, values: Tensor) -> Tensor:
        return values.abs() if self.labels is None else self.pooled(values.square()).sqrt()

    def shrunk(self, rows: Tensor, amount: Tensor) -> Tensor:
        """The soft threshold, sign(z) · max(|z| − amount, 0)."""
        if self.labels is not None:
            return self.resized(rows, lambda sizes: (sizes - amount).clamp(min=0))
        values = self.transform.forward(rows)
        return self.transform.transpose(values - values.clamp(-amount, amount))

    def resized(self, rows: Tensor, new_sizes: Callable[[Tensor], Tensor]) -> Tensor:
        """With each group's length changed, and its direction kept."""
        values = self.transform.forward(rows)
        sizes = self._lengths(values)
        if self.labels is None:
            return self.transform.transpose(new_sizes(sizes).copysign_(values))
        factors = (new_sizes(sizes.clone()) / sizes).nan_to_num(0, 0)
        return self.transform.transpose(values * self.spread(factors))
