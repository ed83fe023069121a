"""`wrap`, and the map that it returns."""

import functools
import math
from typing import Any

import numpy as np
import odl
import torch
from odl.core.set.space import LinearSpaceElement
from torch import Tensor

from drip_odl.errors import InputError, blame, check_choice
from drip_odl.linear.batched import BatchedOperator, LinearFunction, batch_space
from drip_odl.linear.products import Product, along_axis, chain, either, selection, white_noise
from drip_odl.linear.ray_geometry import RayGeometry, ray_geometry
from drip_odl.linear.rays import (
    beyond_budget,
    folding_within_budget,
    is_large,
    is_ray_transform,
    with_half_the_pixels,
)
from drip_odl.linear.spaces import is_complex, real_shape
from drip_odl.linear.translate import Projector, factors, translate

_POWER_STEPS = 30


def as_tensor(values: Any) -> Tensor:
    """A tensor of float64 if `values` has double precision, else of float32."""
    if isinstance(values, LinearSpaceElement):
        values = values.asarray()  # a tensor, perhaps on a GPU, if the space is torch's
    if not isinstance(values, Tensor):
        with blame("Expected an array of numbers", "Pass a NumPy array or a torch tensor."):
            array = np.asarray(values)
            values = torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
    return values if values.dtype == torch.float64 or values.is_complex() else values.float()


class LinearMap:
    """A linear ODL operator on torch tensors: `A(x)` and the plain transpose `A.T(y)`.

    Any axes in front of the operator's own are a batch. Results keep the input's precision and
    device, and can be differentiated any number of times.
    """

    def __init__(
        self,
        operator: odl.Operator,
        product: Product,
        projector: Projector,
        transposed: bool = False,
    ) -> None:
        self.operator, self.projector = operator, projector
        self.slice_map: LinearMap | None = None  # if it applies one map to each slice of a volume
        self._product = product
        self._transposed = transposed
        spaces = (operator.domain, operator.range)
        self._domain, self._range = spaces[::-1] if transposed else spaces
        self.domain_shape, self.range_shape = real_shape(self._domain), real_shape(self._range)
        self.domain_size = math.prod(self.domain_shape)
        self.range_size = math.prod(self.range_shape)

    def __call__(self, x: Any) -> Tensor:
        x = self.domain_tensor(x)
        leading = x.shape[: x.ndim - len(self.domain_shape)]
        if x.numel() == 0:
            return x.new_zeros(*leading, *self.range_shape)
        samples = x.reshape(-1, *self.domain_shape)
        with torch.autocast(x.device.type, enabled=False):
            result = LinearFunction.apply(self.batched(samples), samples)
        return result.reshape(*leading, *self.range_shape)

    def bare(self, samples: Tensor) -> Tensor:
        """For a solver's inner loop: no checks and no gradient, which cost 0.2 ms a call."""
        return self._product.forward(samples.flatten(1)).contiguous().view(-1, *self.range_shape)

    @functools.cached_property
    def T(self) -> LinearMap:
        transpose = LinearMap(self.operator, self._product.T, self.projector, not self._transposed)
        transpose.__dict__["T"] = self
        return transpose

    def with_product(self, product: Product) -> LinearMap:
        """Another map between the same spaces."""
        other = LinearMap(self.operator, product, self.projector, self._transposed)
        other.__dict__["_large_rays"] = []
        return other

    def batched(self, like: Tensor) -> odl.Operator:
        """The ODL operator for `len(like)` samples in the dtype and on the device of `like`."""
        domain, range_ = (
            batch_space((len(like), *shape), like.dtype, like.device)
            for shape in (self.domain_shape, self.range_shape)
        )
        return BatchedOperator(self._product, domain, range_)

    def domain_tensor(self, values: Any, name: str = "The input") -> Tensor:
        """`values` as a real tensor whose last axes are the domain's, or an error."""
        tensor, shape = as_tensor(values), self.domain_shape
        if tensor.is_complex():
            if not is_complex(self._domain):
                raise InputError(f"{name} is complex, but must be real, of shape (..., {shape}).")
            axis = max(tensor.ndim - len(shape) + 1, 0)
            tensor = torch.stack([tensor.real, tensor.imag], dim=axis)
        found = tuple(tensor.shape[-len(shape) :])
        if found != shape:
            hint = " It looks transposed: swap its last two axes." if found == shape[::-1] else ""
            raise InputError(
                f"{name} has shape {tuple(tensor.shape)}, but the operator needs the last axes "
                f"to be {shape}.{hint}"
            )
        return tensor

    @functools.cached_property
    def _large_rays(self) -> list[RayGeometry]:
        rays = [part for part in factors(self.operator) if is_ray_transform(part)]
        if self.projector != "astra" or any(ray.domain.ndim != 2 for ray in rays):
            return []
        return list(filter(is_large, map(ray_geometry, rays)))

    @functools.cached_property
    def traces_rays(self) -> bool:
        """Whether it is a 2D ray transform whose matrix is beyond the budget."""
        return any(map(beyond_budget, self._large_rays))

    @functools.cached_property
    def stand_in(self) -> LinearMap | None:
        """For a large ray transform, a map with nearly its values that costs far less."""
        if self._large_rays and all(map(folding_within_budget, self._large_rays)):
            return wrap(self, "folded")
        return wrap(self, "fourier") if self.traces_rays else None

    @functools.cached_property
    def halved(self) -> LinearMap:
        """Nearly the same data, from images whose pixels each stand for 2 × 2 of this map's."""
        *outer, ray = factors(self.operator)
        large = (self._large_rays or self.projector != "astra") and not self._transposed
        if large and is_ray_transform(ray) and len(self.domain_shape) == 2:
            parts = [*outer, with_half_the_pixels(ray)]
            return wrap(functools.reduce(odl.OperatorComp, parts), "fourier")
        *planes, rows, columns = self.domain_shape
        shape = (*planes, (rows + 1) // 2, (columns + 1) // 2)
        grid = np.arange(math.prod(shape)).reshape(shape).repeat(2, -2).repeat(2, -1)
        enlarge = selection(grid[..., :rows, :columns].ravel(), math.prod(shape))
        own, near = self._product, (self.stand_in or self)._product
        product = either(lambda x: near if x.is_cpu else own)
        spaces = odl.ZeroOperator(odl.rn(shape), odl.rn(self.range_shape))
        return LinearMap(spaces, chain(product, enlarge), self.projector)

    @functools.cached_property
    def has_true_transpose(self) -> bool:
        """False with ASTRA's CUDA backprojector."""
        x = white_noise(1, self.domain_size)
        y = self._product.forward(x)
        return math.isclose(y.square().sum(), (x * self._product.transpose(y)).sum(), rel_tol=1e-4)

    @functools.cached_property
    def norm(self) -> float:
        """The largest singular value, by power iteration: a few percent too low at worst."""
        if other := self.slice_map or self.stand_in:
            return other.norm
        x, norm = 1 + white_noise(1, self.domain_size), 0.0
        for _ in range(_POWER_STEPS):
            y = self._product.forward(x / x.norm())
            previous, norm = norm, float(y.norm())
            if norm - previous <= 1e-4 * norm:
                break
            x = self._product.transpose(y / norm)
        return norm

    @functools.cached_property
    def gain(self) -> float:
        """The root mean square of ‖A e‖ over single pixels e, estimated from white noise."""
        probes = white_noise(max(2, min(64, 2**17 // self.domain_size)), self.domain_size).sign()
        return float(self._product.forward(probes.float()).double().norm() / probes.norm())

    @functools.cached_property
    def reached(self) -> Tensor:
        """Per flat entry of the data: false if it is masked, or its ray misses the image."""
        if self.stand_in and self.stand_in.projector == "folded":  # which spares the matrix
            return self.stand_in.reached
        return self._product.forward(white_noise(2, self.domain_size)).any(dim=0)

    @functools.cached_property
    def measurements(self) -> int:
        """The entries of the data that it reaches."""
        return int(self.reached.sum())

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            (getattr, (self.T, "T"))
            if self._transposed
            else (wrap, (self.operator, self.projector))
        )

    def __repr__(self) -> str:
        return (
            f"LinearMap({type(self.operator).__name__}, {self.domain_shape} -> {self.range_shape})"
        )


def wrap(operator: odl.Operator | LinearMap, projector: Projector | None = None) -> LinearMap:
    """Any linear ODL operator as a batched, differentiable torch map with a true transpose.

    `projector` is for large 2D ray transforms. With "folded", views that mirror each other share
    their matrix. "fourier" uses the Fourier slice theorem, which is only near ASTRA's values.
    """
    if projector is not None:
        check_choice("projector", projector, Projector)
    if isinstance(operator, LinearMap):
        if projector in (None, operator.projector):
            return operator
        other = wrap(operator.operator, projector)
        return other.T if operator._transposed else other
    projector = projector or "astra"
    if not isinstance(operator, odl.Operator):
        raise InputError(
            f"Expected an ODL operator, not {type(operator).__name__}. "
            "For a matrix, use odl.MatrixOperator(matrix)."
        )
    if not operator.is_linear:
        raise InputError(
            f"{type(operator).__name__} is not linear. If it is, pass linear=True to "
            "odl.Operator.__init__; else linearise it with operator.derivative(point)."
        )
    if type(operator) is odl.DiagonalOperator and len(set(map(id, operator.operators))) == 1:
        each = wrap(operator.operators[0], projector)
        volume = LinearMap(
            operator, along_axis(each._product, len(operator.operators), 1), projector
        )
        volume.slice_map = each
        return volume
    return LinearMap(operator, translate(operator, projector), projector)
