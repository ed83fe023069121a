"""A training step, against the same step with CG unrolled through a peer's projector."""

from collections.abc import Iterator
from functools import partial
from unittest import mock

import torch
from drip_odl.operators import limited_angle
from torch import Tensor

from benchmarks.peers import Case, Normal, conjugate_gradients, odl_normal, peers, steps_needed
from benchmarks.timing import Row, best_seconds, speed_up, timed
from drip_odl import LinearMap, wrap
from drip_odl.fitting.data_fit import fit
from drip_odl.images.dataset import load_images
from drip_odl.models.catalogue import MODELS
from drip_odl.training.examples import OneOperator
from drip_odl.training.loop import Trainer
from drip_odl.training.recipe import Recipe

_REPEATS = 2
_STAGES = 5  # steps timed, spread evenly over a training run


def _unrolled_fit(
    normal: Normal, A: LinearMap, data: Tensor, prior: Tensor, alpha: Tensor, *_: object
) -> Tensor:
    """A peer's CG, stopped the moment that it is accurate enough."""
    gradient = A.T(data - A(prior))
    with torch.no_grad():
        b, centre, weight = data.double(), prior.double(), alpha.double()
        steps = steps_needed(A, A.T(b - A(centre)), weight, centre, fit(A, b, centre, weight))
    return prior + conjugate_gradients(normal, gradient, alpha, lambda k, _: k >= steps)[0]


def _mean_step_seconds(trainer: Trainer) -> float:
    """Each stage starts from the same weights and draws, on both sides."""
    tensors, history = trainer.state()
    tensors = {name: value.clone() for name, value in tensors.items()}
    total = 0.0
    for stage in range(_STAGES):
        spent = {"steps": history["steps"] + stage, "seconds": 60 * (stage + 0.5) / _STAGES}
        trainer.restore(tensors, history | spent)
        total += timed(trainer.step)[0]
    trainer.restore(tensors, history)
    return total / _STAGES


def rows(device: str, all_peers: bool) -> Iterator[Row]:
    A, images = wrap(limited_angle()), load_images(None, (96, 96))
    for name, batch in (("guided", 4), ("guided", 16), ("hyper-resnet", 4), ("la-net", 4)):
        recipe = Recipe(minutes=1, batch_size=batch)
        trainer = Trainer(MODELS[name](colours=1), OneOperator(A, images), recipe, device)
        for _ in range(30):
            trainer.step()
        ours = min(_mean_step_seconds(trainer) for _ in range(_REPEATS))
        others = {"ODL": odl_normal(A.operator)}
        if all_peers:
            others = peers(Case("parallel", 96, 18, batch), A, device)
        probe = images.train[:batch].to(device)
        fastest = min(others, key=lambda peer: best_seconds(partial(others[peer], probe)))
        for peer in dict.fromkeys(["ODL", fastest]):
            with mock.patch("drip_odl.models.problem.fit", partial(_unrolled_fit, others[peer])):
                theirs = _mean_step_seconds(trainer)
            what = f"Training step, {name}, 96², batch {batch}, {peer}"
            yield speed_up(what, ours, theirs, 20 if peer == "ODL" else 2)
