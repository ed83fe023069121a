"""Plates, holders and posts, which reach far beyond the detector."""

from types import SimpleNamespace

import numpy as np
import pytest
from ellipses import BODY, noisy, picture, sinogram
from helpers import distance
from solving import calibration, solve

from drip_odl import InputError, read_scan
from drip_odl.scans.air import air_level
from drip_odl.scans.geometry import ScanGeometry, Sinograms
from drip_odl.scans.rings import air_stripes
from drip_odl.scans.seam import axis_at_seam, shows_a_full_turn
from drip_odl.scans.surroundings import Surroundings

ANGLES = np.arange(90) * 2.0
POSTS = [(0.4, (2.5, 1.5), (0.4, 0.4), 0), (0.4, (-2.4, -1.7), (0.4, 0.4), 0)]
HOLDER = [(0.15, (1.5, 3.7), (2.8, 1.5), 1.2)]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plate(length, thickness):
    along, across = np.random.default_rng(0).uniform(-0.6, 0.6, (2, 30))
    places = (length * along + 1j * thickness * across) * np.exp(1.9j)
    pores = [(-1.0, (p.real, p.imag), (0.07, 0.04), p.real) for p in places]
    return [(1.0, (0, 0), (length, thickness), 1.9), *pores]


def test_a_plate_is_reconstructed_and_no_layers_are_sought_in_its_moire(monkeypatch):
    monkeypatch.delattr("drip_odl.tomography.methods.missed_texture")
    parts = plate(4, 0.6)
    result = solve(noisy(sinogram(ANGLES, 64, parts, shift=2.4), 0.02), line_integrals=True)
    made, middle = result.report["corrections"], (slice(11, -11),) * 2
    assert made["wide_object"]["surroundings"] and result.fits.all()
    assert distance(result.image[0][middle], picture(64, parts)[middle]) < 0.12
    assert distance(result.fbp[0][middle], picture(64, parts)[middle]) < 0.2


@pytest.mark.parametrize(("factor", "parts"), [(2, plate(4, 0.6)), (1.5, BODY + POSTS)])
def test_surroundings_do_not_excuse_a_wrong_arc(factor, parts):
    made = calibration(noisy(sinogram(factor * ANGLES, 64, parts)), beam_hardening="off")
    assert not made["misfit"]["geometry_agrees"]


def test_views_behind_opaque_posts_are_left_out_but_not_those_through_a_pin(random):
    def kept(parts):
        counts = random.poisson(1e4 * np.exp(-sinogram(ANGLES, 64, BODY + parts)) + 30)
        scan = read_scan(counts, flats=np.full((3, 64), 1e4), arc_deg=180, lost_views="drop")
        return set(scan.geometry.angles_deg)

    shadows = sinogram(ANGLES, 64, posts := [(15.0, *post[1:]) for post in POSTS])
    clear, found = set(ANGLES[~shadows.any(1)]), kept(posts)
    assert found <= clear and len(clear - found) <= 2
    assert len(kept([(60.0, (0.8, 0), (0.06, 0.06), 0)])) == len(ANGLES)


def test_the_grid_around_a_wide_object_must_fit_into_memory(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1e9))
    with pytest.raises(InputError, match=r"1000 pixels per side needs about 1\.6 GB"):
        solve(noisy(sinogram(ANGLES[::5], 32, zoom=1.8)), size=1000)


def test_a_plate_seen_face_on_is_not_air_and_its_pores_are_no_stripes():
    values = sinogram(ANGLES, 96, plate(6, 0.3))
    assert not air_stripes(noisy(values / values.max(), 0.003), 0.003).any()


def test_a_square_lattice_does_not_pass_for_a_full_turn():
    places = 0.4 * (np.indices((9, 9)).reshape(2, -1).T - 4)
    values = sinogram(ANGLES, 64, [(1.0, place, (0.08, 0.08), 0) for place in places])
    assert not shows_a_full_turn(Sinograms(ScanGeometry(ANGLES, 64, 31.5), noisy(values)[None]))


@pytest.mark.parametrize(("source", "arc_deg"), [(None, 180), (9.0, 360)])
def test_each_slices_surroundings_are_found(source, arc_deg):
    angles = ANGLES * arc_deg / 180
    far = np.stack([sinogram(angles, 64, parts, 3, source) for parts in (POSTS, HOLDER)])
    surroundings = Surroundings(ScanGeometry(angles, 64, 34.5, 2 / 64, source), detailed=True)
    found = surroundings(np.r_[far + sinogram(angles, 64, BODY, 3, source), 0 * far[:1]])
    assert max(distance(*pair) for pair in zip(found[:2], far, strict=True)) < 0.15
    assert not found[2].any()


def test_what_shades_an_edge_is_not_taken_for_a_drifting_beam():
    for parts in (BODY + HOLDER, plate(4, 0.6)):
        values = sinogram(ANGLES, 128, parts)
        assert abs(air_level(noisy(values / values.max(), 0.03), 0.03)).max() < 0.03
    drift = np.linspace(0, 0.3, len(ANGLES))[:, None]
    for values in (sinogram(ANGLES, 128), np.zeros((len(ANGLES), 128))):
        assert abs(air_level(noisy(values + drift), 0.004) - drift).max() < 0.01


@pytest.mark.parametrize("shift", [-11.3, 0.6, 7.75])
def test_a_thin_plates_axis_is_found_although_the_beam_drifts(shift):
    angles = np.arange(240) * 0.75
    values = sinogram(angles, 128, plate(6, 0.3), shift) + np.linspace(0, 0.05, 240)[:, None]
    scan = Sinograms(ScanGeometry(angles, 128, 63.5), noisy(values, 0.02)[None])
    position, error = axis_at_seam(scan, 63.5)
    assert abs(position - 63.5 - shift) < 3 * error < 2
