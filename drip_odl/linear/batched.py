"""One ODL operator for a whole batch, and its passage through `odl.contrib.torch`."""

import functools
from typing import Any

import odl
import torch
from odl.contrib.torch import OperatorFunction
from torch import Tensor

from drip_odl.linear.products import Product


class BatchedOperator(odl.Operator):
    """A product between unweighted torch spaces whose first axis is the batch."""

    def __init__(self, product: Product, domain: odl.Set, range: odl.Set) -> None:
        super().__init__(domain, range, linear=True)
        self.product = product

    def _call(self, x: Any) -> Tensor:
        return self.on_tensor(x.data)

    def on_tensor(self, samples: Tensor) -> Tensor:
        return self.product.forward(samples.flatten(1)).reshape(self.range.shape).contiguous()

    @functools.cached_property
    def adjoint(self) -> BatchedOperator:
        adjoint = BatchedOperator(self.product.T, self.range, self.domain)
        adjoint.__dict__["adjoint"] = self
        return adjoint


@functools.lru_cache(maxsize=256)
def batch_space(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> odl.Set:
    name = str(dtype).removeprefix("torch.")
    return odl.tensor_space(shape, dtype=name, impl="pytorch", device=str(device))


class LinearFunction(OperatorFunction):
    """ODL's bridge with a backward pass that can itself be differentiated."""

    @staticmethod
    def forward(ctx: Any, operator: BatchedOperator, samples: Tensor) -> Tensor:
        if samples.is_cpu:
            return OperatorFunction.forward(ctx, operator, samples)
        # ODL 1.0 would take every result to the host and back.
        ctx.operator = operator
        return operator.on_tensor(samples.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, LinearFunction.apply(ctx.operator.adjoint, gradient)
