"""A whole reconstruction, against converged TV built from ODL's plain parts."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import odl
import torch
from drip_odl.operators import limited_angle
from torch import Tensor

from benchmarks.timing import Row, best_seconds, speed_up, timed
from drip_odl import LinearMap, load, tv, wrap
from drip_odl.classical.tv import GRADIENT_SCALE, TOLERANCE, minimise
from drip_odl.images.dataset import load_images
from drip_odl.images.metrics import psnr
from drip_odl.images.phantoms import phantoms
from drip_odl.images.simulate import measure
from drip_odl.models.guided import Guided
from drip_odl.reports.baselines import TV, best_value, tuned_baselines
from drip_odl.training.examples import OneOperator
from drip_odl.training.loop import Trainer
from drip_odl.training.recipe import Recipe

_LEVEL = 0.05
_BATCH = 32


def _plain_tv(A: LinearMap, data: Tensor, weight: float) -> Tensor:
    """`drip_odl.tv`'s problem, steps and stopping rule, on `RayTransform` and `Gradient`."""
    space, unit = A.operator.domain, weight / A.norm**2
    unweighted = A.operator.range.astype("float32").tspace_type(A.range_shape, dtype="float32")
    sinograms = odl.DiscretizedSpace(A.operator.range.partition, unweighted)
    ray = type(A.operator)(space, A.operator.geometry, proj_space=sinograms, impl="astra_cpu")
    gradient = odl.Gradient(space, pad_mode="order0")
    scaled = data / (A.norm * unit)
    penalty = odl.functionals.SeparableSum(
        0.5 * odl.functionals.L2NormSquared(sinograms).translated(scaled.numpy()),
        (1 / GRADIENT_SCALE) * odl.functionals.GroupL1Norm(gradient.range),
    )
    stacked = odl.BroadcastOperator((1 / A.norm) * ray, GRADIENT_SCALE * gradient)
    positive = odl.functionals.IndicatorNonnegativity(space)
    size = float(scaled.norm()) / math.sqrt(A.domain_size)
    return unit * minimise(positive, penalty, stacked, size, "pdhg", TOLERANCE, 1)


def rows(paths: Sequence[Path]) -> Iterator[Row]:
    A, images = wrap(limited_angle()), load_images(None, (96, 96), training=not paths)
    models = [load(path) for path in paths]
    if not models:
        trainer = Trainer(Guided(), OneOperator(A, images), Recipe(minutes=0.5))
        list(trainer.run())
        models = [trainer.best_model()]
    tuned = next(m for m in tuned_baselines(A, images.val[:8], _LEVEL) if m.name == TV)
    data, sigma = measure(A, images.test[:_BATCH], _LEVEL, torch.Generator().manual_seed(0))
    weights = tuned.settings["weight_over_sigma"] * sigma

    began = time.perf_counter()
    plain = [_plain_tv(A, b[0], float(weight)) for b, weight in zip(data, weights, strict=True)]
    baseline = (time.perf_counter() - began) / _BATCH
    batched = tv(A, data, weights).image.flatten(1)
    gap = max(float((a - b).norm() / b.norm()) for a, b in zip(plain, batched, strict=True))
    yield Row("Plain TV against drip_odl.tv", f"images differ by {gap:.2%}", "1%", gap < 0.01)

    ours = best_seconds(partial(tv, A, data, weights)) / _BATCH
    yield speed_up(f"drip_odl.tv per image, batch {_BATCH}", ours, baseline, None)
    for model in models:
        ours = best_seconds(partial(model.reconstruct, A, data)) / _BATCH
        yield speed_up(f"{model.name} per image, batch {_BATCH}", ours, baseline, 200)
        ours = best_seconds(partial(model.reconstruct, A, data[:1]))
        yield speed_up(f"{model.name}, one image", ours, baseline, None)


def large_rows() -> Iterator[Row]:
    """One image, with TV's weight tuned on it through the Fourier projector."""
    truth, model, A = phantoms(1, (512, 512), 5), load("ct"), wrap(limited_angle(512, 60))
    data, sigma = measure(A, truth, _LEVEL, torch.Generator().manual_seed(0))
    fast = wrap(A, "fourier")
    weight = best_value(
        lambda w: float(psnr(tv(fast, data, w).image, truth)), 4 * A.gain * float(sigma)
    )
    baseline, plain = timed(partial(_plain_tv, A, data[0, 0], weight))
    yield Row("Plain TV at 512², 60 views", f"{float(psnr(plain.view_as(truth), truth)):.2f} dB")
    for each in (A, fast):
        quality = float(psnr(model.reconstruct(each, data).image, truth))
        ours = best_seconds(partial(model.reconstruct, each, data), repeats=2, warm=True)
        yield speed_up(f"ct at 512², {each.projector}, {quality:.2f} dB", ours, baseline, 30)
