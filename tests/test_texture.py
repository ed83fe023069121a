"""Fine layers that a model takes for noise."""

import pytest
import torch
from drip_odl.operators import blur, limited_angle
from ellipses import picture
from helpers import distance

from drip_odl import load, reconstruct_scan, wrap
from drip_odl.fitting import patches
from drip_odl.fitting.data_term import SQUARES, DataTerm
from drip_odl.fitting.preconditioners import approximately
from drip_odl.fitting.texture import missed_texture, shows_texture

SIDE, SIGMA = 80, 1.0
AXIS = torch.arange(SIDE) - (SIDE - 1) / 2
PLAIN = torch.tensor(picture(SIDE, zoom=1.2)).float()
LAYERS = 0.12 * (PLAIN > 0.5) * (2 * torch.pi / 4 * torch.hypot(AXIS + 50, AXIS[:, None])).sin()


@pytest.fixture(scope="module")
def A():
    return approximately(wrap(limited_angle(SIDE, 90, bins=SIDE)))


def added(A, residuals, term=SQUARES):
    images = PLAIN.expand(len(residuals), 1, -1, -1)
    return missed_texture(A, images, residuals[:, None], torch.ones(len(images)), term)[:, 0]


@pytest.mark.parametrize("shape", [(8, 9), (48, 32), (3, 33, 70)])
def test_the_patches_spectra_keep_an_image_and_its_norm(shape):
    images = torch.randn(2, 1, *shape)
    spectra = patches.spectra_of(images)
    assert distance(patches.image_of(spectra, shape[-2:]), images) < 1e-5
    assert distance(patches.dot(spectra, spectra), 32**2 * images.square().flatten(1).sum(1)) < 1e-5


@pytest.mark.parametrize("masked", [False, True])
def test_layers_below_the_noise_are_found_in_their_own_sample(A, masked):
    noise = SIGMA * torch.randn(2, *A.range_shape)
    assert A(LAYERS).std() < SIGMA
    kept = (torch.rand(3, 1, *A.range_shape) > 0.1).float() if masked else None
    residuals = torch.stack([noise[0], noise[1] + A(LAYERS), 0 * noise[0]])
    found = added(A, residuals, DataTerm(kept))
    assert distance(found[1], LAYERS) < 0.6
    assert not found[[0, 2]].any() and not found[1][PLAIN == 0].any()


def test_a_scanners_errors_do_not_pass_for_layers(A):
    clean, noise = A(PLAIN), torch.randn(A.range_shape)
    errors = {
        "stronger than told": 3 * noise,
        "photons": noise * (3 * clean / clean.max()).exp(),
        "rings": noise + 2 * torch.randn(SIDE),
        "drift": noise + 0.05 * clean * torch.randn(90, 1),
        "zingers": noise + 50 * (torch.rand(A.range_shape) < 0.002),
        "blurred noise": noise + noise.roll(1, 1) + noise.roll(2, 1),
        "fringes": 0.1 * noise - clean.diff(2, prepend=clean[:, :1], append=clean[:, -1:]) / 6,
    }
    found = added(A, torch.stack(list(errors.values())))
    assert [name for name, change in zip(errors, found, strict=True) if change.any()] == []


def test_few_views_and_blurs_are_not_searched(A):
    assert shows_texture(A)
    assert not shows_texture(wrap(limited_angle(32, 30))) and not shows_texture(wrap(blur(96)))


def test_ct_keeps_layers_and_its_image_belongs_to_one_alpha(A):
    b, model = A(PLAIN + LAYERS) + SIGMA * torch.randn(A.range_shape), load("ct")
    result = model.reconstruct(A, b, SIGMA)
    assert result.fits and ((result.image - PLAIN) * LAYERS).sum() > 0.4 * LAYERS.square().sum()
    again = model.reconstruct(A, 1e3 * b, 1e3 * SIGMA, alpha=result.alpha).image
    assert distance(again, 1e3 * result.image) < 5e-3


def test_a_scan_keeps_layers(A):
    values = (A(PLAIN + LAYERS) + SIGMA * torch.randn(A.range_shape)).numpy() / SIDE
    options = {"axis_bin": (SIDE - 1) / 2, "misfit_percent": 0, "beam_hardening": "off"}
    image = SIDE * reconstruct_scan(values, arc_deg=180, **options).image[0]
    assert ((image - PLAIN) * LAYERS).sum() > 0.4 * LAYERS.square().sum()
