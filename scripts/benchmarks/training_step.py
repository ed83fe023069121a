"""A training step, against the same step with CG unrolled through `OperatorModule`."""

import time
from collections.abc import Iterator
from unittest import mock

import torch
from drip_odl.operators import limited_angle
from odl.contrib.torch import OperatorModule
from torch import Tensor

from benchmarks.timing import Row, speed_up
from drip_odl import LinearMap, wrap
from drip_odl.fitting.data_fit import fit
from drip_odl.fitting.per_sample import norms, spread
from drip_odl.images.dataset import load_images
from drip_odl.models.catalogue import MODELS
from drip_odl.training.examples import OneOperator
from drip_odl.training.loop import Trainer
from drip_odl.training.recipe import Recipe

_ACCURACY = 1e-3
_REPEATS = 2
_STAGES = 5  # steps timed, spread evenly over a training run


def _unrolled_fit(A: LinearMap, data: Tensor, prior: Tensor, alpha: Tensor, *_: object) -> Tensor:
    """CG on the normal equations, stopped the moment that it is accurate enough."""
    with torch.no_grad():
        exact = fit(A, data, prior, alpha)
    forward, adjoint = OperatorModule(A.operator), OperatorModule(A.operator.adjoint)
    weight = float(A.operator.range.weighting.const / A.operator.domain.weighting.const)
    image = prior
    direction = residual = adjoint(data - forward(prior)) / weight
    while (norms(image - exact) > _ACCURACY * norms(exact)).any():
        product = adjoint(forward(direction)) / weight + spread(alpha, prior) * direction
        size = norms(residual).square()
        step = spread(size / (direction * product).flatten(1).sum(1), prior)
        image, residual = image + step * direction, residual - step * product
        direction = residual + spread(norms(residual).square() / size, prior) * direction
    return image


def _mean_step_seconds(trainer: Trainer) -> float:
    """Each stage starts from the same weights and draws, on both sides."""
    tensors, history = trainer.state()
    tensors = {name: value.clone() for name, value in tensors.items()}
    total = 0.0
    for stage in range(_STAGES):
        spent = {"steps": history["steps"] + stage, "seconds": 60 * (stage + 0.5) / _STAGES}
        trainer.restore(tensors, history | spent)
        began = time.perf_counter()
        trainer.step()
        total += time.perf_counter() - began
    trainer.restore(tensors, history)
    return total / _STAGES


def rows() -> Iterator[Row]:
    A, images = wrap(limited_angle()), load_images(None, (96, 96))
    cases = [
        ("guided", 4),
        ("hyper-resnet", 4),
        ("la-net", 4),
        ("guided", 16),
        ("hyper-resnet", 16),
    ]
    for name, batch in cases:
        trainer = Trainer(
            MODELS[name](colours=1), OneOperator(A, images), Recipe(minutes=1, batch_size=batch)
        )
        for _ in range(50):
            trainer.step()
        ours = min(_mean_step_seconds(trainer) for _ in range(_REPEATS))
        with mock.patch("drip_odl.models.problem.fit", _unrolled_fit):
            theirs = min(_mean_step_seconds(trainer) for _ in range(_REPEATS))
        yield speed_up(f"Training step, {name}, 96², batch {batch}", ours, theirs, 20)
