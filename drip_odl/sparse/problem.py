"""A sparse problem as flat rows, scaled so that ‖A‖ ≤ 1 and each row of data has norm 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import norms, or_one
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import Product
from drip_odl.sparse.coefficients import Coefficients

_NORM_MARGIN = 1.03  # the norm is estimated from below


def norm_bound(A: LinearMap) -> float:
    return _NORM_MARGIN * A.norm


@dataclass(frozen=True)
class SparseProblem:
    given: Measurements
    coefficients: Coefficients

    @classmethod
    def of(cls, A: Any, b: Any, basis: str | None, groups: Any) -> SparseProblem:
        given = Measurements.of(A, b)
        return cls(given, Coefficients.of(given.A, basis, groups))

    @property
    def product(self) -> Product:
        A, factor = self.given.A, 1 / norm_bound(self.given.A)
        # The factor goes on the data's side, which is the shorter one.
        return Product(
            lambda rows: A(rows.unflatten(1, A.domain_shape)).flatten(1) * factor,
            lambda rows: A.T((rows * factor).unflatten(1, A.range_shape)).flatten(1),
        )

    @cached_property
    def data_unit(self) -> Tensor:
        return or_one(norms(self.given.data.flatten(0, 1)))[:, None]

    @property
    def signal_unit(self) -> Tensor:
        return self.data_unit / norm_bound(self.given.A)

    @cached_property
    def data(self) -> Tensor:
        return self.given.data.flatten(0, 1).flatten(1) / self.data_unit

    def per_row(self, values: Tensor) -> Tensor:
        return values.repeat_interleave(self.given.data.shape[1])[:, None]

    def images(self, rows: Tensor) -> Tensor:
        return (rows * self.signal_unit).reshape(self.given.image_shape)
