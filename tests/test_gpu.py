"""CUDA tensors against the CPU's results. Without a GPU, all of it is skipped."""

import json

import astra
import numpy as np
import odl
import pytest
import torch
from drip_odl.operators import blur, cone_beam, fan_beam, limited_angle
from ellipses import noisy, picture, sinogram
from helpers import arbitrary_model, distance, scan
from operator_zoo import ZOO

from drip_odl import (
    InputError,
    LinearMap,
    estimate_noise,
    fbp,
    fit_data,
    load,
    reconstruct_scan,
    sparse,
    tv,
    wrap,
)
from drip_odl.images.dataset import ImageSets
from drip_odl.images.phantoms import phantoms
from drip_odl.linear import rays
from drip_odl.linear.cuda_rays import cuda_product
from drip_odl.models.catalogue import MODELS
from drip_odl.sparse.signals import gaussian_dictionary, sparse_signals
from drip_odl.training.examples import OneOperator
from drip_odl.training.loop import Trainer
from drip_odl.training.recipe import Recipe

pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and astra.use_cuda()), reason="needs a GPU"
)
OPERATORS = {
    "few rays": lambda: limited_angle(32, 12),
    "many rays": lambda: fan_beam(64, 90),
    "blur": lambda: blur(32),
    "slices": lambda: odl.DiagonalOperator(limited_angle(32, 12), 2),
}


@pytest.fixture
def astra_on_the_cpu():
    """Not here."""


def gap(solve, b):
    """Between the images from the same data on either device."""
    found = solve(b.cuda()).image
    assert found.is_cuda
    return distance(found.cpu(), solve(b).image)


def measured(A, level=0.05):
    truth = phantoms(2 * A.domain_size // np.prod(A.domain_shape[-2:]), A.domain_shape[-2:], 0)
    clean = A(truth.reshape(2, 1, *A.domain_shape))
    return clean + level * clean.square().mean().sqrt() * torch.randn_like(clean)


@pytest.mark.parametrize("name", ZOO)
def test_any_operator_gives_the_cpus_fit_and_gradient(name):
    A = wrap(ZOO[name]())
    b = torch.randn(2, 1, *A.range_shape, requires_grad=True)
    images = [fit_data(A, b.to(device)).image for device in ("cuda", "cpu")]
    assert distance(images[0].cpu(), images[1]) < 1e-3
    assert distance(*(torch.autograd.grad(x.square().sum(), b)[0] for x in images)) < 2e-3


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(
    "variant", [{"weights": 2.0}, {"huber": 0.1}, {"distance": "l1"}, {"max_residual": 9.0}]
)
def test_the_variants_of_the_fit(name, variant):
    A = wrap(OPERATORS[name]())
    b = measured(A)
    b = 100 * b / b[0].norm()
    assert gap(lambda b: fit_data(A, b, alpha=A.gain**2 / 10, **variant), b) < 5e-3


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("model", MODELS)
def test_every_model_gives_the_cpus_image(name, model):
    A, model = wrap(OPERATORS[name]()), arbitrary_model(model)
    assert gap(lambda b: model.reconstruct(A, b), measured(A)) < 2e-3


@pytest.mark.parametrize("variant", [{"huber": 2.0}, {"distance": "l1"}, {"mask": torch.ones(1)}])
def test_the_variants_of_a_reconstruction(variant):
    A, model = wrap(limited_angle(48, 20)), load("ct")
    assert gap(lambda b: model.reconstruct(A, b, **variant), measured(A)) < 5e-3


def test_bfloat16_loses_nothing_visible(monkeypatch):
    A, model = wrap(limited_angle()), load("ct")
    truth, b, sigma = scan(A, 8)
    expected = distance(model.reconstruct(A, b, sigma).image, truth)
    monkeypatch.undo()
    result = model.reconstruct(A, b.cuda(), sigma)
    assert result.fits.all() and distance(result.image.cpu(), truth) < 1.01 * expected


@pytest.mark.parametrize("name", ["guided", "la-net"])
def test_the_energy_falls_as_far_as_on_the_cpu(name):
    A, model = wrap(limited_angle(32, 12)), arbitrary_model(name)
    _, b, sigma = scan(A)
    found, expected = (
        model.reconstruct(A, data, sigma, 100, alpha=3.0).energy for data in (b.cuda(), b)
    )
    assert distance(found.cpu(), expected) < 1e-4


@pytest.mark.parametrize("name", OPERATORS)
def test_the_noise_estimate_and_tv(name):
    A = wrap(OPERATORS[name]())
    b = measured(A)
    assert distance(estimate_noise(A, b.cuda()).cpu(), estimate_noise(A, b)) < 1e-2
    assert gap(lambda b: tv(A, b, 0.1 * A.gain**2), b) < 5e-3


def test_fbp():
    A = wrap(fan_beam(64, 90))
    assert gap(lambda b: fbp(A, b), measured(A)) < 1e-4


@pytest.mark.parametrize(
    ("solver", "setting"),
    [("fista", 0.01), ("iht", 3), ("projected_gradient", 2.0), ("focuss", 0.01), ("sbl", 0.01)],
)
def test_the_sparse_solvers(solver, setting):
    A = wrap(odl.MatrixOperator(gaussian_dictionary(30, 60).numpy()))
    b = A(sparse_signals(torch.full((4,), 3), 60, torch.Generator().manual_seed(1)))
    assert gap(lambda b: getattr(sparse, solver)(A, b, setting), b) < 5e-3


@pytest.mark.parametrize("build", [limited_angle, fan_beam])
def test_astras_cuda_projector_is_near_the_cpus(build):
    ray = build((48, 64), 20, pixel_size=0.5, axis_bin=38.0)
    A, gpu = wrap(ray), LinearMap(ray, cuda_product(ray), "astra")
    assert ray.impl == "astra_cuda"
    truth, b, sigma = scan(A, 3)
    assert distance(gpu(truth.cuda()).cpu(), A(truth)) < 0.02
    assert distance(gpu.T(b.cuda()).cpu(), A.T(b)) < 0.06
    assert distance(ray(truth[0, 0].numpy()).data, A(truth)[0, 0]) < 0.02, "ODL's own call broke"
    result = load("ct").reconstruct(gpu, b.cuda(), sigma)
    assert result.fits.all()
    assert distance(result.image.cpu(), load("ct").reconstruct(A, b, sigma).image) < 0.05


def test_astra_waits_for_a_busy_stream_and_is_waited_for():
    ray = limited_angle(256, 90)
    A, x = LinearMap(ray, cuda_product(ray), "astra"), torch.rand(4, 256, 256, device="cuda")
    expected, late = A.T(A(x)), torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        found = A.T(A(late.copy_(x))).cpu()
    assert distance(found, expected.cpu()) < 1e-6


@pytest.mark.parametrize("build", [limited_angle, fan_beam])
@pytest.mark.parametrize("level", [0.003, 0.05])
def test_the_guarantee_beyond_the_matrix_budget(build, level, monkeypatch):
    expected = wrap(build(192, 120))
    truth, b, sigma = scan(expected, 2, level)
    on_cpu = distance(load("ct").reconstruct(expected, b, sigma).image, truth)
    monkeypatch.setattr(rays, "MATRIX_BUDGET_BYTES", 0)
    result = load("ct").reconstruct(build(192, 120), b.cuda(), sigma)
    assert result.fits.all() and distance(result.image.cpu(), truth) < 1.1 * on_cpu


def test_a_cone_beam():
    ray = cone_beam(32, 24, slices=8)
    A, x = wrap(ray), torch.tensor(picture(32)).float().expand(8, -1, -1).contiguous()
    assert distance(A(x.cuda()).cpu(), ray(x.numpy()).data) < 1e-4
    b = A(x.cuda())
    result = load("ct").reconstruct(A, b + 0.1 * torch.randn_like(b), 0.1)
    assert result.fits.all() and distance(result.image.cpu(), x) < 0.15


@pytest.mark.parametrize("method", ["drip", "tv", "fbp"])
@pytest.mark.parametrize("bins", [64, 256])
def test_a_measured_scan(method, bins, tmp_path):
    np.save(tmp_path / "scan.npy", noisy(sinogram(np.arange(60) * 3, bins)))
    found, expected = (
        reconstruct_scan(tmp_path / "scan.npy", arc_deg=180, method=method, device=device)
        for device in ("cuda", "cpu")
    )
    assert distance(found.image.cpu(), expected.image) < 5e-3
    assert found.fits.tolist() == expected.fits.tolist()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("traced", [False, True], ids=["matrix", "ASTRA"])
def test_a_training_step_has_the_cpus_gradient_and_keeps_images_on_the_gpu(name, traced, tmp_path):
    ray, images = limited_angle(32, 12), phantoms(8, (32, 32), 0)

    def stepped(device, A):
        examples = OneOperator(A, ImageSets(images, images, images, "phantoms"))
        trainer = Trainer(arbitrary_model(name), examples, Recipe(precision="float32"), device)
        trainer.step()
        grads = [p.grad.flatten().cpu() for p in trainer.model.parameters() if p.grad is not None]
        return trainer, torch.cat(grads)

    A = LinearMap(ray, cuda_product(ray), "astra") if traced else wrap(ray)
    (trainer, found), (_, expected) = stepped("cuda", A), stepped("cpu", wrap(ray))
    # Guided's random rounds magnify any change of projector, also to the CPU's Fourier one.
    assert distance(found, expected) < ((0.7 if name == "guided" else 0.3) if traced else 0.01)
    with torch.profiler.profile() as profile:
        trainer.step()
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(event.get("cat") == "kernel" for event in events)
    assert all(event["args"]["bytes"] <= 8 for event in events if "DtoH" in event["name"])


def test_a_measured_cone_beam(tmp_path):
    rod = np.stack([sinogram(np.arange(30) * 12, 64, source=8, shift=2)] * 6, 1)
    np.save(tmp_path / "rod.npy", noisy(rod))
    lengths = {"source_distance": 8, "detector_distance": 0, "bin_size": 1 / 32}
    result = reconstruct_scan(tmp_path / "rod.npy", cone_beam=True, size=32, arc_deg=360, **lengths)
    assert distance(result.image[1].cpu(), picture(32)) < 0.1


def test_tv_on_a_cone_beam():
    A = wrap(cone_beam(32, 24, slices=8))
    x = torch.tensor(picture(32)).float().expand(8, -1, -1).cuda()
    assert distance(tv(A, A(x), 0.01 * A.gain**2).image, x) < 0.15


def test_a_problem_beyond_the_gpus_memory_is_refused_with_its_need():
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GB of GPU memory"):
        load("ct").reconstruct(limited_angle(200_000, 2, bins=8), torch.ones(2, 8).cuda())


def test_fine_layers_are_found_on_a_gpu():
    A, plain = wrap(limited_angle(64, 72)), torch.tensor(picture(64)).float()
    layers = 0.15 * (plain > 0.5) * torch.arange(64 * 64).view(64, 64).mul(1.58).sin()
    b = A(plain + layers) + torch.randn(A.range_shape)
    assert gap(lambda data: load("ct").reconstruct(A, data, 1.0), b) < 0.03
