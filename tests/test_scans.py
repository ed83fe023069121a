"""From line integrals in closed form back to the phantom."""

from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import astra
import numpy as np
import pytest
import scipy.io
import torch
from drip_odl.operators import fan_beam, limited_angle
from ellipses import noisy, picture, sinogram
from helpers import distance
from skimage.filters import threshold_otsu
from solving import BINS, CLEAN, HALF_TURN, error, solve

from drip_odl import InputError, reconstruct_scan, wrap
from drip_odl.images.discs import disc
from drip_odl.tomography import methods
from drip_odl.tomography.levels import Level


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "operator",
    [
        limited_angle(64, 25, 360, axis_bin=40.3, pixel_size=0.3),
        limited_angle((63, 50), 20, bin_size=0.6),
        fan_beam(64, 50, axis_bin=50, source_distance=90),
    ],
)
def test_the_fourier_projector_follows_astra_and_has_its_transpose(operator):
    A, fast = wrap(operator), wrap(operator, "fourier")
    image = torch.tensor(picture(64))[: A.domain_shape[0], : A.domain_shape[1]].expand(2, -1, -1)
    assert distance(fast(image), A(image)) < 0.015
    x, y = torch.randn(3, *A.domain_shape).double(), torch.randn(3, *A.range_shape).double()
    assert float((fast(x) * y).sum() / (x * fast.T(y)).sum()) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(("method", "most"), [("drip", 0.04), ("tv", 0.06), ("fbp", 0.16)])
def test_each_method_gives_attenuation_centred_on_the_axis(method, most):
    result = solve(noisy(sinogram(HALF_TURN, BINS, shift=6.3)), method=method)
    assert result.report["corrections"]["axis"]["bin"] == pytest.approx(47.5 + 6.3, abs=0.05)
    assert error(result) < most


def test_the_prior_part_fills_the_missing_wedge_and_leaves_the_data_alone():
    result = solve(noisy(CLEAN[:30]), 90, split=True, beam_hardening="off")
    assert distance(result.measured_part, picture(BINS)[None]) > 1.5 * error(result)
    A = wrap(limited_angle(BINS, 30, 90, pixel_size=2 / BINS, bins=BINS))
    assert A(result.prior_part).norm() < 0.01 * A(result.image).norm()


def test_large_pixels_are_means_of_what_the_detector_resolves():
    values = noisy(sinogram(HALF_TURN, 192))
    coarse = solve(values, size=48, beam_hardening="off")
    binned = solve(values.reshape(60, 48, 4).mean(2), size=48, beam_hardening="off")
    assert coarse.fits.all() and error(coarse) < 0.7 * error(binned)


def test_a_clean_scan_is_left_alone_and_its_residual_is_odls():
    result = solve(noisy(CLEAN))
    made, (row,) = result.report["corrections"], result.report["slices"]
    assert not (made["beam_hardening"]["applied"] or made["wide_object"]["applied"])
    assert (row["stuck_pixels"], row["ring_offsets_rms"], made["axis"]["bin"]) == (0, 0, 47.5)
    assert row["white_noise"] == pytest.approx(0.004, rel=0.35)  # with the finest detail
    ray = limited_angle(BINS, 60, pixel_size=2 / BINS, bins=BINS)
    residual = np.linalg.norm(ray(result.image[0].numpy()).data - noisy(CLEAN))
    assert result.fits.all() and float(result.residual) == pytest.approx(residual, rel=0.01)


@pytest.mark.parametrize("size", [48, 200])
def test_any_size_gives_the_same_object(size):
    result = solve(noisy(sinogram(HALF_TURN, 200)), size=size)
    assert result.fits.all() and error(result) < 0.06


def test_finer_grids_leave_out_the_air_but_keep_what_is_faint_in_it(monkeypatch):
    small, faint = (1.0, (0.05, 0), (0.3, 0.2), 0.4), (0.03, (0, 0.75), (0.1, 0.1), 0)
    objects = [[small, faint], [small, (1.0, *faint[1:])]]
    sides, without = [], Level.without.func

    def watched(level):
        return lambda border: sides.append(level.side - 2 * border) or without(level)(border)

    monkeypatch.setattr(Level, "without", property(watched))
    stack = np.stack([sinogram(HALF_TURN[::2], 192, parts) for parts in objects])
    result = solve(noisy(stack, 0.0005), layout="slices,views,bins", beam_hardening="off")
    assert result.fits.all() and min(sides) <= 96 and max(sides) == 192
    for image, parts in zip(result.image, objects, strict=True):
        assert distance(image, picture(192, parts)) < 0.04 and image[:40].abs().max() < 0.02
        assert image[92:100, 164:172].mean() == pytest.approx(parts[1][0], rel=0.2)


@pytest.mark.parametrize("size", [96, 192])
def test_the_last_fit_lets_no_noise_in(size, monkeypatch):
    values = noisy(CLEAN, 0.1)
    # A noise estimate that is a little too low puts the model's image just beyond the bound.
    monkeypatch.setattr("drip_odl.scans.cleaning.white_noise", lambda _: np.full(6, 0.092))
    result = solve(values, size=size)
    assert result.fits.all() and error(result) < 0.12


def test_the_last_fit_mends_a_poor_image_but_does_not_magnify_a_slices_errors(monkeypatch):
    stack = noisy(np.stack([sinogram(HALF_TURN, BINS, shift=1), 0.99 * CLEAN]))
    result = solve(stack, axis_bin=48.5, layout="slices,views,bins", slices=1, beam_hardening="off")
    assert not result.fits.any() and error(result) < 0.3
    learned = methods.learned
    monkeypatch.setattr(methods, "learned", lambda *given: 0.8 * learned(*given))
    result = solve(noisy(CLEAN), beam_hardening="off")
    assert result.fits.all() and error(result) < 0.1


def test_a_poor_image_is_mended_with_one_pass_of_the_exact_projector():
    A, truth = wrap(limited_angle(32, 40)), torch.tensor(picture(32)).float()[None, None]
    level = SimpleNamespace(fast=A, exact=mock.Mock(wraps=A))
    images, data = torch.cat([0.8 * truth, truth]), A(truth).expand(2, -1, -1, -1)
    bound = 0.01 * data.flatten(1).norm(dim=1)
    mended, difference = methods.within_bound(level, data, images, bound)
    assert torch.allclose(difference, data - A(mended), atol=1e-4) and level.exact.call_count == 1
    assert 0.9 * bound[0] < difference[0].norm() <= bound[0] and torch.equal(mended[1], truth[0])


def test_the_bound_is_kept_where_the_faster_projector_is_off(monkeypatch):
    monkeypatch.setattr(Level, "fast", property(lambda level: wrap(1.02 * level.exact.operator)))
    assert solve(noisy(CLEAN), beam_hardening="off").fits.all()


def test_a_helsinki_disc_comes_back_in_astras_orientation():
    truth, angles = disc(np.random.default_rng(6), 512), np.arange(121) / 2 + 217
    pixel = 0.2 * 410.66 / 553.74
    rays = astra.create_proj_geom(
        "fanflat", 0.2 / pixel, 560, np.deg2rad(angles), 410.66 / pixel, 143.08 / pixel
    )
    projector = astra.create_projector("line_fanflat", rays, astra.create_vol_geom(512, 512))
    lengths = astra.OpTomo(projector).FP(truth.copy()) * pixel
    parameters = {"angles": angles, "pixelSizePost": 0.2, "effectivePixelSizePost": pixel}
    parameters |= {"distanceSourceOrigin": 410.66, "distanceSourceDetector": 553.74}
    values = noisy(0.042 * lengths - 0.00014 * lengths**2 + 0.015, 0.007)
    scipy.io.savemat("scan.mat", {"CtDataLimited": {"sinogram": values, "parameters": parameters}})
    result = reconstruct_scan("scan.mat", "htc2022")
    image = result.image[0].numpy()
    assert np.corrcoef((image > threshold_otsu(image)).ravel(), truth.ravel() > 0.5)[0, 1] > 0.95
    assert result.fits.all() and result.report["corrections"]["beam_hardening"]["applied"]


def test_a_users_operator():
    Path("mine.py").write_text(
        "from drip_odl.operators import limited_angle\n"
        "operator = limited_angle(48, 30, pixel_size=2 / 48, bins=48)"
    )
    values = noisy(sinogram(HALF_TURN[::2], 48))
    np.save("scan.npy", values)
    result = reconstruct_scan("scan.npy", operator="mine.py")
    assert result.fits.all() and error(result) < 0.08
    np.save("scan.npy", values.T)
    with pytest.raises(InputError, match="--layout bins,views"):
        reconstruct_scan("scan.npy", operator="mine.py")


@pytest.mark.parametrize(
    "values", [0 * CLEAN, noisy(0 * CLEAN), CLEAN], ids=["zero", "noise", "exact"]
)
def test_no_object_or_no_noise(values):
    result = solve(values)
    assert result.fits.all() and result.image.isfinite().all()
    assert float(result.image.mean()) == pytest.approx(values.mean() / 2, abs=0.003)


def test_an_impossible_tilt_is_refused():
    with pytest.raises(InputError, match="--axis-tilt-deg must lie within"):
        solve(CLEAN, axis_tilt_deg=60)


def test_the_tooth(real_data):
    result = reconstruct_scan(real_data / "tooth.h5", size=160, slices=0)
    assert result.fits.all()
    assert result.report["corrections"]["axis"]["bin"] == pytest.approx(295.7, abs=0.5)


def test_fbp_on_large_pixels_is_the_mean_of_small_ones():
    fine, coarse = (
        solve(CLEAN, method="fbp", size=size, beam_hardening="off").image for size in (BINS, 32)
    )
    assert distance(coarse, torch.nn.functional.avg_pool2d(fine, 3)) < 0.01
