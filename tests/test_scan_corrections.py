"""Scanners' faults do not reach the image, and the object's own features do."""

import numpy as np
import pytest
import torch
from drip_odl.operators import limited_angle
from ellipses import BODY, DRILLED, noisy, picture, sinogram
from helpers import distance
from scipy import ndimage
from solving import BINS, CLEAN, HALF_TURN, error, solve

from drip_odl import InputError, wrap
from drip_odl.scans.rings import air_stripes, find_rings, strong_stripes


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_faulty_pixels_and_a_drifting_beam_do_not_reach_the_image(random):
    drift = 0.05 + 0.02 * np.sin(np.arange(60) / 5)[:, None]
    counts = 1e5 * np.exp(-noisy(CLEAN) - drift)
    counts[:, 30], counts[:, 61], counts[7, 40:44], counts[20], counts[3, 50] = (
        0,
        9e4,
        np.nan,
        np.nan,
        -3,
    )
    result = solve(counts, counts=True)
    assert result.report["slices"][0]["stuck_pixels"] == 1
    assert result.fits.all() and error(result) < 0.05
    with pytest.raises(InputError, match="--dead-pixels off"):
        solve(counts, counts=True, dead_pixels="off")
    counts[:, 10:45] = np.nan
    with pytest.raises(InputError, match="NaN"):
        solve(counts, counts=True)


def test_a_scan_that_was_cut_short_gives_the_image_of_its_other_views():
    values = noisy(sinogram(HALF_TURN[::3], 48))
    values[15:] = 0
    cut, short = (
        solve(*scan, beam_hardening="off").image for scan in ((values, 180), (values[:15], 135))
    )
    assert distance(cut, short) < 1e-5
    assert not solve(values, lost_views="keep", size=32, beam_hardening="off").fits.any()


def test_a_faint_slice_may_have_the_errors_of_a_strong_one(random):
    """Stray light that changes from view to view, as strong in every slice."""
    stray = 0.03 * random.standard_normal((40, 1)) * np.hanning(48) ** 2
    clean = sinogram(np.arange(40) * 4.5, 48)
    stack = noisy(np.stack([clean, 0.1 * clean, 0 * clean]) + stray, 0.001)
    result = solve(stack, layout="slices,views,bins", beam_hardening="off")
    misfits = [row["misfit"] for row in result.report["slices"]]
    # So rough an error shows in full, and is scaled up as if it were smooth.
    assert result.fits.all() and all(0.8 < misfit / stray.std() < 2.2 for misfit in misfits)
    stack[1] = noisy(0.1 * clean, 0.001)
    faint = solve(stack, layout="slices,views,bins", slices=1, beam_hardening="off")
    assert faint.sigma < 0.3 * stray.std()


def test_blurred_noise_stays_out_of_the_image(random):
    noise = ndimage.gaussian_filter1d(random.normal(0, 0.06, CLEAN.shape), 1.0)
    result = solve(CLEAN + noise)
    assert result.fits.all() and error(result) < 0.08


def test_starved_rays_count_for_less(random, monkeypatch):
    parts = [*BODY, (25.0, (0.3, -0.1), (0.08, 0.08), 0)]
    counts = random.poisson(1e4 * np.exp(-1.5 * sinogram(HALF_TURN, BINS, parts)))
    values = np.log(1e4 / counts.clip(0.5))
    truth = 1.5 * picture(BINS, parts)
    away = ~ndimage.binary_dilation(truth > 5, iterations=3)
    weighted = solve(values, beam_hardening="off")
    monkeypatch.setattr("drip_odl.scans.noise._LEAST_RISE", np.inf)
    even = solve(values, beam_hardening="off")
    errors = [distance(each.image[0][away], truth[away]) for each in (weighted, even)]
    assert weighted.fits.all() and errors[0] < 0.7 * errors[1]


def test_rings_are_removed_but_a_centred_pipe_stays(random):
    values, offsets = noisy(sinogram(np.arange(180), 256)), random.normal(0, 0.01, 256)
    offsets[100] = 0.1
    assert distance(np.diff(find_rings(values + offsets, 180).offsets), np.diff(offsets)) < 0.25
    pipe = [(3.0, (0, 0), (0.7, 0.7), 0), (-3.0, (0, 0), (0.67, 0.67), 0)]
    assert abs(find_rings(noisy(sinogram(np.arange(180), 256, pipe)), 180).offsets).max() < 0.004
    auto, off = (
        solve(values + offsets, method="fbp", rings=mode, beam_hardening="off")
        for mode in ("auto", "off")
    )
    assert error(auto) < 0.85 * error(off)
    wide = 0.1 * (abs(np.arange(256) - 130) < 4)
    assert strong_stripes(values + wide)[:, 127:134].mean() == pytest.approx(0.1, abs=0.03)
    assert distance(CLEAN - strong_stripes(noisy(CLEAN)), CLEAN) < 0.03


def test_rings_are_removed_where_neighbouring_pixels_err_alike(random):
    values = noisy(sinogram(np.arange(120) * 1.5, 512), 0.01)
    offsets = 0.05 * ndimage.gaussian_filter1d(random.normal(size=512), 2)
    found = find_rings(values + offsets, 180).offsets
    assert distance(np.diff(found), np.diff(offsets)) < 0.6
    assert abs(find_rings(values, 180).offsets).max() < 0.002


def test_a_noisy_flats_wide_rings_do_not_become_structure(random, monkeypatch):
    values = noisy(sinogram(np.arange(90) * 2, BINS), 0.06)
    ringed = values + random.normal(0, 0.06, BINS)
    options = {"axis_bin": 47.5, "beam_hardening": "off"}
    result = solve(ringed, **options)
    assert result.report["slices"][0]["ring_spread"] == pytest.approx(0.06, rel=0.3)
    assert solve(values, **options).report["slices"][0]["wide_ring_offsets_rms"] == 0
    monkeypatch.setattr("drip_odl.tomography.wide_rings._WORTHWHILE", np.inf)
    assert result.fits.all() and error(result) < 0.9 * error(solve(ringed, **options))


@pytest.mark.parametrize("centre", [(0, 0), (0.008, 0.004), (0.03, 0.02)])
def test_layers_around_the_axis_are_not_rings(centre, random):
    layers = [((-1) ** i, centre, (r, r), 0) for i, r in enumerate(np.arange(0.85, 0, -0.08))]
    values = noisy(sinogram(HALF_TURN, BINS, layers, shift=3.25), 0.001)
    assert abs(find_rings(values, 180).offsets).max() < 0.002
    values, offsets = sinogram(HALF_TURN, 256, layers, shift=1.6), random.normal(0, 0.008, 256)
    assert distance(find_rings(noisy(values + offsets, 0.002), 180).offsets, offsets) < 1.1


def test_a_smooth_round_object_is_not_hardened():
    axis = (np.arange(80) - 39.5) / 40
    blob = np.exp(-8 * (axis**2 + axis[:, None] ** 2))
    result = solve(wrap(limited_angle(80, 40, 90, bins=80))(blob).numpy(), 90)
    assert distance(result.image[0], 40 * blob) < 0.12


@pytest.mark.parametrize(("filling", "radius"), [(0.75, 0.6), (0.85, 0.68)])
def test_a_sample_in_a_denser_tube_is_not_hardened(filling, radius):
    parts = [(1.0, (0, 0), (0.75, 0.75), 0), (filling - 1, (0, 0), (radius, radius), 0)]
    result = solve(noisy(sinogram(HALF_TURN, BINS, parts)))
    assert not result.report["corrections"]["beam_hardening"]["applied"]
    assert result.image[0, 40:56, 40:56].mean() == pytest.approx(filling, rel=0.02)


def test_wide_drifting_stripes_leave_the_air_but_faint_objects_stay(random):
    body = [(1.0, (0.05, 0), (0.3, 0.4), 0)]
    tube = [(0.03, (0, 0), (0.8, 0.8), 0), (-0.03, (0, 0), (0.75, 0.75), 0)]
    wire = [(0.3, (0.6, 0), (0.02, 0.02), 0)]
    values, noise = sinogram(np.arange(180), 256, body), random.normal(0, 0.002, (180, 256))
    stripes = np.outer(
        np.linspace(0, 1, 180), np.convolve(random.normal(0, 0.002, 259), [1] * 4, "valid")
    )
    air = ~ndimage.binary_dilation(values.any(0), iterations=6)
    found = air_stripes(values + noise + stripes, 0.002)
    assert distance(np.diff(found)[:, air[1:]], np.diff(stripes)[:, air[1:]]) < 0.4
    values = sinogram(np.arange(180), 256, body + tube + wire)
    assert abs(air_stripes(values + noise, 0.002)).max() < 0.002
    grains = [(0.05, random.uniform(-0.65, 0.65, 2), (0.02, 0.02), 0) for _ in range(200)]
    assert not air_stripes(sinogram(np.arange(16) * 11.25, 256, body + grains), 1e-5).any()


@pytest.mark.parametrize("parts", [DRILLED, None], ids=["one material", "three"])
def test_beam_hardening_is_undone(parts):
    phantom = {"parts": parts} if parts else {}
    straight = sinogram(HALF_TURN, BINS, **phantom)
    hardened = noisy(-np.log((np.exp(-0.5 * straight) + np.exp(-2 * straight)) / 2), 0.002)
    truth = torch.tensor(picture(BINS, **phantom))
    images = [solve(hardened, beam_hardening=mode).image[0] for mode in ("auto", "off")]
    on, off = (distance(image * truth.sum() / image.sum(), truth) for image in images)
    assert on < 0.05 and on < 0.7 * off
