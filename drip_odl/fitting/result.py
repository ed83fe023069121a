"""What every solver returns."""

from dataclasses import dataclass

from torch import Tensor

FIT_MARGIN = 1.05
"""An image fits when its residual is at most this many times the noise, σ√m."""


@dataclass(frozen=True)
class Result:
    """Images, and one value per sample for the rest. What a solver does not have is None."""

    image: Tensor
    """Has the leading axes of the data."""
    residual: Tensor
    """‖A image − b‖, in the units of the data; with weights or Huber's loss, under those."""
    sigma: Tensor | None = None
    """The noise's standard deviation per entry of the data, as given or estimated."""
    alpha: Tensor | None = None
    """The weight of the regularizer."""
    fits: Tensor | None = None
    """Whether residual ≤ 1.05 σ√m, for m measurements, or ≤ `max_residual` if given."""
    energy: Tensor | None = None
    """The value of what the solver minimises."""
    measured_part: Tensor | None = None
    """The part of the image that the data determines at this noise."""
    prior_part: Tensor | None = None
    """The rest of the image, which the model supplied."""
    outliers: Tensor | None = None
    """Under Huber's loss: true for the measurements that were set aside. Shaped like the data."""
