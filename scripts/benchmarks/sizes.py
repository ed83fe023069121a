"""Projection, data fit and reconstruction from small to large, beside the fastest peer."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import odl
import torch
from drip_odl.operators import cone_beam
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional

from benchmarks.peers import (
    Case,
    conjugate_gradients,
    deepinv_physics,
    odl_normal,
    peers,
    steps_needed,
)
from benchmarks.timing import Row, best_seconds, peak_gigabytes, speed_up, timed
from drip_odl import fit_data, load, wrap
from drip_odl.images.phantoms import phantoms
from drip_odl.images.simulate import measure
from drip_odl.linear.cuda_rays import cuda_product
from drip_odl.linear.linear_map import LinearMap

CASES = [
    Case("blur", 64, 0, 32),
    Case("blur", 256, 0, 8),
    Case("blur", 1024, 0, 1),
    Case("parallel", 64, 18, 32),
    Case("parallel", 96, 18, 1),
    Case("parallel", 96, 18, 16),
    Case("fan", 96, 18, 16),
    Case("parallel", 256, 60, 8),
    Case("fan", 256, 60, 1),
    Case("parallel", 512, 60, 1),
    Case("parallel", 1024, 60, 1, matched=False),
    Case("parallel", 1024, 60, 1),
]
_AGAINST_ODL = {(96, 16): 50, (256, 8): 20}  # targets for the data fit, by size and batch
_TIMED_STEPS = 20  # of a peer's CG, whose steps all cost the same
_LEVEL, _SPREAD = 0.01, 0.25  # the noise, and the τ of α = (σ/τ)²


def rows(device: str, plot: Path | None) -> Iterator[Row]:
    costs: dict[Case, dict[str, float]] = {}
    ratios: list[float] = []
    for case in CASES:
        yield from _case_rows(case, device, costs.setdefault(case, {}), ratios)
    mean = statistics.geometric_mean(ratios)
    yield Row("Rays with a matrix, geometric mean", f"{mean:.1f}x", "10x", mean >= 10)
    if device == "cuda":
        yield from _cone_rows(128, 60)
        yield from _cone_rows(256, 120)
    if plot:
        _draw({case: cost for case, cost in costs.items() if case.kind == "parallel"}, plot)


def _reconstructed(
    build: Callable[[], odl.Operator], truth: Tensor
) -> tuple[LinearMap, Tensor, Tensor, float, str]:
    """The map, its data and noise, the seconds of a reconstruction by `ct`, and all its costs."""
    model = load("ct")
    with peak_gigabytes(truth.device) as peak:
        wrapping, A = timed(lambda: wrap(build()))
        noise = torch.Generator().manual_seed(0)
        # The first projection may build the matrix.
        measuring, (data, sigma) = timed(partial(measure, A, truth, _LEVEL, noise))
        first, result = timed(partial(model.reconstruct, A, data))
        whole = best_seconds(partial(model.reconstruct, A, data), repeats=1, warm=True)
    set_up = max(0, wrapping + measuring + first - whole)
    found = f"{whole:.3f} s, {set_up:.1f} s of set-up, {peak():.1f} GB"
    return A, data, sigma, whole, found + ("" if result.fits.all() else ", does not fit")


@torch.no_grad()
def _cone_rows(size: int, views: int) -> Iterator[Row]:
    shapes = phantoms(4, (size, size), 5).cuda().transpose(0, 1)
    truth = functional.interpolate(shapes[None], (size,) * 3, mode="trilinear")
    A, *_, found = _reconstructed(partial(cone_beam, size, views, slices=size), truth)
    yield Row(f"cone {size}³, {views} views: reconstruction", found)
    ours, theirs = lambda: A.T(A(truth)), partial(odl_normal(A.operator), truth)
    yield speed_up(f"cone {size}³: A then Aᵀ, ODL", best_seconds(ours), best_seconds(theirs), 2)


@torch.no_grad()
def _case_rows(
    case: Case, device: str, cost: dict[str, float], ratios: list[float]
) -> Iterator[Row]:
    truth = phantoms(case.batch, (case.size,) * 2, 5).to(device)
    A, data, sigma, whole, found = _reconstructed(case.operator, truth)
    yield Row(f"{case}: reconstruction", found)

    others = peers(case, A, device)
    theirs = {
        name: best_seconds(partial(normal, truth), repeats=1) for name, normal in others.items()
    }
    has_matrix = case.kind != "blur" and not A.traces_rays
    if has_matrix and A.stand_in and device == "cpu":  # it waits for many projections, or float64
        yield Row(f"{case}: building the matrix", f"{timed(partial(A, truth.double()))[0]:.1f} s")
    fastest, ours = min(theirs, key=theirs.__getitem__), best_seconds(lambda: A.T(A(truth)))
    targets = {fastest: 2 if has_matrix else 1}
    if device == "cuda":
        targets[min(("ODL", "deepinv"), key=theirs.__getitem__)] = 2
    for name, target in targets.items():
        yield speed_up(f"{case}: A then Aᵀ, {name}", ours, theirs[name], target)
    if device == "cuda" and has_matrix:
        traced = LinearMap(A.operator, cuda_product(A.operator), "astra")
        seconds = best_seconds(lambda: traced.T(traced(truth)))
        yield speed_up(f"{case}: the matrix, ASTRA's CUDA projector", ours, seconds, None)

    alpha, zero, gradient = (sigma / _SPREAD).square(), torch.zeros_like(truth), A.T(data)
    fitting = best_seconds(partial(fit_data, A, data, None, alpha, tolerance=1e-3), 1, warm=True)
    odl_target = _AGAINST_ODL.get((case.size, case.batch)) if case.kind == "parallel" else None
    if case.kind == "blur":  # deepinv has a closed form too
        closed_form = partial(deepinv_physics(case, 0, device).prox_l2, zero, data)
        fits = {"deepinv": best_seconds(partial(closed_form, 1 / float(alpha[0])))}
    else:
        # Tracing rays for hundreds of steps would take minutes.
        twin = A.stand_in if A.stand_in and A.traces_rays else A
        exact = fit_data(twin, data.double(), None, alpha, tolerance=1e-4).image
        steps = steps_needed(twin, twin.T(data.double()), alpha, zero, exact)
        some = min(steps, _TIMED_STEPS)
        solve = partial(
            conjugate_gradients, gradient=gradient, alpha=alpha, enough=lambda k, _: k >= some
        )
        names = {*targets, "ODL" if odl_target else fastest}
        fits = {name: timed(partial(solve, others[name]))[0] * steps / some for name in names}
    best = min(fits, key=fits.__getitem__)
    for name in fits:
        if name == best or name in targets:
            yield speed_up(f"{case}: data fit, {name}", fitting, fits[name], 2)
    if odl_target:
        yield speed_up(
            f"{case}: data fit, {steps} steps of CG on ODL", fitting, fits["ODL"], odl_target
        )
    ratios += [theirs[fastest] / ours, fits[best] / fitting] * has_matrix
    cost |= {"A then Aᵀ": ours, "Data fit": fitting, "Reconstruction": whole}
    cost |= {"A then Aᵀ, fastest peer": theirs[fastest], "Data fit, fastest peer": fits[best]}


def _draw(costs: dict[Case, dict[str, float]], path: Path) -> None:
    by_size = {case.size: case for case in costs}
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(next(iter(costs.values()))):
        seconds = [costs[case][name] / case.batch for case in by_size.values()]
        axes.loglog(
            list(by_size), seconds, "o--" if "peer" in name else "o-", c=f"C{index % 3}", label=name
        )
    labels = [f"{c.size}²\n{c.views} views\nbatch {c.batch}" for c in by_size.values()]
    axes.set_xticks(list(by_size), labels)
    axes.set_xticks([], minor=True)
    axes.set(ylabel="Seconds per image", title="Parallel beam")
    axes.legend()
    figure.savefig(path, dpi=100)
