"""Operators of every kind that `wrap` takes, on which ODL's own values are right."""

import numpy as np
import odl
import scipy.sparse
from drip_odl.operators import blur, fan_beam, limited_angle
from odl.applications import tomo

RANDOM = np.random.default_rng(0)


def grid(dtype="float32", shape=(12, 12), **options):
    return odl.uniform_discr([-1, -1], [1, 1], shape, dtype=dtype, **options)


def parallel(space=None, detector=(-1.5, 1.5, 18), angles=(0, np.pi, 5), **options):
    geometry = tomo.Parallel2dGeometry(
        odl.uniform_partition(*angles), odl.uniform_partition(*detector), **options
    )
    return tomo.RayTransform(grid() if space is None else space, geometry, impl="astra_cpu")


class RowSums(odl.Operator):
    """A user's class between differently weighted spaces, with a chosen adjoint."""

    def __init__(self, adjoint_factor=1.0, power=1, linear=True):
        super().__init__(grid(), odl.uniform_discr(0, 30, 12, dtype="float32"), linear=linear)
        self.adjoint_factor, self.power = adjoint_factor, power

    def _call(self, x):
        return (x.data**self.power).sum(axis=1)

    @property
    def adjoint(self):
        forward = self

        class Spread(odl.Operator):
            def _call(self, y):
                return np.tile((forward.adjoint_factor * y.data)[:, None], 12)

        return Spread(self.range, self.domain, linear=True)


def masked(transform):
    mask = (RANDOM.random(transform.range.shape) < 0.5).astype(transform.range.dtype)
    return transform.range.element(mask) @ transform


def fourier(dtype, shape=(12, 12), **options):
    return odl.trafos.FourierTransform(grid(dtype, shape), **options)


ZOO = {
    "parallel": lambda: limited_angle(12, 5),
    "odd wedge": lambda: limited_angle((9, 14), 4, 70, pixel_size=0.3),
    "fan": lambda: fan_beam((11, 12), 5),
    "hand-written ray transform": parallel,
    "off-centre image": lambda: parallel(odl.uniform_discr([0, -1], [2, 1], (12, 12), "float32")),
    "complex ray transform": lambda: parallel(grid("complex64")),
    "torch-backed": lambda: parallel(grid(impl="pytorch")),
    "backprojection": lambda: parallel().adjoint,
    "periodic blur": lambda: blur((12, 9), 1.0),
    "padded blur": lambda: blur(12, kernel=RANDOM.random((4, 3)), edges="padded"),
    "composition": lambda: 2 * limited_angle(12, 5) * blur(12, 1.0),
    "sum": lambda: blur(12, 1.0) - 0.5 * blur(12, 2.0),
    "masks on both sides": lambda: masked(parallel()) * grid().element(lambda x: x[0] + x[1]),
    "matrix": lambda: odl.MatrixOperator(RANDOM.normal(size=(7, 20))),
    "tall matrix": lambda: odl.MatrixOperator(RANDOM.normal(size=(30, 8))),
    "sparse matrix": lambda: odl.MatrixOperator(scipy.sparse.random(9, 20, 0.4, rng=0)),
    "complex matrix": lambda: odl.MatrixOperator(RANDOM.normal(size=(4, 6)) * (1 + 2j)),
    "matrix on one axis": lambda: odl.MatrixOperator(RANDOM.random((3, 5)), odl.rn((4, 5)), axis=1),
    "plain transpose as adjoint": RowSums,
    "weighted adjoint": lambda: RowSums(2.5 * 36),
    "gradient": lambda: odl.Gradient(grid()),
    "resizing": lambda: odl.ResizingOperator(grid(), ran_shp=(8, 16)),
    "stack of equals": lambda: odl.BroadcastOperator(blur(12, 1.0), blur(12, 2.0)),
    "stack of unequals": lambda: odl.BroadcastOperator(parallel(), RowSums()),
    "reduction": lambda: odl.ReductionOperator(parallel(), 3 * parallel()),
    "diagonal": lambda: odl.DiagonalOperator(parallel(), blur(9, 1.0)),
    "masked Fourier": lambda: masked(fourier("complex64")),
    "masked Fourier of a real image": lambda: masked(fourier("float32")),
    "odd unshifted Fourier": lambda: fourier("complex128", (9, 7), shift=False, sign="+"),
    "Fourier on one axis": lambda: fourier("complex64", axes=1),
    "inverse Fourier": lambda: fourier("complex64").inverse,
    "inverse Fourier to a real image": lambda: fourier("float64").inverse,
    "DFT": lambda: masked(odl.trafos.DiscreteFourierTransform(grid("complex64"))),
    "half DFT": lambda: odl.trafos.DiscreteFourierTransform(grid(), halfcomplex=True),
    "embedded real image": lambda: 1j * fourier("complex64") * odl.ComplexEmbedding(grid()),
}
