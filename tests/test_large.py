"""Beyond the matrix budget, with an inexact backprojector, and in 3D."""

import numpy as np
import odl
import pytest
import torch
from drip_odl.operators import cone_beam, fan_beam, limited_angle
from ellipses import noisy, picture, sinogram
from helpers import arbitrary_model, dense, dense_fit, distance, failure, scan
from odl.applications import tomo
from torch.nn import functional

from drip_odl import InputError, LinearMap, estimate_noise, fit_data, load, reconstruct_scan, wrap
from drip_odl.linear import rays
from drip_odl.linear.folding import fold
from drip_odl.linear.products import Product, chain, scaling
from drip_odl.linear.ray_geometry import ray_geometry

ALPHA = torch.tensor([0.3, 30.0], dtype=torch.float64)


def exact_fit(A, b):
    rows = b.flatten(1).double()
    return dense_fit(dense(A), rows, rows.new_zeros(len(b), A.domain_size), ALPHA)


@pytest.mark.parametrize("build", [limited_angle, fan_beam])
@pytest.mark.parametrize(("share", "stand_in"), [(0, "fourier"), (0.5, "folded")])
def test_a_fit_without_the_matrix_is_exact(build, share, stand_in, monkeypatch):
    reference = wrap(build(32, 24))
    _, b, sigma = scan(reference)
    needed = 16 * ray_geometry(reference.operator).entries
    monkeypatch.setattr(rays, "MATRIX_BUDGET_BYTES", share * needed)
    monkeypatch.setattr(rays, "_MANY_ENTRIES", 1)
    A = wrap(build(32, 24))
    assert A.traces_rays and A.stand_in.projector == stand_in
    assert distance(fit_data(A, b, alpha=ALPHA).image.flatten(1), exact_fit(reference, b)) < 1e-3
    assert distance(estimate_noise(A, b), sigma) < 0.15


def test_the_fbp_beside_a_large_image_traces_no_rays(monkeypatch):
    values = noisy(sinogram(np.arange(90) * 2, 128))
    options = {"arc_deg": 180, "beam_hardening": "off"}
    expected = reconstruct_scan(values, method="fbp", **options).image
    monkeypatch.setattr(rays, "MATRIX_BUDGET_BYTES", 0)
    monkeypatch.setattr(rays, "_MANY_ENTRIES", 1)
    monkeypatch.setattr("astra.OpTomo.BP", None)
    assert distance(reconstruct_scan(values, **options).fbp, expected) < 0.03


@pytest.mark.parametrize(
    ("operator", "kept"),
    [
        (limited_angle(32, 20), 6),
        (limited_angle(31, 21, pixel_size=0.3), 11),
        (limited_angle(32, 24, 120), 10),
        (limited_angle(32, 40, 360), 6),
        (limited_angle(32, 20, axis_bin=19.3), 6),
        (limited_angle((20, 30), 20), 11),
        (limited_angle(32, 20, 90, bins=47), 11),
        (limited_angle(32, 20, 90, axis_bin=19.3), 11),
        (fan_beam(32, 44, bins=50), 6),
        (fan_beam(32, 40, axis_bin=21.2), 10),
        (limited_angle(32, 20, 179), None),
        (limited_angle(32, 20, 180.01), None),
    ],
)
def test_views_that_mirror_each_other_share_a_matrix(operator, kept):
    folding = fold(ray_geometry(operator))
    assert (folding and len(folding.kept.vectors)) == kept
    A, x = wrap(operator, "folded"), torch.randn(5, *operator.domain.shape)
    b = wrap(operator)(x)
    assert distance(A(x), b) < 1e-4 and distance(A.T(b), wrap(operator).T(b)) < 1e-4
    assert A.has_true_transpose


@pytest.mark.parametrize(("options", "bins"), [({}, 24), ({"axis_bin": 19.3}, 47)])
def test_half_of_a_centred_detector_stands_for_the_other(options, bins):
    assert fold(ray_geometry(limited_angle(32, 20, 90, bins=47, **options))).kept.bins == bins


@pytest.mark.parametrize("error", [0, 0.2], ids=["alike", "unlike"])
def test_a_model_on_the_folded_matrix_fits_the_real_operator(error, monkeypatch):
    model, (_, b, sigma) = arbitrary_model("guided", 0.05), scan(wrap(limited_angle(24, 12)))
    expected = model.reconstruct(limited_angle(24, 12), b, sigma).image
    monkeypatch.setattr(rays, "_MANY_ENTRIES", 1000)
    A = wrap(limited_angle(24, 12))
    A.stand_in._product = chain(scaling(1 + error), A.stand_in._product)
    result = model.reconstruct(A, b, sigma)
    assert result.fits.all() and distance(result.image, expected) < 0.02


def test_the_matrix_is_built_only_once_it_pays(monkeypatch):
    built, build = [], rays.system_matrix
    monkeypatch.setattr(rays, "_MANY_ENTRIES", 5000)
    monkeypatch.setattr(rays, "system_matrix", lambda geometry: built.append(1) or build(geometry))
    A, x = wrap(limited_angle(24, 15)), torch.rand(24, 24)
    first = A.T(A(x))
    assert not built
    assert distance(A.T(A(x.expand(40, -1, -1)))[0], first) < 1e-5 and built == [1]


def test_the_fit_and_the_guarantee_survive_an_inexact_backprojector():
    A = wrap(limited_angle(24, 12))

    def smeared(rows):
        data = rows.unflatten(1, A.range_shape)
        return A.T(data.lerp(functional.avg_pool1d(data, 3, 1, 1), 0.25)).flatten(1)

    inexact = LinearMap(A.operator, Product(A._product.forward, smeared), "astra")
    _, b, sigma = scan(A)
    assert A.has_true_transpose and not inexact.has_true_transpose
    assert distance(fit_data(inexact, b, alpha=ALPHA).image.flatten(1), exact_fit(A, b)) < 0.03
    result = arbitrary_model("guided", 0.05).reconstruct(inexact, b, sigma)
    assert ((A(result.image) - b).flatten(1).norm(dim=1) <= 1.05 * sigma * A.range_size**0.5).all()


def test_a_parallel_beam_volume_in_odls_own_terms():
    space = odl.uniform_discr([-5, -6, 0], [5, 6, 3], (10, 12, 3), dtype="float32")
    angles = odl.nonuniform_partition(np.deg2rad([0, 40, 90]))
    geometry = tomo.Parallel3dAxisGeometry(angles, odl.uniform_partition([-7, 0], [9, 3], (16, 3)))
    A, x = wrap(tomo.RayTransform(space, geometry, impl="astra_cpu")), torch.rand(10, 12, 3)
    assert distance(A(x)[0, 2:12], x.sum(1)) < 1e-5 and distance(A(x)[2, 1:13], x.sum(0)) < 1e-5
    b = A(torch.rand(2, 1, 10, 12, 3))
    assert distance(fit_data(A, b, alpha=ALPHA).image.flatten(1), exact_fit(A, b)) < 1e-3


def test_a_stack_of_slices_shares_one_matrix_and_one_alpha():
    ray = limited_angle(12, 5)
    A, x = wrap(odl.DiagonalOperator(ray, 3)), torch.rand(2, 1, 3, 12, 12)
    assert distance(A(x)[1, 0, 2], ray(x[1, 0, 2].numpy()).data) < 1e-5
    assert distance(fit_data(A, A(x), alpha=ALPHA).image.flatten(1), exact_fit(A, A(x))) < 1e-3


CROSSING = """
import numpy as np
import odl
from drip_odl.operators import limited_angle

ray = limited_angle(32, 20, pixel_size=1 / 16, bins=32)
mixing = np.eye(3) * 0.8 + np.eye(3, k=1) * 0.2
operator = odl.ProductSpaceOperator([[float(w) * ray if w else 0 for w in row] for row in mixing])
"""


def test_rays_that_cross_slices_get_one_fit(tmp_path):
    zooms, mixing = np.linspace(0.6, 1, 3), np.eye(3) * 0.8 + np.eye(3, k=1) * 0.2
    slices = np.stack([sinogram(np.arange(20) * 9, 32, zoom=zoom) for zoom in zooms])
    np.save(tmp_path / "scan.npy", noisy(np.einsum("ij,jvb->vib", mixing, slices)))
    (tmp_path / "mine.py").write_text(CROSSING)
    options = {"operator": tmp_path / "mine.py", "layout": "views,slices,bins"}
    result = reconstruct_scan(tmp_path / "scan.npy", **options)
    assert result.fits.all()
    assert distance(result.image, np.stack([picture(32, zoom=zoom) for zoom in zooms])) < 0.12


def test_the_cone_beams_middle_plane_is_the_fan_beam(monkeypatch):
    monkeypatch.setattr("drip_odl.linear.cuda_rays.astra", type("", (), {"use_cuda": lambda: True}))
    options = {"size": (20, 24), "views": 7, "pixel_size": 0.5, "axis_bin": 11.2}
    cone, fan = cone_beam(**options, slices=9), fan_beam(**options).geometry
    angles, geometry = fan.angles, cone.geometry
    assert cone.domain.shape == (9, 20, 24)
    np.testing.assert_allclose(
        geometry.src_position(angles)[:, 1:], fan.src_position(angles), atol=1e-9
    )
    above = geometry.det_point_position(angles, (3.0, 2.0))
    np.testing.assert_allclose(
        above, np.c_[[2] * 7, fan.det_point_position(angles, 3.0)], atol=1e-9
    )


def test_the_command_line_of_a_cone_beam(tmp_path, monkeypatch):
    """In a rod, each row of a narrow cone sees what the fan does."""
    values = sinogram(np.arange(30) * 12, 64, source=8, shift=2)
    np.save(tmp_path / "scan.npy", noisy(np.stack([values] * 6, 1)))
    options = {"arc_deg": 360, "source_distance": 8, "detector_distance": 0, "bin_size": 1 / 32}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = ["reconstruct", str(tmp_path / "scan.npy"), "--out", str(tmp_path / "x.npy")]
    assert "needs a GPU" in failure(*command, *flags, "--cone-beam")
    monkeypatch.setattr("drip_odl.tomography.reconstruction.require_astra_cuda", print)
    monkeypatch.setattr(
        "drip_odl.tomography.volume.cone_beam",
        lambda *a, slices, detector_rows, **k: odl.DiagonalOperator(fan_beam(*a, **k), slices),
    )
    result = reconstruct_scan(tmp_path / "scan.npy", cone_beam=True, size=32, **options)
    assert result.image.shape == (3, 32, 32) and distance(result.image[1], picture(32)) < 0.1


def test_a_problem_beyond_memory_is_refused_with_its_need():
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GB"):
        load("ct").reconstruct(limited_angle(200_000, 2, bins=8), torch.ones(2, 8))
