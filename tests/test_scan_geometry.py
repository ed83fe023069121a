"""The axis is found, and a wrong geometry is noticed."""

import numpy as np
import pytest
from ellipses import noisy, picture, sinogram
from helpers import distance
from solving import BINS, CLEAN, calibration, error, solve

from drip_odl import InputError, reconstruct_scan
from drip_odl.cli.scan_verdict import corrections_made, verdict
from drip_odl.scans.air import lacks_air
from drip_odl.scans.axis import Axis, _from_seam, find_axis, find_tilt
from drip_odl.scans.geometry import ScanGeometry, Sinograms
from drip_odl.scans.surroundings import Surroundings
from drip_odl.scans.wide_objects import likely_diameter


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("arc_deg", "source"), [(60, None), (100, 4.0), (360, 3.0)])
def test_the_axis_is_found_on_any_arc(arc_deg, source):
    values = sinogram(np.arange(60) * arc_deg / 60, BINS, shift=-5.4, source=source)
    fan = {"source_distance": source, "detector_distance": 0} if source else {}
    result = solve(noisy(values, 0.002), arc_deg, **fan)
    assert result.report["corrections"]["axis"]["bin"] == pytest.approx(47.5 - 5.4, abs=0.5)
    assert result.fits.all() and error(result) < (0.3 if arc_deg < 180 else 0.05)


def agrees(values, arc_deg, **options):
    found = calibration(values, arc_deg, beam_hardening="off", **options)
    return found["misfit"]["geometry_agrees"]


def test_few_views_still_show_a_drift_of_their_totals(random):
    gains = 1 + 0.02 * random.standard_normal((8, 1))
    values = noisy(sinogram(np.arange(8) * 22.5, BINS, zoom=0.4), 0.001)
    drifting, steady = (calibration(v, beam_hardening="off") for v in (gains * values, values))
    assert drifting["misfit"]["percent"] == pytest.approx(100 * gains.std(), rel=0.5)
    assert steady["misfit"]["percent"] < 0.3


def test_a_wrong_geometry_does_not_fit():
    values = noisy(CLEAN)
    assert not solve(values[:20], arc_deg=60, axis_bin=57, beam_hardening="off").fits.any()
    assert not solve(values, arc_deg=145).fits.any()
    assert agrees(values, 180) and not agrees(values, 360) and not agrees(values, 90)
    assert not agrees(values, 180, axis_bin=53) and not agrees(values[:40], 120, axis_bin=55)
    assert not agrees(np.random.default_rng(0).permutation(values), 180)


@pytest.mark.parametrize("arc_deg", [60, 90])
def test_a_short_arc_that_is_given_as_half_of_itself_does_not_fit(arc_deg, random):
    grains = [(1.0, random.uniform(-0.5, 0.5, 2), (0.1, 0.06), turn) for turn in range(8)]
    values = noisy(sinogram(np.arange(60) * arc_deg / 60, BINS, grains))
    assert agrees(values, arc_deg)
    wrong = solve(values, arc_deg / 2, beam_hardening="off", size=48)
    assert not wrong.fits.any() and "another arc" in verdict(wrong.report)


@pytest.mark.parametrize(("arc_deg", "shift"), [(180, 2), (360, 20)])
def test_an_object_wider_than_the_detector(arc_deg, shift):
    values = noisy(sinogram(np.arange(80) * arc_deg / 80, 64, shift=shift, zoom=1.8))
    result = solve(values, arc_deg)
    assert result.report["corrections"]["axis"]["bin"] == pytest.approx(31.5 + shift, abs=0.5)
    middle = (slice(11, -11),) * 2
    assert distance(result.image[0][middle], picture(64, zoom=1.8)[middle]) < 0.1
    assert result.fits.all()


def test_a_negative_shadow_is_part_of_the_object():
    parts = [(1, (0.1, 0), (0.3, 0.2), 0), (-0.7, (-0.5, 0.4), (0.15, 0.15), 0)]
    values = noisy(sinogram(np.arange(60) * 3.0, 64, parts, shift=3))
    made = calibration(values, beam_hardening="off")
    assert made["misfit"]["geometry_agrees"] and made["axis"]["bin"] == pytest.approx(34.5, abs=0.3)


def test_views_that_are_all_within_a_degree_are_not_merged_into_one():
    angles = np.arange(20) * 0.015
    scan = Sinograms(ScanGeometry(angles, 32, 15.5), noisy(sinogram(angles, 32))[None])
    assert find_axis(scan, wide=False).uncertainty > 1


def rock(width, pores=60):
    places = np.random.default_rng(1).uniform(-0.65 * width, 0.65 * width, (pores, 2))
    return [(1.0, (0.1, 0), (width, width), 0), *((-1.0, p, (0.06, 0.04), p[0]) for p in places)]


def inside_of_a_rock(views, arc_deg, bins, shift, width, sigma):
    angles = np.arange(views) * arc_deg / views
    values = noisy(sinogram(angles, bins, rock(width), shift), sigma)
    return Sinograms(ScanGeometry(angles, bins, (bins - 1) / 2), values[None])


def test_a_far_wider_object_keeps_its_level_and_its_outer_detail_is_not_fitted():
    parts = rock(4, 400)
    values = noisy(sinogram(np.arange(120) * 1.5, 64, parts))
    result = solve(values, line_integrals=True, axis_bin=31.5, misfit_percent=0.5)
    middle = (slice(12, -12),) * 2
    assert distance(result.image[0][middle], picture(64, parts)[middle]) < 0.2
    assert result.fits.all() and "beyond the grid" in corrections_made(result.report)[0]


@pytest.mark.parametrize(("source", "shift"), [(None, 0), (None, 30), (12.0, -7)])
def test_what_lies_beyond_the_grid_is_found_for_each_slice(source, shift):
    angles = np.arange(20) * 18.0
    geometry = ScanGeometry(angles, 96, 47.5 + shift, 2 / 96, source)

    def rods(*radii):
        slices = [sinogram(angles, 96, [(1, (0, 0), (r, r), 0)], shift, source) for r in radii]
        return Sinograms(geometry, np.stack(slices))

    assert likely_diameter(rods(5)) == pytest.approx(10, rel=0.01)
    scan = rods(5, 0.5)
    held, radius = (
        scan.values - Surroundings(geometry, False)(scan.values),
        geometry.enclosing(True) / 2,
    )
    assert distance(held, rods(radius, 0.5).values) < 0.1


def test_the_axis_is_found_inside_an_object_over_half_a_turn():
    axis = find_axis(inside_of_a_rock(60, 180, 96, 7.3, 2, 0.02), wide=True)
    assert abs(axis.bin - 54.8) < 2 * axis.uncertainty < 2


def test_close_views_refine_a_rough_axis():
    axis = _from_seam(inside_of_a_rock(400, 180, 384, 7.3, 3, 0.02), Axis(205.0, 5.0))
    assert abs(axis.bin - 198.8) < 2 * axis.uncertainty < 2


def test_inside_an_object_a_short_arc_does_not_move_the_axis():
    report = solve(inside_of_a_rock(20, 120, 96, 0, 1.3, 0.004).values[0], 120, method="fbp").report
    assert report["corrections"]["axis"]["bin"] == 47.5
    assert "cannot tell" in corrections_made(report)[-1]


def test_a_short_arc_leaves_a_discs_axis_where_its_file_puts_it(real_data):
    path = real_data / "htc2022" / "htc2022_tc_full.mat"
    result = reconstruct_scan(path, "htc2022", size=96, keep_arc_deg=30, keep_from_deg=200)
    assert result.report["corrections"]["axis"]["source"] == "the file" and result.fits.all()


def test_counts_without_flats_or_air_are_refused(random):
    counts = random.poisson(1e5 * np.exp(-inside_of_a_rock(60, 180, 96, 0, 1.3, 0).values[0] / 2))
    with pytest.raises(InputError, match=r"no air.*--flats"):
        solve(counts, counts=True)
    assert not lacks_air(noisy(sinogram(np.arange(60) * 3, BINS, zoom=1.5)), 0.004)


def test_a_tilted_axis_is_followed_through_a_stack():
    zooms, shifts = np.linspace(0.7, 1, 7), 1.3 + 0.5 * np.arange(-3, 4)
    slices = [
        sinogram(np.arange(40) * 4.5, 48, shift=shift, zoom=zoom)
        for shift, zoom in zip(shifts, zooms, strict=True)
    ]
    values, options = noisy(np.stack(slices)), {"layout": "slices,views,bins", "slices": "1:2"}
    result = solve(values, **options)
    axis = result.report["corrections"]["axis"]
    assert axis["bin"] == pytest.approx(23.5 + 1.3, abs=0.1)
    assert np.tan(np.deg2rad(axis["tilt_deg"])) == pytest.approx(0.5, abs=0.02)
    assert result.fits.all() and error(result, zoom=zooms[1]) < 0.05
    given = solve(values, **options, axis_bin=axis["bin"], axis_tilt_deg=axis["tilt_deg"])
    assert distance(given.image, result.image) < 1e-3
    upright = Sinograms(ScanGeometry(np.arange(60) * 3.0, BINS, 47.5), noisy(np.stack([CLEAN] * 5)))
    assert find_tilt(upright, np.arange(5.0), wide=False) == 0
