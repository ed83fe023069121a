import odl
import pytest
import torch
from drip_odl.operators import blur, fan_beam, limited_angle
from ellipses import picture
from helpers import distance, scan
from operator_zoo import ZOO
from torch.nn import functional

from drip_odl import InputError, estimate_noise, from_counts, load, wrap
from drip_odl.fitting import noise as noise_module
from drip_odl.images.simulate import measure


@pytest.mark.parametrize(
    "build",
    [
        limited_angle,
        fan_beam,
        blur,
        lambda: blur(edges="padded"),
        lambda: limited_angle(64, 90, 60),
        lambda: fan_beam(64, 90),
    ],
)
def test_the_estimate_is_within_a_tenth(build):
    A = wrap(build())
    _, b, sigma = scan(A, 5, torch.tensor([0.003, 0.01, 0.05, 0.1, 0.2]))
    assert (estimate_noise(A, b) / sigma - 1).abs().max() < 0.1


def test_an_overdetermined_matrix_shows_its_noise(random):
    A = wrap(odl.MatrixOperator(random.normal(size=(800, 100))))
    b = A(torch.randn(3, 100)) + 0.3 * torch.randn(3, 800)
    assert (estimate_noise(A, b) / 0.3 - 1).abs().max() < 0.1


@pytest.mark.parametrize("shape", [(5, 20), (120, 300), (250, 500)])
def test_it_asks_for_sigma_where_the_data_cannot_tell(shape, random):
    A = wrap(odl.MatrixOperator(random.normal(size=shape)))
    for _ in range(20):
        with pytest.raises(InputError, match="Pass sigma"):
            estimate_noise(A, A(torch.randn(shape[1])) + 0.1 * torch.randn(shape[0]))


def test_the_air_beside_an_object_steadies_the_estimate():
    A = wrap(limited_angle(48, 12))
    small, filling = (torch.tensor(picture(48, zoom=zoom)).float() for zoom in (0.7, 3))
    errors = [
        estimate_noise(A, A(image) + 0.02 * torch.randn(300, 1, *A.range_shape)) / 0.02 - 1
        for image in (small, filling)
    ]
    assert errors[0].mean().abs() < 0.015 and errors[0].std() < 0.7 * errors[1].std()


def test_air_with_other_noise_than_the_rest_does_not_count():
    A = wrap(limited_angle(48, 12))
    clean = A(torch.tensor(picture(48, zoom=0.7)).float())
    air = (clean == 0) & A.reached.view(A.range_shape)
    noise = 0.02 * torch.randn(50, 1, *A.range_shape)
    assert estimate_noise(A, clean + noise.where(~air, 0.3 * noise)).median() > 0.75 * 0.02


def test_many_rays_beside_the_image_give_the_noise_unless_they_hold_something_else(monkeypatch):
    A = wrap(limited_angle(24, 40, bins=100))
    clean, noise = A(torch.tensor(picture(24)).float()), torch.randn(1, *A.range_shape)
    inside = A.reached.view(A.range_shape)
    asked, from_spectra = [], noise_module._from_spectra

    def recorded(given, *rest):
        asked.append(len(given.data))
        return from_spectra(given, *rest)

    monkeypatch.setattr(noise_module, "_from_spectra", recorded)
    errors = torch.stack([noise, noise * inside, noise.where(~inside, 0.1 * noise)])
    found = estimate_noise(A, clean + errors)
    assert asked == [2]
    assert found[0] == pytest.approx(1, rel=0.04) and found[1] == pytest.approx(1, rel=0.15)
    assert float(estimate_noise(A, clean + errors[1])) == pytest.approx(float(found[1]))


def with_photon_noise(A, truth, depth):
    """Line integrals up to `depth` from 10,000 photons, the image's factor, and the true σ."""
    factor = depth / A(truth).max()
    clean = factor * A(truth)
    b = from_counts(torch.poisson(1e4 * (-clean).exp()), 1e4)[0]
    return b, factor, (b - clean).square().mean().sqrt()


@pytest.mark.parametrize("depth", [2, 4])
def test_photon_noise_is_not_taken_for_that_of_the_air(depth):
    A = wrap(limited_angle(64, 24, 120))
    b, _, sigma = with_photon_noise(A, torch.tensor(picture(64)).float(), depth)
    found = estimate_noise(A, b)
    assert 0.85 < found / sigma < 1.3
    assert float(estimate_noise(A, 1e3 * b) / found) == pytest.approx(1e3, rel=0.01)


def test_photon_noise_shows_through_a_mask():
    A = wrap(limited_angle(48, 30, 120, bins=120))
    b, _, sigma = with_photon_noise(A, torch.tensor(picture(48)).float(), 3)
    mask = torch.rand(A.range_shape) > 0.05
    assert 0.85 < estimate_noise(A, b.where(mask, torch.nan), mask=mask) / sigma < 1.3


def test_noise_is_found_where_the_air_has_none():
    A = wrap(limited_angle(64, 24, 120))
    clean = 50 * A(torch.tensor(picture(64)).float())
    counts = torch.poisson(clean)
    assert 0.85 < estimate_noise(A, counts) / (counts - clean).std() < 1.3


def test_photon_noise_does_not_spoil_the_image():
    A, truth = wrap(limited_angle(64, 24, 120)), torch.tensor(picture(64)).float()
    b, factor, sigma = with_photon_noise(A, truth, 5)
    unknown, known = (load("ct").reconstruct(A, b, each).image / factor for each in (None, sigma))
    assert distance(unknown, truth) < 1.1 * distance(known, truth)


@pytest.mark.parametrize("build", [limited_angle, fan_beam])
def test_a_rough_image_is_not_taken_for_noise(build):
    A, texture = wrap(build(64, 20, 90)), torch.rand(4, 1, 64, 64)
    speck = functional.pad(texture[..., :16, :16], (24,) * 4)
    b, sigma = measure(A, torch.cat([texture, speck, (texture > 0.995).float()]), 0.01)
    assert (estimate_noise(A, b) / sigma - 1).abs().max() < 0.15


def test_zeros_in_masked_entries_are_not_taken_for_a_lack_of_noise():
    ray = limited_angle(48, 24)
    mask = (torch.arange(24) % 3 > 0).float()[:, None].expand(ray.range.shape)
    A = wrap(ray.range.element(mask.contiguous().numpy()) @ ray)
    _, b, sigma = scan(A)
    assert (estimate_noise(A, mask * b) / sigma - 1).abs().max() < 0.15

    A = wrap(ZOO["DFT"]())
    with pytest.raises(InputError, match="Pass sigma"):
        estimate_noise(A, A(torch.randn(A.domain_shape)))
