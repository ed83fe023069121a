"""What detectors and shutters do to a scan is undone, and what objects do to it is not."""

import numpy as np
import pytest
from ellipses import BODY, noisy, sinogram
from scipy import ndimage

from drip_odl import InputError, read_scan, reconstruct_scan
from drip_odl.scans.cleaning import clean
from drip_odl.scans.noise import white_noise
from drip_odl.scans.options import Corrections

BINS, ANGLES, BEAM, DARK = 96, np.arange(90) * 2.0, 1e5, 100
TRUTH = sinogram(ANGLES, BINS)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frames(random):
    """The projections, and frames of the open and of the shut beam."""
    return [
        random.poisson(BEAM * transmission) + random.normal(DARK, 3, TRUTH.shape)
        for transmission in (np.exp(-TRUTH), np.ones_like(TRUTH), np.zeros_like(TRUTH))
    ]


def cleaned(values, flats=None, darks=None, arc_deg=180, **options):
    np.save("scan.npy", values)
    if flats is not None:
        np.save("flats.npy", flats)
        np.save("darks.npy", darks)
        options |= {"flats": "flats.npy", "darks": "darks.npy"}
    scan = read_scan("scan.npy", arc_deg=arc_deg, **options)
    return scan, clean(scan, scan.sample, Corrections())


@pytest.mark.parametrize("lost", [[0], [40], range(30, 40), range(68, 90), range(0, 90, 4)])
@pytest.mark.parametrize("fault", ["shut", "open", "zero", "NaN"])
def test_lost_views_leave_the_geometry(frames, fault, lost):
    counts, flats, darks = frames
    counts[lost] = {"shut": darks[lost], "open": flats[lost], "zero": 0, "NaN": np.nan}[fault]
    scan, found = cleaned(*frames)
    assert scan.geometry.angles_deg.tolist() == np.delete(ANGLES, lost).tolist()
    assert np.abs(found.values[0] - np.delete(TRUTH, lost, axis=0)).max() < 0.04
    assert f"{len(lost)} of 90 views" in scan.notes[-1]


@pytest.mark.parametrize(("bins", "value"), [(slice(None), 13.8), (slice(60, None), 0)])
def test_a_clipped_or_torn_view_is_left_out(bins, value):
    values = noisy(TRUTH)
    values[30, bins] = value
    assert cleaned(values)[0].geometry.angles_deg.tolist() == np.delete(ANGLES, 30).tolist()


def test_many_lost_views_are_refused_unless_asked_for():
    values = noisy(TRUTH)
    values[30:] = 0
    with pytest.raises(InputError, match=r"60 of 90 views.*\(60° to 178°\).*--lost-views drop"):
        cleaned(values)
    assert cleaned(values, lost_views="drop")[0].geometry.angles_deg[-1] == 58
    with pytest.raises(InputError, match="transposed"):
        cleaned(noisy(sinogram(ANGLES, BINS, zoom=0.6)).T)


@pytest.mark.parametrize("value", [DARK + 1, 20 * BEAM])
def test_zingers_are_filled_in(frames, value):
    frames[0][[0, 30, 31, 60, 89], [50, 2, 40, 95, 44]] = value
    _, found = cleaned(*frames)
    assert found.notes[0]["zingers"] == 5 and np.abs(found.values[0] - TRUTH).max() < 0.05


def test_a_torn_frame_is_filled_from_the_views_beside_it(frames):
    frames[0][30, 60:] = 0
    assert np.abs(cleaned(*frames)[1].values[0] - TRUTH).max() < 0.05


def test_a_gap_between_modules_is_filled_in(frames):
    frames[0][:, 40:44] = frames[1][:, 40:44] = 2**32 - 1
    _, found = cleaned(*frames)
    assert found.notes[0]["stuck_pixels"] == 4 and np.abs(found.values[0] - TRUTH).max() < 0.25


def test_pixels_behind_a_slit_count_as_air(frames):
    counts, flats, darks = frames
    counts[:, :8], flats[:, :8] = darks[:, 8:16], darks[:, 16:24]
    assert np.abs(cleaned(*frames)[1].values[0] - TRUTH).max() < 0.04


def test_air_that_reads_high_is_told_from_a_wide_object():
    assert np.abs(cleaned(noisy(TRUTH) + 1)[1].values[0] - TRUTH).max() < 0.03
    slab = sinogram(ANGLES / 6, BINS, [(4.0, (0, 0), (30, 0.1), 0), BODY[0]])
    assert np.abs(cleaned(noisy(slab), arc_deg=30)[1].values[0] - slab).max() < 0.03


@pytest.mark.parametrize("views", [6, 18, 180])
@pytest.mark.parametrize("source", [None, 3.0])
@pytest.mark.parametrize(
    "parts",
    [
        [(30.0, (0.3, -0.2), (0.01, 0.01), 0)],
        [BODY[0], (-1.0, BODY[0][1], (0.45, 0.01), np.pi / 2)],
        [(1.0, (0.05, 0), (0.8, 0.01), np.pi / 2)],
    ],
    ids=["needle", "crack", "plate"],
)
def test_thin_features_are_not_taken_for_faults(parts, source, views):
    values = noisy(sinogram(np.arange(views) * 180 / views, BINS, parts, source=source))
    scan, found = cleaned(values, layout="views,bins")
    assert not scan.notes and found.notes[0]["zingers"] == 0


def test_the_white_noise_is_not_underestimated(random):
    estimates = [white_noise(TRUTH[::3] + random.normal(0, 0.1, (30, BINS))) for _ in range(30)]
    assert np.sqrt(np.mean(np.square(estimates))) == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize(
    "option",
    [{"lost_views": "Keep"}, {"angle_unit": "rad"}, {"beam_hardening": False}, {"rings": None}],
)
def test_a_mistyped_choice_is_refused(option):
    np.save("scan.npy", TRUTH)
    with pytest.raises(InputError, match=f"{next(iter(option))} must be '"):
        reconstruct_scan("scan.npy", arc_deg=180, **option)


@pytest.mark.parametrize("edge", [0, 2])
def test_counts_behind_slits_need_no_flats(edge, random):
    truth = sinogram(ANGLES, 128, zoom=0.7)
    beam = ((56 + edge / 2 - abs(np.arange(128) - 63.5)) / (edge + 1e-9)).clip(0, 1)
    counts = random.poisson(BEAM * beam * np.exp(-truth)) + random.normal(DARK, 3, truth.shape)
    with pytest.raises(InputError, match="Give --counts"):
        cleaned(counts)
    assert np.abs(cleaned(counts, counts=True)[1].values[0] - truth).max() < 0.04


def test_a_dense_object_at_one_edge_is_no_slit():
    truth = sinogram(2 * ANGLES, 200, [(10.0, (0, 0), (0.25, 0.25), 0)], shift=-98)
    assert (
        np.abs(cleaned(BEAM * np.exp(-truth), arc_deg=360, counts=True)[1].values[0] - truth).max()
        < 0.05
    )


@pytest.mark.parametrize("inner", [0, 0.4, 0.7, 0.78])
def test_a_centred_pipe_is_taken_for_neither_slits_nor_rings(inner):
    pipe = [(1e4, (0, 0), (0.8, 0.8), 0), (-1e4, (0, 0), (inner + 1e-3,) * 2, 0)]
    values = sinogram(ANGLES, 400, pipe)
    assert np.abs(cleaned(values)[1].values[0] - values).max() < 0.01 * values.max()


def test_a_thin_rod_with_a_dense_rim_is_no_slit():
    values = 1e5 * np.tanh(3 * sinogram(ANGLES, 256, [(1.0, (0, 0), (0.27, 0.27), 0)]))
    assert np.abs(cleaned(values)[1].values[0] - values).max() < 0.01 * values.max()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_signed_integers_may_start_at_their_least_value():
    values = (2e4 * noisy(TRUTH, 1e-4) - 32000).astype("int16")
    assert np.abs(cleaned(values)[1].values[0] / 2e4 - TRUTH).max() < 0.03


def test_a_saturated_detector_is_refused_but_a_simulation_is_not(frames):
    counts, flats, darks = frames
    with pytest.raises(InputError, match=r"saturates at 65535.*--counts"):
        cleaned(counts.clip(max=65535), flats.clip(max=65535), darks)
    exact = cleaned(65535 * np.exp(-TRUTH), 0 * flats + 65535, 0 * darks)[1]
    assert np.abs(exact.values[0] - TRUTH).max() < 0.01


def test_the_noise_of_each_ray_follows_from_its_photons(random):
    depth = 4 * TRUTH
    _, found = cleaned(np.log(1e4 / random.poisson(1e4 * np.exp(-depth))))
    (note,), expected = found.notes, np.sqrt(np.exp(depth) / 1e4)
    assert note["noise_growth"] == pytest.approx(0.5, abs=0.05) and note["photon_share"] > 0.6
    assert note["white_noise"] == pytest.approx(np.sqrt(np.mean(expected**2)), rel=0.15)
    assert cleaned(noisy(depth, 0.1))[1].notes[0]["noise_growth"] == 0


@pytest.mark.parametrize("blur", [0.1, 0.6, 1.0])
@pytest.mark.parametrize(("views", "zoom"), [(30, 0.9), (360, 2.0)], ids=["in air", "wide"])
def test_noise_that_the_detector_blurs_is_found(blur, views, zoom, random):
    truth = sinogram(np.arange(views) * 180 / views, BINS, zoom=zoom)
    noise = ndimage.gaussian_filter1d(random.normal(0, 0.03, truth.shape), blur, mode="wrap")
    _, found = cleaned(truth + noise)
    assert found.notes[0]["white_noise"] == pytest.approx(noise.std(), rel=0.15)
    assert found.noise[0] == pytest.approx(0.03, rel=0.25)
