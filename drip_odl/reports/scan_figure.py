"""One reconstructed slice of a scan as a picture."""

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from drip_odl.reports.figure import png


def scan_png(
    title: str,
    images: dict[str, Tensor | None],
    prior_part: Tensor,
    residual_over_sigma: Tensor,
) -> bytes:
    """`images` share the first one's grey scale, and those that are None are left out."""
    shown = {name: image.cpu().numpy() for name, image in images.items() if image is not None}
    white = float(np.quantile(next(iter(shown.values())), 0.999)) or 1.0
    figure = Figure(figsize=(4.2 * len(shown) + 1, 9), layout="constrained")
    upper, lower = figure.subfigures(2, squeeze=False)[:, 0]
    top = upper.subplots(1, len(shown))
    for axes, (name, image) in zip(top, shown.items(), strict=True):
        grey = axes.imshow(image, cmap="gray", vmin=0, vmax=1.1 * abs(white))
        axes.set(xticks=[], yticks=[], title=name)
    upper.colorbar(grey, ax=top, shrink=0.85, pad=0.01, label="Attenuation")
    left, right = lower.subplots(1, 2, width_ratios=(len(shown) - 1, 1))
    errors = left.imshow(
        residual_over_sigma.cpu().numpy(), cmap="RdBu_r", vmin=-3, vmax=3, aspect="auto"
    )
    left.set(title="Residual: the scan less the image's projections", xlabel="Bin", ylabel="View")
    lower.colorbar(errors, ax=left, shrink=0.85, pad=0.01, label="Times the scan's own error")
    limit = abs(white) / 2
    supplied = right.imshow(prior_part.cpu().numpy(), cmap="RdBu_r", vmin=-limit, vmax=limit)
    right.set(xticks=[], yticks=[], title="Prior part")
    lower.colorbar(supplied, ax=right, shrink=0.85, pad=0.02)
    figure.suptitle(title, parse_math=False)
    return png(figure)
