"""From line integrals in closed form, spoilt as scanners spoil them, back to the phantom."""

import json
from pathlib import Path

import astra
import numpy as np
import pytest
import scipy.io
import tifffile
import torch
from drip_odl.operators import fan_beam, limited_angle
from ellipses import BODY, DRILLED, noisy, picture, sinogram
from helpers import distance, failure
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu

from drip_odl import InputError, load, reconstruct_scan, wrap
from drip_odl.cli import volume_file
from drip_odl.cli.main import main
from drip_odl.cli.scan_verdict import verdict
from drip_odl.images.discs import disc
from drip_odl.scans.rings import air_stripes, ring_offsets, strong_stripes
from drip_odl.tomography.levels import Level
from drip_odl.training import presets
from drip_odl.training.model_file import SHIPPED

BINS = 96
HALF_TURN = np.arange(60) * 3.0
CLEAN = sinogram(HALF_TURN, BINS)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solve(values, arc_deg=180, **options):
    np.save("scan.npy", values)
    return reconstruct_scan("scan.npy", arc_deg=arc_deg, bin_size=2 / values.shape[-1], **options)


def error(result, **phantom):
    return distance(result.image[0], picture(result.image.shape[-1], **phantom))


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
    assert distance(result.measured_part + result.prior_part, result.image) < 1e-6


def test_large_pixels_are_means_of_what_the_detector_resolves():
    values = noisy(sinogram(HALF_TURN, 192))
    coarse = solve(values, size=48)
    binned = solve(values.reshape(60, 48, 4).mean(2), size=48)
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


@pytest.mark.parametrize(("arc_deg", "source"), [(60, None), (100, 4.0), (360, 3.0)])
def test_the_axis_is_found_on_any_arc(arc_deg, source):
    values = sinogram(np.arange(60) * arc_deg / 60, BINS, shift=-5.4, source=source)
    fan = {"source_distance": source, "detector_distance": 0} if source else {}
    result = solve(noisy(values, 0.002), arc_deg, **fan)
    assert result.report["corrections"]["axis"]["bin"] == pytest.approx(47.5 - 5.4, abs=0.5)
    assert result.fits.all() and error(result) < (0.3 if arc_deg < 180 else 0.05)


def test_a_wrong_geometry_does_not_fit():
    values = noisy(CLEAN)
    assert not solve(values, axis_bin=53).fits.any()
    assert not solve(values, arc_deg=360).fits.any()
    assert not solve(values, arc_deg=145).fits.any()
    assert not solve(values[:20], arc_deg=60, axis_bin=57).fits.any()
    assert not solve(values, arc_deg=90).fits.any()
    assert not solve(np.random.default_rng(0).permutation(values)).fits.any()
    assert not solve(values[:40], arc_deg=120, axis_bin=55).fits.any()


@pytest.mark.parametrize("arc_deg", [60, 90])
def test_a_short_arc_that_is_given_as_half_of_itself_does_not_fit(arc_deg, random):
    grains = [(1.0, random.uniform(-0.5, 0.5, 2), (0.1, 0.06), turn) for turn in range(8)]
    values = noisy(sinogram(np.arange(60) * arc_deg / 60, BINS, grains))
    assert solve(values, arc_deg).fits.all()
    wrong = solve(values, arc_deg / 2)
    assert not wrong.fits.any() and "another arc" in verdict(wrong.report)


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
    values = noisy(CLEAN)
    values[45:] = 0
    assert distance(solve(values).image, solve(values[:45], 135).image) < 1e-5
    assert not solve(values, lost_views="keep").fits.any()


@pytest.mark.parametrize("size", [96, 192])
def test_the_last_fit_lets_no_noise_in(size, monkeypatch):
    values = noisy(CLEAN, 0.1)
    # A noise estimate that is a little too low puts the model's image just beyond the bound.
    monkeypatch.setattr("drip_odl.scans.cleaning.white_noise", lambda _: np.full(6, 0.092))
    result = solve(values, size=size)
    assert result.fits.all() and error(result) < 0.12


def test_blurred_noise_stays_out_of_the_image(random):
    noise = ndimage.gaussian_filter1d(random.normal(0, 0.06, CLEAN.shape), 1.0)
    result = solve(CLEAN + noise)
    assert result.fits.all() and error(result) < 0.08


def test_the_bound_is_kept_where_the_faster_projector_is_off(monkeypatch):
    monkeypatch.setattr(Level, "fast", property(lambda level: wrap(1.02 * level.exact.operator)))
    assert solve(noisy(CLEAN), beam_hardening="off").fits.all()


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
    assert distance(np.diff(ring_offsets(values + offsets)), np.diff(offsets)) < 0.25
    pipe = [(3.0, (0, 0), (0.7, 0.7), 0), (-3.0, (0, 0), (0.67, 0.67), 0)]
    assert abs(ring_offsets(noisy(sinogram(np.arange(180), 256, pipe)))).max() < 0.004
    auto, off = (solve(values + offsets, method="fbp", rings=mode) for mode in ("auto", "off"))
    assert error(auto) < 0.85 * error(off)
    wide = 0.1 * (abs(np.arange(256) - 130) < 4)
    assert strong_stripes(values + wide)[:, 127:134].mean() == pytest.approx(0.1, abs=0.03)
    assert distance(CLEAN - strong_stripes(noisy(CLEAN)), CLEAN) < 0.03


def test_layers_around_the_axis_are_not_rings():
    layers = [((-1) ** i, (0, 0), (r, r), 0) for i, r in enumerate(np.arange(0.85, 0, -0.08))]
    values = noisy(sinogram(HALF_TURN, BINS, layers, shift=3.25), 0.001)
    assert abs(ring_offsets(values)).max() < 0.002


def test_a_smooth_round_object_is_not_hardened():
    axis = (np.arange(80) - 39.5) / 40
    blob = np.exp(-8 * (axis**2 + axis[:, None] ** 2))
    result = solve(wrap(limited_angle(80, 40, 90, bins=80))(blob).numpy(), 90)
    assert distance(result.image[0], 40 * blob) < 0.12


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


@pytest.mark.parametrize(("arc_deg", "shift"), [(180, 3), (360, 30)])
def test_an_object_wider_than_the_detector(arc_deg, shift):
    values = noisy(sinogram(np.arange(120) * arc_deg / 120, BINS, shift=shift, zoom=1.8))
    result = solve(values, arc_deg)
    assert result.report["corrections"]["axis"]["bin"] == pytest.approx(47.5 + shift, abs=0.5)
    middle = (slice(16, -16),) * 2
    assert distance(result.image[0][middle], picture(BINS, zoom=1.8)[middle]) < 0.1
    assert result.fits.all()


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


@pytest.fixture
def stack():
    zooms = np.linspace(0.6, 1, 7)
    np.save("stack.npy", noisy(np.stack([sinogram(HALF_TURN[::3], 32, zoom=z) for z in zooms], 1)))
    return ["reconstruct", "stack.npy", "--arc-deg", "180", "--bin-size", "0.0625"]


def test_the_command_writes_an_image_a_report_and_a_figure(stack, capsys, tmp_path):
    main([*stack, "--out", "new/$x$.tif", "--slices", "2::4"])
    assert "The image fits" in capsys.readouterr().out
    images, report = tifffile.imread("new/$x$.tif"), Path("new/$x$.json").read_text()
    assert images.dtype == np.float32 and distance(images[1], picture(32)) < 0.12
    assert [row["slice"] for row in json.loads(report)["slices"]] == [2, 6]
    assert str(tmp_path) not in report and Image.open("new/$x$.png").width > 1000
    assert len(list(Path("new").iterdir())) == 3
    assert "--overwrite" in failure(*stack, "--out", "new/$x$.npy")
    assert "part of the scan" in failure(*stack, "--out", "stack.npy", "--overwrite")
    assert "slices 0 to 6" in failure(*stack, "--out", "x.npy", "--slices", "7")
    assert ".tif or .npy" in failure(*stack, "--out", "x.png")
    main([*stack, "--out", "one.npy", "--slices", "6", "--axis-bin", "19"])
    assert "does NOT fit" in capsys.readouterr().out and np.load("one.npy").shape == (32, 32)


def test_an_interruption_keeps_the_finished_slices(stack, monkeypatch):
    monkeypatch.setattr("drip_odl.tomography.stack.samples_per_pass", lambda pixels, device: 2)
    main([*stack, "--out", "whole.npy"])
    write = volume_file.write_slices

    def interrupted(path, first, images):
        if first == 4:
            raise KeyboardInterrupt
        write(path, first, images)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(volume_file, "write_slices", interrupted)
        main([*stack, "--out", "x.npy"])
    assert distance(np.load("x.partial.npy")[:4], np.load("whole.npy")[:4]) < 1e-5
    assert "--resume" in failure(*stack, "--out", "x.npy")
    assert "other options" in failure(*stack, "--out", "x.npy", "--resume", "--size", "20")
    main([*stack, "--out", "x.npy", "--resume"])
    assert distance(np.load("x.npy"), np.load("whole.npy")) < 1e-5
    assert not list(Path().glob("*partial*"))


def test_fine_tuning_for_a_scan(stack, monkeypatch):
    monkeypatch.setattr("drip_odl.tomography.lookalike._IMAGE_SHARE", 0.002)
    main(["train", "--like", *stack[1:], "--epochs", "1", "--out", "mine"])
    trained = load("mine").trained
    assert trained["geometry"]["like"]["views"] == 20 and trained["init"] == "ct"
    assert trained["drafts"]
    assert [entry["step"] for entry in trained["validations"]] == [0, 1, 2, 3]
    main([*stack, "--model", "mine", "--out", "x.npy", "--slices", "6"])
    assert distance(np.load("x.npy"), picture(32)) < 0.12
    assert "--like" in failure("train", "--counts")


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_is_small_and_is_what_its_preset_trains(name):
    folder, model = Path(presets.__file__).parents[1] / "shipped", load(name)
    assert (folder / f"{name}.safetensors").stat().st_size <= 5e6
    assert f"--preset {name}" in (folder / f"{name}.md").read_text()
    preset = presets.PRESETS[name]
    assert model.trained["geometry"]["grid"] == preset.grid
    assert model.trained.get("drafts", False) == ("drafts" in preset.conditions)
    assert json.loads(json.dumps(preset.settings)).items() <= model.settings.items()


def test_the_ct_presets_finer_grids_measure_the_same_object():
    for scanner in [each for each in presets.PRESETS["ct"].scanners() if each.fine][::3]:
        truth, data = scanner.scan(torch.tensor(picture(scanner.side)).float()[None, None])
        assert 5e-4 < distance(data, scanner.A(truth)) < 0.02


def test_a_short_arc_leaves_a_discs_axis_where_its_file_puts_it(real_data):
    path = real_data / "htc2022" / "htc2022_tc_full.mat"
    result = reconstruct_scan(path, "htc2022", size=96, keep_arc_deg=30, keep_from_deg=200)
    assert result.report["corrections"]["axis"]["source"] == "the file" and result.fits.all()


def test_the_tooth(real_data):
    result = reconstruct_scan(real_data / "tooth.h5", size=160, slices=0)
    assert result.fits.all()
    assert result.report["corrections"]["axis"]["bin"] == pytest.approx(295.7, abs=0.5)


def test_fbp_on_large_pixels_is_the_mean_of_small_ones():
    fine = solve(CLEAN, method="fbp").image
    coarse = solve(CLEAN, method="fbp", size=BINS // 3).image
    assert distance(coarse, torch.nn.functional.avg_pool2d(fine, 3)) < 0.01
