"""What the docs claim of a trained guided model, checked on real CT."""

import math
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import torch
from drip_odl.operators import blur, fan_beam, limited_angle
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import Row, data_folder
from drip_odl import InputError, LinearMap, estimate_noise, load, wrap
from drip_odl.fitting.per_sample import norms
from drip_odl.images.dataset import ImageSets, evenly_spaced, load_images
from drip_odl.images.metrics import psnr, relative_error
from drip_odl.images.simulate import log_uniform, measure
from drip_odl.models.base import Model
from drip_odl.reports.baselines import TV, tuned_baselines

_LEVELS = (0.01, 0.05, 0.1)
_INSERT_RADIUS, _INSERT_CONTRAST = 3, 0.25


def rows(paths: tuple[Path, ...]) -> Iterator[Row]:
    if not paths:
        raise InputError("The claims need --model.")
    torch.manual_seed(0)
    folder, model = data_folder(), load(paths[0])
    ct = load_images(folder / "ct_slices.npz", (96, 96))
    halves = load_images(folder / "chest_slices.npz", (96, 96), training=False)
    chest = torch.cat([halves.val, halves.test])
    A = wrap(limited_angle())
    others = {
        "20 views over 90°": wrap(limited_angle(96, 20, 90)),
        "60 views": wrap(limited_angle(96, 60)),
        "fan beam": wrap(fan_beam()),
        "blur": wrap(blur()),
    }
    for name, operator in {"18 views": A, **others}.items():
        yield from _fit_and_noise(name, model, operator, chest)
    test = evenly_spaced(ct.test, 48)
    yield from _iterations_and_units(model, A, test)
    for level in _LEVELS[:2]:
        yield from _inserts(model, A, ct, level)
    for level in _LEVELS:
        yield _outliers(model, A, evenly_spaced(ct.test, 16), level)
    yield _potentials("as trained", model, A, test)
    yield _potentials("chest", model, A, chest)
    for name, operator in others.items():
        yield _potentials(name, model, operator, evenly_spaced(ct.test, 16))


def _fit_and_noise(name: str, model: Model, A: LinearMap, images: Tensor) -> Iterator[Row]:
    data, sigma = measure(A, images, log_uniform(0.003, 0.2, len(images)))
    residual = norms(A(model.reconstruct(A, data, sigma).image) - data)
    worst = float((residual / (sigma * math.sqrt(A.range_size))).max())
    yield Row(f"Residual over noise, chest, {name}", f"at most {worst:.3f}", "1.05", worst <= 1.05)
    error = (estimate_noise(A, data) / sigma - 1).abs()
    found = f"off by {error.mean():.1%}, at most {error.max():.1%}"
    yield Row(f"Noise estimate, chest, {name}", found, "10%", bool(error.max() <= 0.1))


def _iterations_and_units(model: Model, A: LinearMap, images: Tensor) -> Iterator[Row]:
    for level in _LEVELS:
        data = measure(A, images, level)[0]
        usual, longer = (model.reconstruct(A, data, iterations=n).image for n in (None, 100))
        loss = float((psnr(usual, images) - psnr(longer, images)).mean())
        yield Row(f"100 iterations, {level:.0%} noise", f"{-loss:+.3f} dB", "-0.1 dB", loss <= 0.1)
    for factor in (1e3, 1e-3):
        scaled = model.reconstruct(A, factor * data).image / factor
        gap = float(relative_error(scaled, usual).max())
        yield Row(f"Data times {factor:g}", f"off by at most {gap:.2%}", "0.5%", gap <= 0.005)


def _inserts(model: Model, A: LinearMap, ct: ImageSets, level: float) -> Iterator[Row]:
    """A disc at the most even spot of soft tissue, with the same noise as without it."""
    images = evenly_spaced(ct.test, 32)
    unevenness = functional.avg_pool2d((images - 0.52).abs(), 15, stride=1, padding=0)
    centres = torch.unravel_index(unevenness.flatten(1).argmin(1), unevenness.shape[-2:])
    row, column = (torch.arange(96) - (centre + 7)[:, None] for centre in centres)
    discs = (row[:, :, None] ** 2 + column[:, None] ** 2 <= _INSERT_RADIUS**2)[:, None].float()
    data, sigma = measure(A, images, level)
    tuned = next(m for m in tuned_baselines(A, evenly_spaced(ct.val, 16), level) if m.name == TV)
    solvers = (lambda b: model.reconstruct(A, b).image, lambda b: tuned.solve(b, sigma).image)
    for name, contrast in (("bright", _INSERT_CONTRAST), ("dark", -_INSERT_CONTRAST)):
        ours, theirs = (
            float(((solve(data + A(contrast * discs)) - solve(data)) * discs).sum() / discs.sum())
            / contrast
            for solve in solvers
        )
        what = f"Contrast kept of a {name} insert, {level:.0%} noise"
        yield Row(what, f"{ours:.0%}", f"TV's {theirs:.0%}", ours >= theirs)


def _outliers(model: Model, A: LinearMap, images: Tensor, level: float) -> Row:
    """2% of the rays are replaced by values from zero to twice the largest."""
    clean = measure(A, images, level)[0]
    wrong = 2 * torch.rand_like(clean) * clean.amax(dim=(1, 2, 3), keepdim=True)
    data = wrong.where(torch.rand_like(clean) < 0.02, clean)
    best, plain, robust = (
        float(psnr(model.reconstruct(A, b, huber=huber).image, images).mean())
        for b, huber in ((clean, None), (data, None), (data, 2))
    )
    found = f"{robust - best:+.2f} dB; without Huber {plain - best:+.1f}"
    return Row(f"2% outliers, {level:.0%} noise", found, "-1 dB", robust >= best - 1)


def _potentials(name: str, model: Model, A: LinearMap, images: Tensor) -> Row:
    data, sigma = measure(A, images, log_uniform(0.01, 0.1, len(images)))
    on = model.reconstruct(A, data, sigma).image
    with mock.patch.object(model, "path", lambda action, *_: action.straight_path()):
        off = model.reconstruct(A, data, sigma).image
    gain = float((psnr(on, images) - psnr(off, images)).mean())
    return Row(f"Potentials on against off, {name}", f"{gain:+.2f} dB")
