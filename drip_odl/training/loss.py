"""The three-term loss of equations (27) to (30), and a term for the earlier rounds."""

from functools import partial

from torch import Tensor

from drip_odl.models.base import Prediction
from drip_odl.models.problem import Problem

_FLOOR = 1e-6  # keeps a trivially easy image from dominating the gradient
_ROUND_WEIGHT = 0.5


def three_term_loss(
    problem: Problem,
    prediction: Prediction,
    truth: Tensor,
    residual_weight: float,
    similarity_weight: float,
) -> Tensor:
    """error + residual_weight · (residual + shooting) + similarity_weight · similarity.

    A is divided by its norm, so the weights hold in any unit. Each sample's sum enters by its log,
    so that low noise counts as much as high.
    """
    mean_square = partial(_mean_square, problem)
    A, error = problem.A, prediction.image - truth
    residual = mean_square(A(problem.images(error)) / A.norm) * A.range_size / A.domain_size
    if prediction.shooting_residual is not None:
        residual = residual + mean_square(prediction.shooting_residual)
    similarity = mean_square(prediction.image - problem.start)
    total = mean_square(error) + residual_weight * residual + similarity_weight * similarity
    return _mean_log(total)


def round_loss(
    problem: Problem, prediction: Prediction, truth: Tensor, progress: float
) -> Tensor | float:
    """A target of their own teaches the early networks sooner. It fades, to leave them free."""
    errors = (_mean_square(problem, image - truth) for image in prediction.earlier)
    return _ROUND_WEIGHT * (1 - progress) * sum(map(_mean_log, errors))


def _mean_square(problem: Problem, values: Tensor) -> Tensor:
    return values.square().reshape(len(problem.data), -1).mean(1)


def _mean_log(errors: Tensor) -> Tensor:
    return (errors + _FLOOR).log().mean()
