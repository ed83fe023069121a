"""Least squares without negative values, where a rough answer will do."""

from collections.abc import Callable

from torch import Tensor


def roughly_nonnegative(step: Callable[[Tensor], Tensor], start: Tensor, count: int) -> Tensor:
    """Projected gradients with momentum. `step` is the gradient over a bound on the curvature."""
    image = ahead = start
    for done in range(1, count):
        image, last = (ahead - step(ahead)).clamp_(min=0), image
        ahead = last.lerp(image, 1 + done / (done + 3))
    return image
