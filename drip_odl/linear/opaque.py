"""Operators of unknown structure: call them, and measure what their adjoint means."""

from collections.abc import Iterator
from typing import Any

import odl
import torch
from odl.applications import tomo
from torch import Tensor

from drip_odl.errors import InputError, blame
from drip_odl.linear.products import Product, RowMap, chain, pointwise, scaling, white_noise
from drip_odl.linear.rays import ray_product
from drip_odl.linear.spaces import real_shape, real_size, to_element, to_row, weights

_PROBES = 5
_TOLERANCE = 1e-3


def opaque_product(operator: odl.Operator) -> Product:
    """ODL's convention for `.adjoint` is W_domain⁻¹ Aᵀ W_range, but a user's class may give the
    plain transpose and some of ODL's own are off by a factor. The dot test decides."""
    name = type(operator).__name__
    _check_inner_ray_transforms(operator)
    with blame(f"{name} has no usable adjoint", "Give it an `adjoint` property."):
        raw = Product(_row_map(operator), _row_map(operator.adjoint))
    x = white_noise(_PROBES, real_size(operator.domain))
    y = white_noise(_PROBES, real_size(operator.range), seed=1)
    with blame(f"{name} failed on an array from its domain", "Check its `_call`."):
        images = raw.forward(x)
        mixed = raw.forward(2 * x[:1] - 3 * x[1:2])
    if not images.isfinite().all():
        raise InputError(f"{name} returns NaN or infinity for finite input. Check its values.")
    if (mixed - 2 * images[0] + 3 * images[1]).norm() > _TOLERANCE * images.norm():
        raise InputError(f"{name} claims to be linear but is not. Linearise it first.")
    expected = torch.linalg.vecdot(images, y)
    unweighted = chain(
        pointwise(weights(operator.domain)), chain(raw.T, pointwise(1 / weights(operator.range)))
    )
    for candidate in (raw.T, unweighted):
        with blame(f"The adjoint of {name} failed", "It must map the range to the domain."):
            found = torch.linalg.vecdot(x, candidate.forward(y))
        factor = float((found @ expected / (found @ found)).nan_to_num())
        if (factor * found - expected).norm() <= _TOLERANCE * expected.norm():
            transpose = candidate if abs(factor - 1) < 1e-6 else chain(scaling(factor), candidate)
            return Product(raw.forward, transpose.forward)
    raise InputError(
        f"The adjoint of {name} is not its transpose: <A x, y> and <x, A.adjoint y> differ by "
        "more than a constant factor. Correct its `adjoint`."
    )


def _row_map(operator: odl.Operator) -> RowMap:
    if hasattr(operator, "apply_batch"):
        shape = real_shape(operator.domain)
        return lambda rows: operator.apply_batch(rows.reshape(-1, *shape)).flatten(1)

    def sample_by_sample(rows: Tensor) -> Tensor:
        results = [to_row(operator(to_element(operator.domain, row))) for row in rows]
        return torch.stack(results).to(rows)

    return sample_by_sample


def _inner_ray_transforms(value: Any, seen: set[int]) -> Iterator[tomo.RayTransform]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, tomo.RayTransform):
        yield value
    elif isinstance(value, odl.Operator | dict):
        for item in (value if isinstance(value, dict) else vars(value)).values():
            yield from _inner_ray_transforms(item, seen)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _inner_ray_transforms(item, seen)


def _check_inner_ray_transforms(operator: odl.Operator) -> None:
    """A ray transform inside a user's class runs as ODL runs it, so it cannot be corrected."""
    for ray in _inner_ray_transforms(operator, set()):
        if ray.domain.ndim == 3:  # on the GPU, where ODL is right
            continue
        ones = torch.ones(1, real_size(ray.domain), dtype=torch.float64)
        probe = ones + white_noise(1, ones.shape[1])
        right = ray_product(ray).forward(probe.reshape(-1, ray.domain.size)).reshape(1, -1)
        with blame("A RayTransform failed", "It needs a space with dtype='float32'."):
            found = to_row(tomo.RayTransform._call(ray, to_element(ray.domain, probe[0])))
        if (found - right).norm() > 10 * _TOLERANCE * right.norm():
            raise InputError(
                f"{type(operator).__name__} holds a RayTransform with a shifted or tilted "
                "detector, which ODL's CPU back end ignores. Compose it instead, as in "
                "`your_operator * ray_transform`, and it is corrected."
            )
