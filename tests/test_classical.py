import math

import numpy as np
import odl
import pytest
import torch
from drip_odl.operators import blur, fan_beam, limited_angle
from helpers import distance, scan
from odl.applications import tomo
from operator_zoo import grid, masked, parallel

from drip_odl import InputError, fbp, tv, wrap
from drip_odl.reports.baselines import best_value


def bump(space):
    x, y = np.meshgrid(*(np.linspace(-1, 1, n) for n in space.shape), indexing="ij")
    return torch.from_numpy(np.exp(-((x - 0.25) ** 2 + (y + 0.1) ** 2) / 0.03)).float()


def tv_from_odls_own_parts(operator, data, weight):
    gradient = odl.Gradient(operator.domain, pad_mode="order0")
    # ODL's norms carry each space's weight, and the pixels here have area 1.
    fit = odl.functionals.L2NormSquared(operator.range).translated(data)
    penalty = odl.functionals.SeparableSum(
        0.5 / operator.range.weighting.const * fit,
        weight * odl.functionals.GroupL1Norm(gradient.range),
    )
    positive, image = (
        odl.functionals.IndicatorNonnegativity(operator.domain),
        operator.domain.zero(),
    )
    stacked = odl.BroadcastOperator(operator, gradient)
    odl.solvers.pdhg(image, positive, penalty, stacked, 300, tau=0.01, sigma=1.0)
    return image.data


def test_both_tv_solvers_reach_the_minimiser_of_plain_odl():
    operator = limited_angle((14, 12), 5)
    b = scan(wrap(operator))[1] - 1  # so that the bound at zero is reached
    expected = tv_from_odls_own_parts(operator, b[1, 0].numpy(), 0.4)
    assert expected.min() == 0
    for solver in ("pdhg", "admm"):
        assert distance(tv(operator, b, [0.1, 0.4], solver).image[1, 0], expected) < 2e-3


def test_colours_share_their_edges():
    """Along one hue, joint TV is grey TV. TV of each colour by itself is not."""
    A, hue = wrap(limited_angle(14, 5)), torch.tensor([0.2, 0.4, 0.8**0.5])[:, None, None]
    b = scan(A)[1]
    grey, colour = tv(A, b, 0.4), tv(A, hue * b, 0.4)
    assert distance(colour.image, hue * grey.image) < 3e-3
    assert distance(colour.energy, grey.energy) < 1e-3


def test_tv_has_converged_at_its_default_tolerance():
    A = wrap(limited_angle(32, 8, 100))
    _, b, sigma = scan(A)
    assert distance(tv(A, b, 5 * sigma).image, tv(A, b, 5 * sigma, tolerance=1e-5).image) < 5e-3


@pytest.mark.parametrize(
    "build",
    [
        lambda: limited_angle(48, 60),
        lambda: limited_angle((47, 60), 60, 360, pixel_size=0.01, bin_size=0.007),
        lambda: limited_angle(48, np.r_[0:90:1, 90:180:3]),
        lambda: limited_angle(48, np.arange(180, 0, -3)),
        lambda: fan_beam(48, 180),
        lambda: 3 * parallel(grid(shape=(48, 48)), (-1.2, 1.8, 72), (0, np.pi, 60)),
    ],
)
def test_fbp_inverts_a_full_scan(build):
    A = wrap(build())
    image = bump(A.operator.domain)
    assert distance(fbp(A, A(image), "Ram-Lak").image, image) < 0.06


def test_fbp_equals_odl_on_a_half_turn():
    operator = parallel(grid(shape=(32, 32)), (-1.5, 1.5, 48), (0, np.pi, 20))
    b = operator(bump(operator.domain).numpy())
    expected = tomo.fbp_op(operator, filter_type="Hann", frequency_scaling=0.8)(b)
    assert distance(fbp(operator, b, "Hann", 0.8).image, expected.data) < 1e-4


def test_a_wedge_counts_as_zeros():
    full = wrap(limited_angle(32, 36))
    b = full(bump(full.operator.domain))
    zero_filled = torch.cat([b[:18], 0 * b[18:]])
    wedge = fbp(limited_angle(32, 18, 90), b[:18]).image
    assert distance(wedge, fbp(full, zero_filled).image) < 1e-4


def test_tv_honours_a_shifted_detector_in_a_composition():
    space = grid(shape=(24, 24))
    image = bump(space)
    wide = parallel(space, (-2.5, 2.5, 60), (0, np.pi, 20))(image.numpy()).data
    shifted = masked(parallel(space, (-1, 2, 36), (0, np.pi, 20)))
    assert distance(tv(shifted, shifted.vector.data * wide[:, 18:54], 1e-4).image, image) < 0.05


def test_fbp_needs_a_ray_transform():
    with pytest.raises(InputError, match="ray transform"):
        fbp(blur(16), torch.ones(16, 16))


@pytest.mark.parametrize("top", [0.013, 1.0, 70.0])
def test_tuning_finds_the_top(top):
    assert best_value(lambda value: -(math.log(value / top) ** 2), 1.0) == pytest.approx(top)
