import math

import pytest
import torch
from drip_odl.operators import blur, fan_beam, limited_angle
from ellipses import picture
from helpers import DRIP_MODELS, arbitrary_model, dense, distance, scan
from operator_zoo import ZOO

from drip_odl import InputError, load, wrap
from drip_odl.models.catalogue import MODELS
from drip_odl.models.problem import Problem

LEVELS = torch.tensor([0.003, 0.02, 0.2])


@pytest.fixture(scope="module")
def A():
    return wrap(limited_angle(32, 10))


@pytest.mark.parametrize("name", DRIP_MODELS)
@pytest.mark.parametrize(
    "build",
    [lambda: limited_angle((21, 30), 9, 70), lambda: fan_beam(24, 8), lambda: blur(40, 1.0)],
)
def test_every_image_fits_even_under_a_bad_model(name, build):
    A, model = wrap(build()), arbitrary_model(name, 0.03)
    model.alpha.log_value.data += 7
    _, b, sigma = scan(A, 3, LEVELS)
    result = model.reconstruct(A, b, sigma)
    residual = (result.image.double().flatten(1) @ dense(A).T - b.flatten(1)).norm(dim=1)
    over_noise = residual / (sigma * math.sqrt(A.range_size))
    assert result.fits.all()
    assert over_noise.max() <= 1.05
    assert over_noise.max() > 1.03  # α was lowered, and no further than needed
    assert distance(result.residual, residual) < 1e-4
    again = model.reconstruct(A, b, sigma, alpha=result.alpha)
    assert distance(again.image, result.image) < 1e-4
    assert distance(again.energy, result.energy) < 1e-4
    assert not model.reconstruct(A, b, sigma, alpha=1e3 * A.norm**2).fits.all()


@pytest.mark.parametrize("name", DRIP_MODELS)
def test_data_that_no_image_explains_is_reported(name, A):
    _, b, sigma = scan(A)
    model = arbitrary_model(name, 0.0)
    b[1, 0, 0, 0] += 100  # a ray that misses the image
    result = model.reconstruct(A, b, sigma)
    assert result.fits.tolist() == [True, False]
    assert result.alpha[1] == model.alpha(Problem.of(A, b, sigma))[1]  # no noise is let in


def test_errors_that_the_estimate_misses_are_not_magnified_into_the_image():
    A, truth = wrap(limited_angle(64, 20, 90)), torch.tensor(picture(64)).float()
    clean = A(truth)
    steady = clean + 0.001 * clean.std() * torch.randn(4, 1, *clean.shape)
    drifting = steady * (1 + 0.01 * torch.randn(4, 1, 20, 1))
    result = load("ct").reconstruct(A, torch.cat([steady[:1], drifting]))
    assert result.fits[0] and not result.fits.all()
    assert max(distance(image[0], truth) for image in result.image) < 0.07


@pytest.mark.parametrize("name", MODELS)
def test_units_change_nothing(name, A):
    model, (_, b, _) = arbitrary_model(name), scan(A)
    plain = model.reconstruct(A, b)
    for factor in (1e3, 1e-3):
        scaled = model.reconstruct(A, factor * b)
        assert distance(scaled.image, factor * plain.image) < 1e-3
        assert distance(scaled.sigma, factor * plain.sigma) < 1e-3
        other_pixels = limited_angle(32, 10, pixel_size=factor)
        assert distance(model.reconstruct(other_pixels, b).image, plain.image / factor) < 1e-3


@pytest.mark.parametrize("name", ["guided", "unet-post", "lpd"])
def test_bfloat16_changes_the_image_little(name, A, monkeypatch):
    model, (_, b, _) = arbitrary_model(name), scan(A)
    exact = model.reconstruct(A, b).image
    monkeypatch.setattr("drip_odl.models.precision.has_bfloat16", lambda device: True)
    assert 0 < distance(model.reconstruct(A, b).image, exact) < 5e-3


@pytest.mark.parametrize("name", MODELS)
def test_batches_single_images_and_numpy_agree(name, A, monkeypatch):
    monkeypatch.setattr("drip_odl.memory.PIXELS_PER_PASS", 2 * A.domain_size)
    model, (_, b, _) = arbitrary_model(name), scan(A, 3, LEVELS)
    batch = model.reconstruct(A, b)
    assert not batch.image.requires_grad
    for i in range(3):
        single = model.reconstruct(A.operator, b[i, 0].double().numpy())
        assert distance(single.image, batch.image[i, 0]) < 1e-3


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", ["masked Fourier", "stack of unequals", "reduction"])
def test_channels_and_complex_and_product_spaces(name, kind):
    A = wrap(ZOO[kind]())
    clean = A(torch.rand(2, 3, *A.domain_shape))
    sigma = 0.05 * clean.std()
    result = arbitrary_model(name).reconstruct(A, clean + sigma * torch.randn_like(clean), sigma)
    assert result.image.shape == (2, 3, *A.domain_shape)
    assert result.image.isfinite().all()
    assert result.fits.all() or name not in DRIP_MODELS


def test_the_prior_part_is_nearly_invisible_in_the_data(A):
    _, b, sigma = scan(A, level=0.02)
    result = arbitrary_model("guided", 0.03).reconstruct(A, b, sigma)
    assert torch.allclose(result.measured_part + result.prior_part, result.image, atol=1e-5)
    assert result.prior_part.norm() > 0.03 * result.image.norm()
    assert (A(result.prior_part).flatten(1).norm(dim=1) < sigma * math.sqrt(A.range_size)).all()


@pytest.mark.parametrize("name", MODELS)
def test_degenerate_data_gives_finite_images(name, A):
    model, (truth, b, _) = arbitrary_model(name), scan(A, 1)
    data = torch.cat([0 * b, A(truth), torch.randn_like(b), -b])
    for sigma in (0, 0.1):
        result = model.reconstruct(A, data, sigma)
        assert result.image.isfinite().all()
        assert not result.image[0].any()
        assert result.fits[0]
    assert model.reconstruct(A, data[[0, 2, 3]]).image.isfinite().all()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("guided", {"sigma": -1}, "sigma must be"),
        ("guided", {"sigma": math.nan}, "sigma must be"),
        ("guided", {"iterations": 0}, "iterations"),
        ("guided", {"alpha": 0}, "alpha must be"),
        ("unet-post", {"alpha": 1}, "takes no"),
        ("guided", {"A": ZOO["matrix"](), "b": torch.ones(7), "sigma": 1}, "use fit_data"),
    ],
)
def test_bad_input_is_named(name, arguments, message, A):
    with pytest.raises(InputError, match=message):
        arbitrary_model(name).reconstruct(**{"A": A, "b": scan(A)[1]} | arguments)
