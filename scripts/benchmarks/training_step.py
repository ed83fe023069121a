"""A training step, against the same step with CG unrolled through a peer's projector."""

import time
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


class _UnrolledFit:
    """A peer's CG, stopped the moment that it is accurate enough.

    The peer's geometry differs a little from ours, so its work is done and differentiated, but our
    image is handed on.
    """

    def __init__(self, normal: Normal) -> None:
        self.normal, self.own_seconds = normal, 0.0  # which the peer is not charged

    def __call__(
        self, A: LinearMap, data: Tensor, prior: Tensor, alpha: Tensor, *_: object
    ) -> Tensor:
        began = time.perf_counter()
        with torch.no_grad():
            b, centre, weight = data.double(), prior.double(), alpha.double()
            exact = fit(A, b, centre, weight)
            steps = steps_needed(A, A.T(b - A(centre)), weight, centre, exact)
        self.own_seconds += time.perf_counter() - began
        gradient = A.T(data - A(prior))
        with torch.autocast(data.device.type, enabled=False):  # as in our fit
            change, _steps = conjugate_gradients(
                self.normal, gradient, alpha, lambda k, _: k >= steps
            )
        theirs = prior + change
        return exact.to(theirs) + (theirs - theirs.detach())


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
            with mock.patch("drip_odl.models.problem.fit", _UnrolledFit(others[peer])) as unrolled:
                theirs = _mean_step_seconds(trainer) - unrolled.own_seconds / _STAGES
            what = f"Training step, {name}, 96², batch {batch}, {peer}"
            yield speed_up(what, ours, theirs, 20 if peer == "ODL" else 2)
