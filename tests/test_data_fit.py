import numpy as np
import odl
import pytest
import torch
from drip_odl.operators import blur, fan_beam, limited_angle
from drip_odl.operators.blur import Convolution
from drip_odl.operators.geometry import image_space
from helpers import dense, dense_fit, distance
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_zoo import ZOO

from drip_odl import InputError, fit_data, wrap
from drip_odl.fitting import mirrors, preconditioners
from drip_odl.fitting.circulant import circulant


@pytest.fixture(params=["exact", "iterative"])
def regime(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(preconditioners, "MAX_EIGENBASIS_SIZE", 0)


def check_against_dense(A, alpha):
    b, prior = (
        torch.randn(len(alpha), 1, *A.range_shape),
        torch.rand(len(alpha), 1, *A.domain_shape),
    )
    found = fit_data(A, b, prior, alpha).image
    expected = dense_fit(dense(A), b.double().flatten(1), prior.double().flatten(1), alpha.double())
    for pair in zip(found.flatten(1), expected, strict=True):
        assert distance(*pair) < 1e-3


@pytest.mark.parametrize("name", ZOO)
def test_it_equals_a_dense_solve_on_every_operator(name, regime):
    A = wrap(ZOO[name]())
    check_against_dense(A, A.norm**2 * torch.tensor([1e-3, 0.1, 10]))


@pytest.mark.parametrize("relative_alpha", [1e-2, 1e-4, 1.1e-5, 1e-7])
@pytest.mark.parametrize("build", [lambda: limited_angle(24, 11, 100), lambda: blur(24, 2.0)])
def test_it_stays_accurate_for_small_alpha(build, relative_alpha, regime):
    A = wrap(build())
    check_against_dense(A, A.norm**2 * torch.full((2,), relative_alpha))


@pytest.mark.parametrize(
    ("build", "parts"),
    [
        (lambda: limited_angle(32, 14), 4),
        (lambda: limited_angle((20, 27), [70, 3, 31, 12]), 2),
        (lambda: fan_beam(24, 10, bins=40), 4),
        (lambda: limited_angle(24, 1), 2),
        (lambda: limited_angle(24, 7, 100, axis_bin=14.2), 1),
        (lambda: Convolution(image_space(16), np.ones((3, 5)), periodic=False), 4),
    ],
)
def test_eigenvectors_by_mirrored_parts_give_the_same_fit(build, parts, monkeypatch):
    monkeypatch.setattr(mirrors, "_WORTHWHILE", 0)
    A = wrap(build())
    assert len(mirrors.uncoupled_parts(A)[0]) == parts
    for relative_alpha in (1e-2, 1e-5, 1e-7, 1e-11):
        check_against_dense(A, A.norm**2 * torch.full((2,), relative_alpha))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("alpha", [30.0, 1e-2, 1e-4, 1e-8])
def test_a_symmetry_that_only_nearly_holds_costs_no_accuracy(alpha, weighted, monkeypatch):
    monkeypatch.setattr(mirrors, "_WORTHWHILE", 0)
    ray = limited_angle(24, 10)
    gains = np.ones(ray.range.shape)
    gains[2, 11] = 1.005
    A = wrap(ray.range.element(gains) @ ray)
    assert len(mirrors.uncoupled_parts(A)[0]) == 4
    b, weights = torch.randn(A.range_shape), torch.rand(A.range_shape) if weighted else None
    scale = weights.flatten().double().sqrt() if weighted else torch.ones(A.range_size)
    problem = scale[:, None] * dense(A), scale * b.double().view(1, -1), torch.zeros(1, 24**2)
    found = fit_data(A, b, alpha=alpha, weights=weights).image
    assert distance(found.view(1, -1), dense_fit(*problem, torch.tensor([alpha]))) < 5e-4


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    st.integers(3, 14), st.integers(3, 14), st.integers(1, 9), st.floats(-3, 3), st.floats(-5, 2)
)
def test_any_shape_and_unit(rows, columns, views, log_pixel, log_alpha):
    A = wrap(limited_angle((rows, columns), views, pixel_size=10**log_pixel))
    check_against_dense(A, A.norm**2 * torch.tensor([10**log_alpha]))


def test_a_sample_does_not_depend_on_its_batch(regime):
    A = wrap(limited_angle(24, 8))
    b = torch.randn(4, 1, *A.range_shape) * torch.tensor([1, 1e15, 1e-15, 0]).view(4, 1, 1, 1)
    alpha = torch.tensor([0.5, 0.01, 100, 1])
    together = fit_data(A, b, alpha=alpha).image
    for i in range(3):
        assert distance(together[i], fit_data(A, b[i : i + 1], alpha=alpha[i]).image[0]) < 5e-4
    assert not together[3].any()


def test_zero_data_and_solved_samples_give_finite_images_and_gradients(regime):
    A = wrap(limited_angle(16, 5))
    prior = torch.stack([torch.zeros(1, 16, 16), torch.rand(1, 16, 16)]).requires_grad_()
    result = fit_data(A, A(prior.detach()), prior)
    assert torch.allclose(result.image, prior, atol=1e-6)
    result.image.square().sum().backward()
    assert prior.grad.isfinite().all()


@pytest.mark.parametrize("alpha", [1e-2, 3.0])
def test_implicit_gradients_equal_those_of_a_dense_solve(alpha, regime):
    A = wrap(limited_angle(20, 7))
    inputs = [torch.randn(2, 1, *A.range_shape), torch.rand(2, 1, 20, 20), torch.full((2,), alpha)]
    b, prior, alpha = (value.requires_grad_() for value in inputs)
    target = torch.rand(2, 400)
    found = torch.autograd.grad(fit_data(A, b, prior, alpha).image.flatten(1), inputs, target)
    exact = dense_fit(dense(A), b.double().flatten(1), prior.double().flatten(1), alpha.double())
    for pair in zip(found, torch.autograd.grad(exact, inputs, target.double()), strict=True):
        assert distance(*pair) < 1e-3


def test_second_derivatives():
    A = wrap(limited_angle(4, 2))
    inputs = [torch.rand(1, 1, *A.range_shape), torch.rand(1, 1, 4, 4), torch.ones(1)]
    inputs = [value.double().requires_grad_() for value in inputs]
    assert torch.autograd.gradgradcheck(lambda *values: fit_data(A, *values).image, inputs)


def test_single_numpy_images_and_channels(random):
    operator = limited_angle(12, 4)
    b = random.random((2, 3, 4, 17))
    batch, single = fit_data(operator, b, alpha=[1, 2]), fit_data(operator, b[1, 2], alpha=2)
    assert distance(single.image, batch.image[1, 2]) < 1e-9
    misfit = wrap(operator)(batch.image).numpy() - b
    assert distance(batch.residual, np.linalg.norm(misfit.reshape(2, -1), axis=1)) < 1e-9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"b": np.full((4, 17), np.nan)}, "NaN"),
        ({"b": np.ones((17, 4))}, "transposed"),
        ({"b": np.ones((0, 1, 4, 17))}, "at least one sample"),
        ({"b": "sinogram.npy"}, "array of numbers"),
        ({"alpha": 0}, "alpha must be"),
        ({"alpha": [1, 2, 3]}, "one per sample"),
        ({"prior": np.ones((3, 12, 12))}, "prior"),
        ({"A": odl.MatrixOperator(np.zeros((4, 4))), "b": np.ones(4)}, "zero"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        fit_data(**{"A": limited_angle(12, 4), "b": np.ones((4, 17))} | arguments)


@pytest.mark.parametrize("shape", [(9, 12), (12, 9)])
@pytest.mark.parametrize("with_prior", [False, True])
def test_a_blurs_residual_and_energy_are_those_of_its_image(shape, with_prior):
    A = wrap(blur(shape, kernel=torch.rand(3, 4).numpy()))
    b, prior = torch.randn(2, 2, 3, *shape)
    alpha, centre = torch.tensor([0.01, 3.0]), prior * with_prior
    result = fit_data(A, b, prior if with_prior else None, alpha)
    rows = [values.flatten(0, 1).flatten(1).double() for values in (b, centre)]
    exact = dense_fit(dense(A), *rows, alpha.repeat_interleave(3)).view_as(b)
    residual, change = (v.flatten(1).norm(dim=1) for v in (A(exact) - b, exact - centre))
    assert distance(result.image, exact) < 1e-5 and distance(result.residual, residual) < 1e-5
    assert distance(result.energy, (residual**2 + alpha * change**2) / 2) < 1e-5


def test_the_nearest_convolution_wraps_around_only_if_the_operator_does():
    assert circulant(wrap(blur((32, 40)))).point_spread().shape == (32, 40)
    assert circulant(wrap(limited_angle((32, 40), 20))).point_spread().shape == (40, 50)


def test_the_nearest_convolution_saves_steps_with_few_views(monkeypatch):
    def steps(prepare):
        A = prepare(wrap(limited_angle(128, 12)))
        b, calls, project = A(torch.rand(A.domain_shape)), [], A.bare
        monkeypatch.setattr(A, "bare", lambda x: calls.append(1) or project(x))
        fit_data(A, b + torch.randn_like(b), alpha=0.5)
        return len(calls)

    assert steps(preconditioners.approximately) < 0.7 * steps(preconditioners.unpreconditioned)
