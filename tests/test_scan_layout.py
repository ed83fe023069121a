"""A stack's axes are found in any order, or asked for."""

import itertools

import numpy as np
import pytest
import tifffile
from ellipses import noisy, sinogram
from reading import ANGLES, TRUTH, assert_read

from drip_odl import InputError, read_scan


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
@pytest.mark.parametrize("truth", [TRUTH, TRUTH[[3] * 6]], ids=["cone", "rod"])
def test_stacks_of_sinograms_or_projections(order, truth):
    np.save("scan.npy", truth.transpose(order))
    tifffile.imwrite("plain.tif", truth.transpose(order), byteorder=">")
    tifffile.imwrite("packed.tiff", truth.transpose(order), compression="zlib")
    np.savetxt("angles.txt", ANGLES)
    assert_read("scan.npy", truth, arc_deg=180)
    assert_read("plain.tif", truth, arc_deg=180)
    assert_read("packed.tiff", truth, ANGLES, angles="angles.txt")


def rod_with_beads():
    """(views, slices, bins), whose totals hardly differ between views or between slices."""
    places = np.random.default_rng(0).uniform(-0.45, 0.45, (8, 3)) * (1, 1, 2)

    def parts(height):
        radii = np.sqrt((0.04 - (height - places[:, 2]) ** 2).clip(1e-6))
        beads = [(1.0, place[:2], (r, r), 0) for place, r in zip(places, radii, strict=True)]
        return [(1.0, (0, 0), (0.75, 0.75), 0), *beads]

    return np.stack([sinogram(ANGLES, 32, parts(z)) for z in np.linspace(-1, 1, 32)], 1)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_stacks_axes_may_be_in_any_order(order):
    truth = rod_with_beads()
    np.save("scan.npy", truth.transpose(order))
    scan = assert_read("scan.npy", truth.transpose(1, 0, 2), ANGLES, arc_deg=180)
    assert bool(scan.notes) == (order != (0, 1, 2))


@pytest.mark.parametrize("frames", [(), (3,)])
def test_flats_turn_with_the_projections(frames):
    truth, flat = rod_with_beads(), np.random.default_rng(0).uniform(5e3, 1e4, (32, 32))
    np.save("scan.npy", (flat * np.exp(-truth)).transpose(0, 2, 1))
    np.save("flat.npy", np.broadcast_to(flat.T, (*frames, 32, 32)))
    for layout in ("views,bins,slices", None):
        options = {"arc_deg": 180, "flats": "flat.npy", "layout": layout}
        assert_read("scan.npy", truth.transpose(1, 0, 2), ANGLES, **options)


def test_a_transposed_stack_that_hardly_changes_is_refused():
    cone = [sinogram(ANGLES, 64, [(1.0, (0.02, 0), (r, r), 0)]) for r in np.linspace(0.8, 0.2, 24)]
    np.save("scan.npy", noisy(np.stack(cone, 2), 0.02))
    np.save("angles.npy", ANGLES)
    with pytest.raises(InputError, match="If so, give --layout views,bins,slices;"):
        read_scan("scan.npy", angles="angles.npy")


def test_a_slab_is_not_taken_for_sinograms():
    tilt = np.deg2rad(np.linspace(-60, 60, len(ANGLES)))
    np.save("scan.npy", 0.2 * rod_with_beads() + 1 / np.cos(tilt)[:, None, None])
    with pytest.raises(InputError, match="--layout views,slices,bins"):
        read_scan("scan.npy", arc_deg=126)
