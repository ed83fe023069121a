"""Figures 2 to 9."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from torch import Tensor

from drip_odl.images.metrics import relative_error
from drip_odl.paper.experiments import (
    ITERATIONS,
    LOW_PERCENT,
    MODEL_NAMES,
    MODES,
    NOISE_PERCENT,
    TRAINING_PERCENT,
    USUAL_PERCENT,
    Measured,
)
from drip_odl.reports.figure import draw

_COLOURS = dict(
    zip(
        MODEL_NAMES, ("#d55e00", "#e69f00", "#cc79a7", "#009e73", "#56b4e9", "#0030a0"), strict=True
    )
)
_GREY = {"cmap": "gray", "vmin": 0, "vmax": 1}
_PICTURED_ITERATIONS = (1, 4, 16, 64)
_SCORES = ("Residual ‖Ax − b‖ / ‖b‖", "Error ‖x − truth‖ / ‖truth‖")
_HIGHEST_SCORE = 10  # a curve that leaves the plot here has diverged


def _figure(width: float, height: float, title: str) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, parse_math=False)
    return figure


def singular_values(spectra: dict[str, Tensor]) -> Figure:
    figure = _figure(9, 3.4, "Singular values")
    for axes, (title, values) in zip(figure.subplots(1, 2), spectra.items(), strict=True):
        above_zero = values[values > 0].numpy()
        axes.semilogy(np.arange(len(above_zero)) + 1, above_zero)
        axes.set(title=title, xlabel="Index")
        axes.grid(alpha=0.3)
    return figure


def examples(found: Measured, title: str) -> Figure:
    truth, data = found["examples/truth"], found["examples/data"]
    figure = _figure(12, 1.65 * len(truth) + 0.5, f"{title}, {USUAL_PERCENT:g}% noise")
    for row, panels in enumerate(figure.subplots(len(truth), 2 + len(MODEL_NAMES))):
        draw(panels[0], truth[row], _GREY)
        draw(
            panels[1],
            data[row],
            _GREY if data.shape == truth.shape else {"cmap": "gray", "aspect": "auto"},
        )
        panels[1].set_box_aspect(1)
        for axes, name in zip(panels[2:], MODEL_NAMES, strict=True):
            _draw_with_error(axes, found[f"examples/{name}"][row], truth[row])
        for axes, name in zip(panels, ("Truth", "Data", *MODEL_NAMES), strict=True):
            axes.set_title("" if row else name, fontsize=10)
    return figure


def phantom_iterations(found: Measured, title: str) -> Figure:
    figure = _figure(9.5, 7.4, f"{title}: a phantom at {LOW_PERCENT:g}% noise")
    grid = figure.subplots(len(_PICTURED_ITERATIONS), len(MODEL_NAMES))
    for panels, count in zip(grid, _PICTURED_ITERATIONS, strict=True):
        panels[0].set_ylabel(f"{count} iteration{'s' * (count > 1)}")
        for axes, name in zip(panels, MODEL_NAMES, strict=True):
            image = found[f"phantom/{name}"][ITERATIONS.index(count)]
            _draw_with_error(axes, image, found["phantom/truth"][0])
            axes.set_title(name if count == _PICTURED_ITERATIONS[0] else "", fontsize=10)
    return figure


def _draw_with_error(axes: Axes, image: Tensor, truth: Tensor) -> None:
    draw(axes, image, _GREY)
    axes.set_xlabel(f"error {float(relative_error(image[None], truth[None])):.3g}", fontsize=8)


def against_noise(found: Measured, title: str) -> Figure:
    figure, levels = _figure(10, 4.4, title), np.array(NOISE_PERCENT)
    panels = figure.subplots(1, 2)
    for mode, line in zip(MODES, ("-", "--"), strict=True):
        _curves(panels, levels, {n: found[f"noise/{mode}/{n}"] for n in MODEL_NAMES}, line)
    panels[0].plot(levels, levels / 100, ":", color="black")
    for axes in panels:
        axes.axvspan(*TRAINING_PERCENT, color="0.9", zorder=0)
        axes.set_xlabel("Noise (%); trained on the grey range")
    lines: dict[Any, str] = {
        "-": "noise given, automatic α",
        "--": "training noise assumed, fixed α",
        ":": "the noise",
    }
    _legend(figure, [Line2D([], [], color="black", linestyle=k, label=v) for k, v in lines.items()])
    return figure


def against_iterations(found: Measured, title: str) -> Figure:
    figure = _figure(10, 7.2, title)
    kinds = {"usual": USUAL_PERCENT, "low": LOW_PERCENT}
    for panels, (kind, percent) in zip(figure.subplots(2, 2), kinds.items(), strict=True):
        scores = {name: found[f"iterations/{kind}/{name}"] for name in MODEL_NAMES}
        _curves(panels, np.array(ITERATIONS), {n: each[:-1] for n, each in scores.items()}, "-")
        for column, axes in enumerate(panels):
            for name, each in scores.items():
                count = int(found[f"trained_iterations/{name}"])
                axes.plot(count, float(each[-1, column]), "o", color=_COLOURS[name])
            axes.set(xlabel=f"Iterations, at {percent:g}% noise")
            axes.set_xticks(ITERATIONS, map(str, ITERATIONS))
    _legend(figure, [Line2D([], [], color="black", marker="o", linestyle="", label="as trained")])
    return figure


def _curves(panels: np.ndarray, x: np.ndarray, scores: dict[str, Tensor], line: str) -> None:
    for column, axes in enumerate(panels):
        for name, values in scores.items():
            shown = values[:, column].clamp(max=10 * _HIGHEST_SCORE).numpy()
            axes.loglog(x, shown, line, color=_COLOURS[name])
        axes.set_ylabel(_SCORES[column])
        axes.grid(visible=True, alpha=0.3)
        if axes.dataLim.ymax > _HIGHEST_SCORE:
            axes.set_ylim(axes.dataLim.ymin / 1.5, _HIGHEST_SCORE)


def _legend(figure: Figure, more: list[Line2D]) -> None:
    models = [Line2D([], [], color=colour, label=name) for name, colour in _COLOURS.items()]
    figure.legend(handles=models + more, loc="outside lower center", ncols=5, frameon=False)
