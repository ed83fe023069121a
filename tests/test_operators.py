import numpy as np
import odl
import pytest
import scipy.ndimage
from drip_odl.operators import blur, fan_beam, limited_angle
from helpers import distance

from drip_odl import InputError, wrap


def gaussian(space, centre, width):
    x, y = space.meshgrid
    return np.exp(-((np.hypot(x - centre[0], y - centre[1]) / width) ** 2))


def line_integral(miss, width):
    return np.sqrt(np.pi) * width * np.exp(-((miss / width) ** 2))


@pytest.mark.parametrize("size", [64, 63, (48, 71)])
def test_parallel_beam_gives_the_line_integrals_of_a_gaussian(size):
    operator = limited_angle(size, 12, 150)
    angles, bins = operator.range.meshgrid
    offset = bins - 6 * np.cos(angles) + 9 * np.sin(angles)
    found = wrap(operator)(gaussian(operator.domain, (6, -9), 6))
    assert distance(found, line_integral(offset, 6)) < 0.01


def test_default_views_start_at_zero_and_bins_cover_the_diagonal(random):
    operator = limited_angle(96, 18, 180)
    assert isinstance(operator, odl.Operator)
    assert operator.range.shape == (18, 136)
    assert np.allclose(np.rad2deg(operator.geometry.angles), np.arange(0, 180, 10))
    image = random.random((96, 96), dtype="float32")
    assert distance(wrap(operator)(image)[0, 20:-20], image.sum(axis=1)) < 1e-5


@pytest.mark.parametrize("angles", [[30.0], [90, 10, 50], [0, 20, 20], [-40, 0, 35], [0, 400, 800]])
def test_listed_angles_keep_their_order(angles, random):
    image = random.random((20, 20), dtype="float32")
    each = [limited_angle(20, [angle % 360])(image).data[0] for angle in angles]
    assert distance(wrap(limited_angle(20, angles))(image), np.stack(each)) < 1e-5


def test_fan_beam_gives_the_line_integrals_of_a_gaussian():
    operator = fan_beam(64, 5, source_distance=100, detector_distance=60)
    bins = operator.range.meshgrid[1]
    miss = 100 * np.sin(np.arctan(bins / 160))
    found = wrap(operator)(gaussian(operator.domain, (0, 0), 12))
    assert distance(found, np.tile(line_integral(miss, 12), (5, 1))) < 0.02


@pytest.mark.parametrize("shape", [(3, 3), (4, 4), (2, 5), (1, 6)])
@pytest.mark.parametrize(("edges", "mode"), [("periodic", "wrap"), ("padded", "constant")])
def test_blur_equals_scipy_for_odd_and_even_kernels(shape, edges, mode, random):
    kernel, image = random.random(shape), random.random((15, 18))
    expected = scipy.ndimage.convolve(image, kernel, mode=mode)
    operator = blur((15, 18), kernel=kernel, edges=edges)
    assert distance(wrap(operator)(image), expected) < 1e-12
    assert distance(operator(image.astype("float32")).data, expected) < 1e-6


def test_gaussian_blur_equals_scipy(random):
    image = random.random((16, 16))
    expected = scipy.ndimage.gaussian_filter(image, 2.0, mode="wrap", truncate=8)
    assert distance(wrap(blur(16, 2.0))(image), expected) < 1e-7


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: limited_angle(0), "size"),
        (lambda: limited_angle(16, 0), "views"),
        (lambda: limited_angle(16, 2.5), "views"),
        (lambda: limited_angle(16, []), "angles"),
        (lambda: limited_angle(16, [0, np.nan]), "angles"),
        (lambda: limited_angle(16, 4, 0), "arc_deg"),
        (lambda: fan_beam(16, source_distance=5), "source_distance"),
        (lambda: blur(16, -1), "sigma"),
        (lambda: blur(16, kernel=np.zeros((3, 3))), "not all zero"),
        (lambda: blur(16, kernel=np.ones((17, 3))), "larger than the image"),
        (lambda: blur(16, edges="mirror"), "edges"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
