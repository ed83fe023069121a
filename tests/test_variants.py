"""The variants of the data fit, against SciPy and dense solves."""

import math

import numpy as np
import odl
import pytest
import torch
from drip_odl.operators import blur, limited_angle
from helpers import DRIP_MODELS, arbitrary_model, dense, distance, scan
from scipy import optimize, special

from drip_odl import InputError, estimate_noise, fit_data, from_counts, wrap
from drip_odl.fitting import preconditioners
from drip_odl.models.problem import Problem


@pytest.fixture(params=["eigenvectors", "Fourier", "circulant"])
def A(request, monkeypatch):
    if request.param == "circulant":
        monkeypatch.setattr(preconditioners, "MAX_EIGENBASIS_SIZE", 0)
    return wrap(blur(8, 0.8) if request.param == "Fourier" else limited_angle(8, 4))


def problem(A):
    """Data, a prior and weights for two samples, in float32."""
    truth = torch.rand(2, 1, *A.domain_shape)
    b = A(truth) + 0.05 * torch.randn(2, 1, *A.range_shape)
    return b, truth + 0.3 * torch.randn_like(truth), (2 * torch.randn_like(b)).exp()


def each_sample(*batches):
    return zip(*(batch.double().flatten(1).numpy() for batch in batches), strict=True)


def test_weights_and_mask_match_a_dense_solve(A):
    (b, prior, weights), M = problem(A), dense(A).numpy()
    mask = torch.rand(A.range_shape) > 0.3
    result = fit_data(A, b.where(mask, math.nan), prior, 0.5, weights=weights, mask=mask)
    for i, (y, p, w) in enumerate(each_sample(b, prior, weights * mask)):
        x = np.linalg.solve(M.T * w @ M + 0.5 * np.eye(64), M.T @ (w * y) + 0.5 * p)
        assert distance(result.image[i].flatten(), x) < 1e-3
        assert distance(result.residual[i], np.sqrt(w @ (M @ x - y) ** 2)) < 5e-3


def test_a_weighted_fit_has_the_right_gradient():
    A = wrap(odl.MatrixOperator(np.random.default_rng(0).normal(size=(4, 5))))
    weights = torch.tensor([0, 0.1, 1, 7.0])
    inputs = [(torch.rand(n).double() + 0.5).requires_grad_() for n in (4, 5, 1)]
    assert torch.autograd.gradcheck(
        lambda *v: fit_data(A, *v, weights=weights, tolerance=1e-10).image, inputs
    )


def test_huber_matches_bfgs(A):
    (b, prior, weights), M = problem(A), dense(A).numpy()
    b[..., 1, 3] += 30
    result = fit_data(A, b, prior, 2.0, weights=weights, huber=0.2)
    for i, (y, p, w) in enumerate(each_sample(b, prior, weights)):

        def objective(x, y=y, p=p, s=w**0.5):
            t = s * (M @ x - y)
            value = special.huber(0.2, t).sum() + ((x - p) ** 2).sum()
            return value, M.T @ (s * t.clip(-0.2, 0.2)) + 2 * (x - p)

        best = optimize.minimize(objective, p, jac=True, tol=1e-10)
        assert distance(result.image[i].flatten(), best.x) < 2e-3
        assert float(result.energy[i]) == pytest.approx(best.fun, rel=1e-4)


def lasso(M, y, alpha):
    """By splitting into positive and negative parts."""
    both = np.hstack([M, -M])

    def objective(v):
        misfit = both @ v - y
        return misfit @ misfit / 2 + alpha * v.sum(), both.T @ misfit + alpha

    bounds, options = [(0, None)] * both.shape[1], {"ftol": 0, "gtol": 1e-10, "maxiter": 10**5}
    best = optimize.minimize(
        objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options
    )
    return np.subtract(*best.x.reshape(2, -1)), best.fun


@pytest.mark.parametrize(
    ("A", "weighted"),
    [("eigenvectors", False), ("Fourier", False), ("Fourier", True), ("circulant", False)],
    indirect=["A"],
)
def test_the_one_norm_matches_bounded_bfgs(A, weighted):
    (b, prior, weights), M = problem(A), dense(A).numpy()
    weights = weights**0.25 if weighted else torch.ones_like(b)
    alpha = 0.05 * A.gain
    options = {"weights": weights if weighted else None, "tolerance": 2e-3}
    result = fit_data(A, b, prior, alpha, distance="l1", **options)
    assert (result.image == prior).float().mean() > 0.3
    for i, (y, p, w) in enumerate(each_sample(b, prior, weights.sqrt())):
        change, least = lasso(w[:, None] * M, w * (y - M @ p), alpha)
        assert float(result.energy[i]) == pytest.approx(least, rel=1e-3)
        assert distance(result.image[i].flatten(), p + change) < 1e-2


def test_the_constrained_form_matches_slsqp(A):
    (b, prior, _), M = problem(A), dense(A).numpy()
    result = fit_data(A, b, prior, max_residual=0.4)
    assert result.fits.all()
    for i, (y, p) in enumerate(each_sample(b, prior)):
        inside = {"type": "ineq", "fun": lambda x, y=y: 0.4**2 - ((M @ x - y) ** 2).sum()}
        best = optimize.minimize(
            lambda x, p=p: ((x - p) ** 2).sum(), p, constraints=inside, tol=1e-10
        )
        assert distance(result.image[i].flatten(), best.x) < 1e-3
    assert torch.equal(fit_data(A, b, prior, max_residual=1e3).image, prior)


def test_a_bound_that_no_image_meets_is_reported():
    assert not fit_data(odl.MatrixOperator(np.ones((2, 1))), [0.0, 1.0], max_residual=0.5).fits


@pytest.fixture(scope="module")
def ct():
    return wrap(limited_angle(24, 24))


@pytest.mark.parametrize("incident", [3000.0, None])
def test_poisson_weights_make_the_noise_white_and_one(ct, incident):
    clean = ct(scan(ct)[0]) / 4 if incident else 50 + 200 * ct(scan(ct)[0])
    b, weights = from_counts(
        torch.poisson(incident * (-clean).exp() if incident else clean), incident
    )
    assert float((weights * (b - clean) ** 2).mean()) == pytest.approx(1, rel=0.1)
    if incident:
        assert estimate_noise(ct, b, weights=weights) == pytest.approx([1, 1], rel=0.15)
        assert from_counts([0, 5], incident)[0][0] == from_counts([0, 5], incident)[1][0] == 0


@pytest.mark.parametrize("name", DRIP_MODELS)
def test_a_model_fits_what_was_measured_in_any_unit_of_weight(name, ct):
    model, (truth, _, sigma) = arbitrary_model(name), scan(ct, 1)
    weights, mask = torch.randn(ct.range_shape).exp(), torch.rand(ct.range_shape) > 0.2
    b = (ct(truth) + sigma * torch.randn_like(weights) / weights.sqrt()).where(mask, math.inf)
    result = model.reconstruct(ct, b, sigma, weights=weights, mask=mask)
    residual = ((ct(result.image) - b) * weights.sqrt())[0, 0][mask].norm()
    assert result.fits.all()
    assert residual <= 1.05 * sigma * mask.sum().sqrt()
    other = model.reconstruct(ct, b, 100 * sigma, weights=1e4 * weights * mask)
    assert distance(other.image, result.image) < 3e-3
    assert distance(other.alpha, 1e4 * result.alpha) < 3e-2
    assert distance(other.energy, 1e4 * result.energy) < 3e-2


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("size", [1, 1000])
def test_gross_outliers_are_found_and_do_no_harm(ct, given, size):
    model, (truth, clean, sigma) = arbitrary_model("guided", 0.0), scan(ct, 2, 0.02)
    wrong = torch.rand_like(clean) < 0.02
    b = clean + size * clean.max() * wrong
    result = model.reconstruct(ct, b, sigma if given else None, huber=2)
    assert result.outliers[wrong].all()
    assert result.outliers[~wrong].float().mean() < 0.01
    assert distance(result.sigma, sigma) < 0.15
    assert distance(result.image, truth) < 1.12 * distance(
        model.reconstruct(ct, clean, sigma).image, truth
    )


@pytest.mark.parametrize("name", DRIP_MODELS)
def test_a_model_goes_to_the_bound_that_it_is_given(name, ct):
    model, (_, b, sigma) = arbitrary_model(name), scan(ct)
    bound = model.reconstruct(ct, b, sigma).residual * torch.tensor([0.95, 1.02])
    result = model.reconstruct(ct, b, sigma, max_residual=bound)
    assert result.fits.all()
    assert distance(result.residual, bound) < 1e-3


@pytest.mark.parametrize("name", DRIP_MODELS)
def test_a_model_fits_as_closely_with_the_one_norm(name, ct):
    model, (_, b, sigma) = arbitrary_model(name), scan(ct, 1)
    usual, sparse = (model.reconstruct(ct, b, sigma, distance=d) for d in ("l2", "l1"))
    assert 0.99 * usual.residual < sparse.residual <= usual.residual
    action = model.action(p := Problem.of(ct, b, sigma), model.guide(p), usual.alpha)
    prior = p.in_user_units(model.embedding(model.eval().path(action, model.iterations)[-2]))
    assert ((sparse.image - prior).abs() < 1e-4).float().mean() > 0.3
    assert (sparse.image - prior).abs().sum() < (usual.image - prior).abs().sum()


@pytest.mark.parametrize("name", ["guided", "la-net"])
def test_the_reconstruction_has_the_least_energy(name, ct):
    model, (truth, b, sigma) = arbitrary_model(name), scan(ct)
    alpha = model.reconstruct(ct, b, sigma).alpha
    result = model.reconstruct(ct, b, sigma, iterations=200, alpha=alpha)
    least = model.energy(ct, b, result.image, sigma)
    assert distance(least, result.energy) < 1e-3
    others = torch.cat([truth, 1.02 * result.image, result.image.mT])
    energies = model.energy(
        ct, b.repeat(3, 1, 1, 1), others, sigma.repeat(3), alpha=alpha.repeat(3)
    )
    assert (energies > least.repeat(3)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -1.0}, "weights must be"),
        ({"weights": math.nan}, "weights must be"),
        ({"weights": torch.ones(5)}, "broadcasts"),
        ({"mask": 0.5}, "mask must be"),
        ({"mask": False}, "no measurement"),
        ({"huber": 0}, "huber must be"),
        ({"distance": "l3"}, "distance must be"),
        ({"max_residual": -1}, "max_residual must be"),
    ],
)
def test_bad_options_are_named(options, message, ct):
    for solve in (fit_data, arbitrary_model("la-net").reconstruct):
        with pytest.raises(InputError, match=message):
            solve(ct, scan(ct)[1], **options)


def test_a_model_without_a_data_fit_refuses_the_variants(ct):
    model, (truth, b, sigma) = arbitrary_model("unet-post"), scan(ct)
    with pytest.raises(InputError, match="no data fit"):
        model.reconstruct(ct, b, sigma, weights=2.0)
    with pytest.raises(InputError, match="no energy"):
        model.energy(ct, b, truth, sigma)
