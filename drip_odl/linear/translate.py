"""Turn an ODL expression into products, part by part."""

import math
from numbers import Complex
from typing import Any, Literal

import numpy as np
import odl
import scipy.sparse
import torch

from drip_odl.linear.fourier import FOURIER_TRANSFORMS, fourier_product
from drip_odl.linear.gridding import gridded_product
from drip_odl.linear.opaque import opaque_product
from drip_odl.linear.products import (
    Product,
    along_axis,
    blocks,
    chain,
    matrix_product,
    pointwise,
    scaling,
)
from drip_odl.linear.rays import folded_product, is_ray_transform, ray_product
from drip_odl.linear.spaces import is_complex, real_size, to_complex, to_row
from drip_odl.linear.volumes import volume_product

Projector = Literal["astra", "folded", "fourier"]
_RAY_PRODUCTS = {"astra": ray_product, "folded": folded_product, "fourier": gridded_product}


def factors(operator: odl.Operator) -> list[odl.Operator]:
    """The operators whose composition `operator` is, outermost first."""
    match type(operator):
        case odl.OperatorComp:
            return factors(operator.left) + factors(operator.right)
        case odl.OperatorLeftScalarMult:
            parts = [odl.ScalingOperator(operator.range, operator.scalar), operator.operator]
        case odl.OperatorRightScalarMult:
            parts = [operator.operator, odl.ScalingOperator(operator.domain, operator.scalar)]
        case odl.OperatorLeftVectorMult:
            parts = [odl.MultiplyOperator(operator.vector), operator.operator]
        case odl.OperatorRightVectorMult:
            parts = [operator.operator, odl.MultiplyOperator(operator.vector)]
        case _:
            return [operator]
    return factors(parts[0]) + factors(parts[1])


def translate(operator: odl.Operator, projector: Projector) -> Product:
    product, *rest = (_translate_factor(part, projector) for part in factors(operator))
    for inner in rest:
        product = chain(product, inner)
    return product


def _translate_factor(operator: odl.Operator, projector: Projector) -> Product:
    # Types are matched exactly, since a subclass may compute something else.
    match type(operator):
        case odl.OperatorSum:
            terms = [(0, 0, translate(term, projector)) for term in (operator.left, operator.right)]
            return blocks(terms, [real_size(operator.range)], [real_size(operator.domain)])
        case odl.BroadcastOperator | odl.ReductionOperator:
            return _block_matrix(operator.prod_op, projector)
        case odl.ProductSpaceOperator | odl.DiagonalOperator:
            return _block_matrix(operator, projector)
        case odl.ScalingOperator | odl.IdentityOperator:
            return _multiplication(operator, operator.scalar)
        case odl.MultiplyOperator if operator.domain == operator.range:
            return _multiplication(operator, operator.multiplicand)
        case odl.MatrixOperator if operator.range.is_real:
            return _matrix(operator)
    if isinstance(operator, FOURIER_TRANSFORMS):
        return fourier_product(operator)
    if is_ray_transform(operator):
        return _rays(operator, projector)
    if type(operator).__name__ == "RayBackProjection":  # a local class, so it has no import
        weight = operator.domain.weighting.const / operator.range.weighting.const
        return chain(scaling(float(weight)), _rays(operator.adjoint, projector).T)
    return opaque_product(operator)


def _rays(ray: odl.Operator, projector: Projector) -> Product:
    if ray.domain.ndim == 3 and projector != "fourier":
        return volume_product(ray)
    return along_axis(_RAY_PRODUCTS[projector](ray), 2 if ray.domain.is_complex else 1, 1)


def _block_matrix(operator: odl.ProductSpaceOperator, projector: Projector) -> Product:
    grid = operator.ops
    distinct = {id(block): block for block in grid.data}
    products = {key: translate(block, projector) for key, block in distinct.items()}
    entries = [
        (int(row), int(column), products[id(block)])
        for row, column, block in zip(grid.row, grid.col, grid.data, strict=True)
    ]
    heights, widths = (
        [real_size(part) for part in space] for space in (operator.range, operator.domain)
    )
    return blocks(entries, heights, widths)


def _multiplication(operator: odl.Operator, factor: Any) -> Product:
    if isinstance(factor, Complex) and factor.imag == 0:
        return scaling(float(factor.real))
    if isinstance(operator.domain, odl.ProductSpace) or factor not in operator.domain:
        return opaque_product(operator)
    row = to_row(factor)
    return pointwise(to_complex(row) if is_complex(operator.domain) else row)


def _matrix(operator: odl.MatrixOperator) -> Product:
    matrix, shape, axis = (
        operator.matrix,
        operator.domain.shape,
        operator.axis % operator.domain.ndim,
    )
    if isinstance(matrix, torch.Tensor) and matrix.layout != torch.strided:
        return opaque_product(operator)
    if scipy.sparse.issparse(matrix):
        matrix = matrix.astype(np.result_type(matrix.dtype, np.float32))
    return along_axis(matrix_product(matrix), math.prod(shape[:axis]), math.prod(shape[axis + 1 :]))
