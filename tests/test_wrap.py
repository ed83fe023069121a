import gc
import pickle

import astra
import numpy as np
import odl
import psutil
import pytest
import torch
from drip_odl.operators import fan_beam, limited_angle
from helpers import distance
from odl.applications import tomo
from odl.contrib.torch import OperatorFunction
from operator_zoo import ZOO, RowSums, grid, parallel

from drip_odl import InputError, fit_data, wrap
from drip_odl.linear import rays
from drip_odl.linear.ray_geometry import RayGeometry
from drip_odl.linear.ray_matrix import system_matrix
from drip_odl.linear.spaces import to_element, to_row


@pytest.mark.parametrize("name", ZOO)
def test_values_equal_odl_and_the_transpose_is_plain(name):
    operator = ZOO[name]()
    A = wrap(operator)
    x = torch.randn(3, 2, *A.domain_shape, requires_grad=True)
    y = torch.randn(3, 2, *A.range_shape)
    expected = to_row(operator(to_element(operator.domain, x[2, 1].detach().flatten())))
    assert distance(A(x)[2, 1].flatten(), expected) < 1e-5
    left, right = (A(x) * y).flatten(2).sum(2), (x * A.T(y)).flatten(2).sum(2)
    assert distance(left, right) < 1e-4
    assert distance(torch.autograd.grad(A(x), x, y)[0], A.T(y)) < 1e-6


def test_a_batch_crosses_odls_bridge_once(monkeypatch):
    calls, forward = [], OperatorFunction.forward
    spy = staticmethod(lambda ctx, op, x: calls.append(op.domain.shape) or forward(ctx, op, x))
    monkeypatch.setattr(OperatorFunction, "forward", spy)
    wrap(limited_angle(12, 4))(torch.ones(5, 2, 12, 12))
    assert calls == [(10, 12, 12)]


@pytest.mark.parametrize("build", [parallel, RowSums])
def test_double_backward_keeps_the_operator(build):
    A = wrap(build())
    x, v = torch.randn(2, 12, 12, dtype=torch.float64, requires_grad=True), torch.randn(2, 12, 12)
    (gradient,) = torch.autograd.grad(A(x).square().sum() / 2, x, create_graph=True)
    assert distance(torch.autograd.grad(gradient, x, v.double())[0], A.T(A(v))) < 1e-5


def test_precision_and_leading_axes_follow_the_input():
    A = wrap(limited_angle(12, 4))
    x = 1 + 1e-10 * torch.randn(12, 12, dtype=torch.float64)
    assert distance(A(x) - A(torch.ones_like(x)), A(x - 1)) < 1e-3
    assert A(x.numpy()[::-1]).dtype == torch.float64
    assert A(np.ones((3, 12, 12), "uint8")).shape == (3, 4, 17)
    assert A(torch.ones(0, 1, 12, 12)).shape == (0, 1, 4, 17)
    with torch.autocast("cpu"):
        assert A(x.float()).dtype == torch.float32


def test_complex_arrays_are_accepted():
    A = wrap(ZOO["masked Fourier"]())
    x = torch.randn(3, 1, 12, 12, dtype=torch.complex64)
    assert torch.equal(A(x), A(torch.stack([x.real, x.imag], dim=2)))


def test_a_float64_ray_transform_works():
    x = torch.rand(12, 12)
    assert distance(wrap(parallel(grid("float64")))(x), wrap(parallel())(x)) < 1e-6


@pytest.mark.parametrize("compose", [lambda R: R, lambda R: 2 * R * odl.IdentityOperator(R.domain)])
def test_a_shifted_detector_shifts_the_sinogram(compose):
    x = torch.rand(12, 12)
    centred = wrap(compose(parallel(detector=(-2, 2, 20))))(x)
    shifted = wrap(compose(parallel(detector=(-1.4, 2.6, 20))))(x)
    assert distance(shifted[:, :-3], centred[:, 3:]) < 1e-5


@pytest.mark.parametrize(
    "options",
    [{"translation": (0.2, -0.3)}, {"det_pos_init": (1, 1)}, {"det_axis_init": (-1, 0)}],
)
def test_rays_run_where_the_geometry_says(options):
    operator = parallel(grid(shape=(80, 80)), detector=(-2, 2, 60), **options)
    x, y = operator.domain.meshgrid
    bump = np.exp(-((x - 0.3) ** 2 + (y + 0.1) ** 2) / 0.04)
    geometry = operator.geometry
    expected = np.empty(operator.range.shape)
    for view, angle in enumerate(geometry.angles):
        to_bump = (0.3, -0.1) - geometry.det_point_position(angle, geometry.det_grid.points()[:, 0])
        along = geometry.det_to_src(angle, 0.0)
        miss = to_bump[:, 0] * along[1] - to_bump[:, 1] * along[0]
        expected[view] = np.sqrt(0.04 * np.pi) * np.exp(-(miss**2) / 0.04)
    assert distance(wrap(operator)(bump), expected) < 0.01


@pytest.mark.parametrize("parallel", [True, False])
def test_the_matrix_is_astras_to_the_last_bit(parallel, random):
    """Any tilt, shift and bin width, with sources inside the image too."""
    for case in range(60):
        shape = (2, 1500) if case == 0 else tuple(random.integers(1, 30, 2).tolist())
        vectors = random.normal(size=(5, 3, 2)) * np.exp(random.normal([[2], [1.5], [-0.5]]))
        if case % 2:  # rays along the pixels' edges
            vectors[:2] = [[(0, -40), (0, 9), (1, 0)], [(40, 0), (-9, 0.5), (0, 0.5)]]
        geometry = RayGeometry(parallel, vectors.reshape(5, 6), 1 + case, shape, 1.0)
        expected = astra.matrix.get(astra.projector.matrix(geometry.create_projector()))
        assert np.array_equal(system_matrix(geometry).toarray(), expected.toarray())


@pytest.mark.parametrize("build", [limited_angle, fan_beam])
def test_the_projector_beyond_the_matrix_budget_equals_the_matrix(build, monkeypatch):
    operator = build((14, 19), 7, pixel_size=0.4)
    monkeypatch.setattr(rays, "_MANY_ENTRIES", 1000)
    matrix = wrap(operator)
    monkeypatch.setattr(rays, "MATRIX_BUDGET_BYTES", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)  # each takes some of the views
    projector = wrap(operator)
    x, y = torch.rand(3, 14, 19), torch.rand(3, *matrix.range_shape)
    assert distance(projector(x), matrix(x)) < 1e-5
    assert distance(projector.T(y), matrix.T(y)) < 1e-5


def test_a_large_dense_matrix_equals_its_product(random):
    matrix, x = random.normal(size=(600, 500)), torch.randn(4, 500)
    A = wrap(odl.MatrixOperator(matrix))
    assert distance(A.T(A(x)), x.double().numpy() @ matrix.T @ matrix) < 1e-5


def test_maps_pickle_after_the_adjoint_was_used():
    operator = limited_angle(12, 4)
    operator.adjoint(operator.range.one())
    A, y = wrap(operator), torch.rand(4, 17)
    assert torch.equal(pickle.loads(pickle.dumps(A.T))(y), A.T(y))


def test_memory_stays_flat_over_many_calls():
    A, process = wrap(limited_angle(32, 8)), psutil.Process()
    b = torch.rand(32, 1, *A.range_shape)

    def memory_after(calls):
        for _ in range(calls):
            fit_data(A, b)
        gc.collect()
        return process.memory_info().rss

    before = memory_after(100)
    assert memory_after(500) - before < 10e6  # keeping each image would take 65 MB


class NoAdjoint(odl.Operator):
    def _call(self, x):
        return 2 * x


class Holder(odl.Operator):
    def __init__(self, ray):
        super().__init__(ray.domain, ray.range, linear=True)
        self.ray = ray

    def _call(self, x):
        return self.ray(x)

    @property
    def adjoint(self):
        return self.ray.adjoint


def test_a_users_class_may_hold_a_ray_transform():
    x = torch.rand(12, 12)
    assert distance(wrap(Holder(parallel()))(x), wrap(parallel())(x)) < 1e-5


def curved():
    geometry = tomo.FanBeamGeometry(
        odl.uniform_partition(0, 6, 5), odl.uniform_partition(-0.3, 0.3, 9), 5, 5, 10
    )
    return tomo.RayTransform(grid(), geometry, impl="astra_cpu")


def volume():
    space = odl.uniform_discr([-1] * 3, [1] * 3, (4, 4, 4), dtype="float32")
    return tomo.RayTransform(space, tomo.cone_beam_geometry(space, 5, 5), impl="astra_cpu")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: np.eye(3), "MatrixOperator"),
        (lambda: odl.PowerOperator(grid(), 2), "not linear"),
        (lambda: parallel() + 1, "not linear"),
        (lambda: RowSums(power=3), "claims to be linear"),
        (lambda: NoAdjoint(grid(), grid(), linear=True), "no usable adjoint"),
        (lambda: RowSums(np.arange(12, dtype="float32")), "not its transpose"),
        (lambda: odl.InnerProductOperator(grid().one()), "arrays of floats"),
        (lambda: parallel(grid(nodes_on_bdry=True)), "nodes_on_bdry"),
        (lambda: parallel(grid(shape=(12, 20))), "square pixels"),
        (lambda: parallel(angles=(0, 180, 5)), "degrees"),
        (curved, "flat detector"),
        pytest.param(
            volume, "needs a GPU", marks=pytest.mark.skipif(astra.use_cuda(), reason="a GPU")
        ),
        (lambda: tomo.RayTransform(grid(), parallel().geometry, impl="skimage"), "astra_cpu"),
        (lambda: Holder(parallel(detector=(-1, 2, 18))), "shifted"),
    ],
)
def test_what_cannot_be_made_right_is_refused_by_name(build, message):
    with pytest.raises(InputError, match=message):
        wrap(build())


def test_wrong_shapes_are_named():
    A = wrap(limited_angle(12, 4))
    with pytest.raises(InputError, match="transposed"):
        A.T(torch.ones(1, 1, 17, 4))
    with pytest.raises(InputError, match=r"\(12, 12\)"):
        A(torch.ones(144))


def test_the_back_end_follows_the_hardware():
    assert limited_angle(12, 4).impl == "astra_cpu"
