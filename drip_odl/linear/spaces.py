"""ODL spaces as plain real arrays.

A complex space gains a leading axis (real, imaginary). A product of equal shapes gains a leading
axis too, and any other product is flattened and joined.
"""

import math
from typing import Any

import numpy as np
import odl
import torch
from odl.core.space.base_tensors import TensorSpace

from drip_odl.errors import InputError


def real_shape(space: odl.Set) -> tuple[int, ...]:
    if isinstance(space, odl.ProductSpace):
        shapes = [real_shape(part) for part in space]
        if len(set(shapes)) == 1:
            return (len(shapes), *shapes[0])
        return (sum(map(math.prod, shapes)),)
    if not isinstance(space, TensorSpace) or not (space.is_real or space.is_complex):
        raise InputError(
            f"The operator must map between arrays of floats, but one side is {space!r}. "
            "Use odl.uniform_discr, odl.rn, odl.cn or a product of them."
        )
    shape = tuple(map(int, space.shape))
    return (2, *shape) if space.is_complex else shape


def real_size(space: odl.Set) -> int:
    return math.prod(real_shape(space))


def is_complex(space: odl.Set) -> bool:
    return isinstance(space, TensorSpace) and space.is_complex


def to_complex(rows: torch.Tensor) -> torch.Tensor:
    return torch.complex(*rows.chunk(2, dim=-1))


def from_complex(rows: torch.Tensor) -> torch.Tensor:
    return torch.cat([rows.real, rows.imag], dim=-1)


def to_row(element: Any) -> torch.Tensor:
    """The entries of an ODL element, flat and real."""
    if isinstance(element.space, odl.ProductSpace):
        return torch.cat([to_row(part) for part in element])
    data = element.data
    row = torch.from_numpy(data.flatten()) if isinstance(data, np.ndarray) else data.cpu().flatten()
    return from_complex(row) if row.is_complex() else row.clone()


def to_element(space: odl.Set, row: torch.Tensor) -> Any:
    """The inverse of `to_row`. It copies, since an operator may write into its argument."""
    if isinstance(space, odl.ProductSpace):
        pieces = row.split([real_size(part) for part in space])
        return space.element([to_element(*pair) for pair in zip(space, pieces, strict=True)])
    array = (to_complex(row) if space.is_complex else row).reshape(space.shape)
    if space.impl == "numpy":
        return space.element(array.cpu().numpy().astype(space.dtype))
    return space.element(array.to(space.device, space.dtype, copy=True))


def weights(space: odl.Set) -> torch.Tensor:
    """The weight of each real entry in the space's inner product."""
    weight = getattr(space.weighting, "array", getattr(space.weighting, "const", 1.0))
    weight = torch.as_tensor(weight, dtype=torch.float64, device="cpu")
    if isinstance(space, odl.ProductSpace):
        factors = weight.expand(len(space))
        return torch.cat([w * weights(part) for w, part in zip(factors, space, strict=True)])
    return weight.expand(real_shape(space)).flatten()
