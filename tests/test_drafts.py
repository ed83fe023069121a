"""A model that starts from its own earlier images."""

import numpy as np
import odl
import pytest
import torch
from drip_odl.operators import blur, fan_beam, limited_angle
from ellipses import picture
from helpers import dense, distance

from drip_odl import InputError, load, wrap
from drip_odl.linear import rays
from drip_odl.models import drafts


@pytest.mark.parametrize(
    ("operator", "is_open"),
    [
        (limited_angle(64, 12), True),
        (limited_angle(64, 60, 150), True),
        (fan_beam(64, 60, 90), True),
        (limited_angle(64, 60), False),
        (fan_beam(64, 60), False),
        (blur(64), False),
    ],
)
def test_which_operators_need_a_draft(operator, is_open):
    assert drafts.leaves_much_open(wrap(operator)) == is_open


@pytest.mark.parametrize(
    "operator", [limited_angle((9, 12), 5), odl.DiagonalOperator(limited_angle(7, 3), 2)]
)
def test_a_halved_map_measures_large_pixels(operator):
    A = wrap(operator)
    x, (rows, columns) = torch.rand(A.halved.domain_shape), A.domain_shape[-2:]
    assert distance(A.halved(x), A(np.kron(x, np.ones((2, 2)))[..., :rows, :columns])) < 1e-6
    assert distance(dense(A.halved.T), dense(A.halved).T) < 1e-9


@pytest.mark.parametrize("build", [limited_angle, fan_beam])
def test_a_large_halved_ray_transform_sees_the_same_object(build, monkeypatch):
    monkeypatch.setattr(rays, "_MANY_ENTRIES", 1)
    A = wrap(3 * build((65, 80), 9, 100, pixel_size=0.3, axis_bin=48.0))

    def blob(rows, columns, pixel):
        down, across = (pixel * (torch.arange(n) + 0.5) for n in (rows, columns))
        return (-((down[:, None] - 25) ** 2 + (across - 50) ** 2) / 150).exp()

    assert A.halved.projector == "fourier"
    assert distance(A.halved(blob(33, 40, 2)), A(blob(65, 80, 1))) < 0.01
    assert distance(A.halved.halved(blob(17, 20, 4)), A(blob(65, 80, 1))) < 0.03


def wedge(size, views):
    A, truth = wrap(limited_angle(size, views, 70)), torch.tensor(picture(size)).float()
    return A, truth, A(truth) + 0.2 * torch.randn(A.range_shape)


@pytest.mark.parametrize(("size", "views"), [(64, 12), (193, 8)], ids=["same grid", "coarser"])
def test_a_draft_fills_in_more_of_a_missing_wedge(size, views):
    model, (A, truth, b) = load("ct"), wedge(size, views)
    drafted = model.reconstruct(A, b, 0.2)
    model.trained["drafts"] = False
    single = model.reconstruct(A, b, 0.2)
    assert drafted.fits.all()
    assert distance(drafted.image, truth) < 0.85 * distance(single.image, truth)


def test_a_drafted_image_keeps_its_alpha_its_units_and_its_energy():
    model, (A, _, b) = load("ct"), wedge(32, 8)
    result = model.reconstruct(A, b, 0.2)
    again = model.reconstruct(A, 1000 * b, 200, alpha=result.alpha)
    assert distance(again.image / 1000, result.image) < 2e-3
    assert distance(model.energy(A, b, result.image, 0.2), result.energy) < 0.01


@pytest.mark.parametrize("operator", [odl.MatrixOperator(np.eye(3, 9)), limited_angle(3, 2, 40)])
def test_what_is_no_image_is_refused_before_any_draft(operator):
    with pytest.raises(InputError, match="at least 8 × 8"):
        load("ct").reconstruct(operator, torch.ones(operator.range.shape), 0.1)


def test_blank_data_has_a_blank_draft():
    A = wrap(limited_angle(192, 2))
    assert not load("ct").reconstruct(A, torch.zeros(A.range_shape)).image.any()
