"""The three-term loss of equations (27) to (30)."""

from torch import Tensor

from drip_odl.models.base import Prediction
from drip_odl.models.problem import Problem

_FLOOR = 1e-6  # keeps a trivially easy image from dominating the gradient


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

    def mean_square(values: Tensor) -> Tensor:
        return values.square().reshape(len(problem.data), -1).mean(1)

    A, error = problem.A, prediction.image - truth
    residual = mean_square(A(problem.images(error)) / A.norm) * A.range_size / A.domain_size
    if prediction.shooting_residual is not None:
        residual = residual + mean_square(prediction.shooting_residual)
    similarity = mean_square(prediction.image - problem.start)
    total = mean_square(error) + residual_weight * residual + similarity_weight * similarity
    return (total + _FLOOR).log().mean()
