"""The comparison as a picture."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from torch import Tensor

from drip_odl.images.metrics import psnr
from drip_odl.reports.comparison import Example

_ERROR_RANGE = 0.2  # of white


def comparison_png(example: Example, title: str) -> bytes:
    """Truth over data, each method over its error, and the model's measured over its prior part."""
    columns = len(example.images) + 2
    figure = Figure(figsize=(2.3 * columns + 0.7, 5.3), layout="constrained")
    top, bottom = figure.subplots(2, columns)
    grey = {"cmap": "gray", "vmin": 0, "vmax": example.peak}
    limit = _ERROR_RANGE * example.peak
    signed = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}

    def show(axes: Axes, values: Tensor, label: str, style: dict) -> AxesImage:
        axes.set_title(label, fontsize=10, parse_math=False)
        return draw(axes, values, style)

    grey_scale = show(top[0], example.truth, "Truth", grey)
    if example.data.shape == example.truth.shape and "FBP" not in example.images:
        show(
            bottom[0],
            example.data,
            "Data",
            grey if "Wiener" in example.images else {"cmap": "gray"},
        )
    elif example.data.ndim == 2:
        bottom[0].plot(example.data[0].numpy(), linewidth=0.3)
        bottom[0].set_title("Data", fontsize=10)
    else:
        show(
            bottom[0],
            example.data.flatten(0, -2)[None],
            "Data (sinogram)" if "FBP" in example.images else "Data",
            {"cmap": "gray", "aspect": "auto"},
        )
    bottom[0].set_box_aspect(example.truth.shape[1] / example.truth.shape[2])
    for column, (name, image) in enumerate(example.images.items(), start=1):
        quality = float(psnr(image[None], example.truth[None], example.peak))
        show(top[column], image, f"{name}: {quality:.1f} dB", grey)
        show(bottom[column], image - example.truth, f"Error of {name}", signed)
    show(top[-1], example.measured_part, f"{example.model}: measured part", grey)
    signed_scale = show(bottom[-1], example.prior_part, f"{example.model}: prior part", signed)
    figure.colorbar(grey_scale, ax=top, shrink=0.85, pad=0.01)
    figure.colorbar(signed_scale, ax=bottom, shrink=0.85, pad=0.01)
    figure.suptitle(f"{title}, {example.noise_percent:g}% noise", parse_math=False)
    return png(figure)


def draw(axes: Axes, image: Tensor, style: dict) -> AxesImage:
    """(colours, rows, columns). Only a grey scale with a set white is shown in colour."""
    axes.set(xticks=[], yticks=[])
    if len(image) == 3 and style["cmap"] == "gray" and "vmax" in style:
        pixels = (image.permute(1, 2, 0) / style["vmax"]).nan_to_num().clamp(0, 1)
    else:
        pixels = image.mean(0)
    return axes.imshow(pixels.numpy(), interpolation="nearest", **style)


def png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110)
    return stream.getvalue()
