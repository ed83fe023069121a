"""Learned and classical sparse recovery on fresh signals, and the picture of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import odl
import torch
from matplotlib.figure import Figure
from torch import Tensor

from drip_odl.images.simulate import measure
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.reports.baselines import best_value
from drip_odl.reports.figure import png
from drip_odl.sparse.diagnostics import coherence, dictionary_of, restricted_isometry
from drip_odl.sparse.learned import SparseModel
from drip_odl.sparse.reweighted import sbl
from drip_odl.sparse.signals import sparse_signals
from drip_odl.sparse.thresholding import fista, iht, ista
from drip_odl.sparse.unrolled import Lista

_LAYERS = 16
_CURVE_ENTRIES = 4_000_000  # a large dictionary gets fewer signals for each sparsity
_PATIENCE = 2000  # iterations for IHT and FISTA where they need not converge quickly
_TUNING, _TEST = 2**31 - 2, 2**31 - 3  # seeds that no training uses
_PHASE_STEPS, _PHASE_SIGNALS = 7, 12


@dataclass(frozen=True)
class Trial:
    A: LinearMap
    truth: Tensor
    data: Tensor
    sigma: Tensor

    @classmethod
    def of(cls, A: LinearMap, sparsity: int, count: int, level: float, seed: int = _TEST) -> Trial:
        generator = torch.Generator().manual_seed(seed)
        truth = sparse_signals(torch.full((count,), sparsity), A.domain_size, generator)
        return cls(A, truth, *measure(A, truth, level, generator))

    def error_db(self, found: Tensor) -> float:
        return float(
            10 * ((found - self.truth).square().sum() / self.truth.square().sum() + 1e-16).log10()
        )

    def recovered(self, found: Tensor) -> float:
        """The share of signals whose largest entries are exactly the true support."""
        support, sizes = self.truth != 0, found.abs()
        weakest, strongest = (
            sizes.where(support, torch.inf).amin(1),
            sizes.where(~support, 0).amax(1),
        )
        return float((weakest > strongest).double().mean())

    def whitened(self) -> tuple[Trial, Tensor]:
        """With orthonormal rows, then columns of norm 1; and the factors back to the signal."""
        left, strengths, right = torch.linalg.svd(dictionary_of(self.A), full_matrices=False)
        kept = strengths > 1e-7 * strengths[0]
        lengths = right[kept].norm(dim=0)
        A = wrap(odl.MatrixOperator((right[kept] / lengths).numpy()))
        return replace(
            self, A=A, data=self.data @ (left / strengths)[:, kept].to(self.data)
        ), 1 / lengths

    def lasso(self, solver: Callable, share: float, iterations: int) -> Tensor:
        """The weight is a share of the one at which the answer is zero."""
        return solver(
            self.A, self.data, share * self.A.T(self.data).abs().amax(1), iterations=iterations
        ).image


def study(
    A: LinearMap, models: list[SparseModel], sparsity: int, level: float, count: int
) -> dict[str, Any]:
    """Weights are tuned on signals of their own."""
    tuning, test = (
        Trial.of(A, sparsity, max(8, count // 4), level, _TUNING),
        Trial.of(A, sparsity, count, level),
    )

    def tuned(solver: Callable, iterations: int, guess: float) -> float:
        return best_value(lambda s: -tuning.error_db(tuning.lasso(solver, s, iterations)), guess)

    steps = range(1, _LAYERS + 1)
    errors = {
        "IHT": [test.error_db(iht(A, test.data, sparsity, iterations=k).image) for k in steps]
    }
    for name, solver in (("ISTA", ista), ("FISTA", fista)):
        share = tuned(solver, _LAYERS, 0.05)
        errors[name] = [test.error_db(test.lasso(solver, share, k)) for k in steps]
    patience = min(_PATIENCE, max(300, _PATIENCE * 5000 // (A.domain_size * A.range_size)))
    share = tuned(fista, patience, 1e-3)
    solvers: dict[str, Callable[[Trial, int], Tensor]] = {
        "IHT": lambda trial, k: iht(trial.A, trial.data, k, iterations=patience // 3).image,
        "FISTA": lambda trial, _: trial.lasso(fista, share, patience),
        "SBL": lambda trial, _: sbl(trial.A, trial.data, trial.sigma, iterations=_LAYERS).image,
    }
    # Correlation slows both down, and much of it can be taken out beforehand.
    for name in ("IHT", "FISTA"):
        solvers[f"{name}, whitened"] = partial(_on_whitened, solvers[name])
    most = min(A.range_size, A.domain_size)
    sparsities = sorted({min(most, part * max(1, round(sparsity / 3))) for part in range(1, 8)})
    fewer = min(count, max(32, _CURVE_ENTRIES // (A.domain_size * A.range_size)))
    trials = [Trial.of(A, k, fewer, level) for k in sparsities]
    recovery = {
        name: [
            trial.recovered(solve(trial, k)) for trial, k in zip(trials, sparsities, strict=True)
        ]
        for name, solve in solvers.items()
    }
    conditioning = {"dictionary": _conditioning(A, sparsity, None)}
    for model in models:
        own = model.operator()
        trial, layers = (
            Trial.of(own, sparsity, count, level),
            range(1, model.layers + 1) if model.layers else [None],
        )
        errors[model.name] = [
            trial.error_db(model.reconstruct(own, trial.data, iterations=k).image) for k in layers
        ]
        trials = [Trial.of(own, k, fewer, level) for k in sparsities]
        recovery[model.name] = [t.recovered(model.reconstruct(own, t.data).image) for t in trials]
        if isinstance(model, Lista):
            conditioning[model.name] = _conditioning(
                A, sparsity, model.backprojection(model.settings["layers"] // 2)
            )
    return {
        "error_db_by_iteration": errors,
        "sparsities": sparsities,
        "signals_per_sparsity": fewer,
        "support_recovered": recovery,
        "phase_transition": _phase_transition(dictionary_of(A), solvers["FISTA, whitened"], level),
        "conditioning": conditioning,
    }


def _on_whitened(solve: Callable[[Trial, int], Tensor], trial: Trial, sparsity: int) -> Tensor:
    whitened, factors = trial.whitened()
    return factors * solve(whitened, sparsity)


def _conditioning(A: LinearMap, sparsity: int, backprojection: Tensor | None) -> dict[str, Any]:
    constant = restricted_isometry(A, sparsity, backprojection)
    return {
        "coherence": coherence(A, backprojection),
        "isometry": constant.value,
        "isometry_is_exact": constant.exact,
    }


def _phase_transition(
    matrix: Tensor, solve: Callable[[Trial, int], Tensor], level: float
) -> list[list[float]]:
    """For the first rows of the dictionary, and sparsities of an even share of those rows."""
    shares, grid = [(step + 1) / _PHASE_STEPS for step in range(_PHASE_STEPS)], []
    for kept in shares:
        A = wrap(odl.MatrixOperator(matrix[: max(1, round(kept * len(matrix)))].numpy()))
        counts = [min(A.domain_size, max(1, round(0.7 * share * A.range_size))) for share in shares]
        trials = [(Trial.of(A, k, _PHASE_SIGNALS, level), k) for k in counts]
        grid.append([trial.recovered(solve(trial, k)) for trial, k in trials])
    return grid


def study_png(found: dict[str, Any], shape: tuple[int, int], title: str) -> bytes:
    figure = Figure(figsize=(15, 4.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    errors, recovery = found["error_db_by_iteration"], found["support_recovered"]
    for index, name in enumerate(errors | recovery):
        style = {
            "color": f"C{index}" if index < 10 else "black",
            "linestyle": "--" if name[0].isupper() else "-",
        }
        if values := errors.get(name):
            left.plot(
                range(1, max(len(values), _LAYERS) + 1),
                values * (_LAYERS if len(values) == 1 else 1),
                **style,
            )
        values = recovery.get(name, [])
        middle.plot(found["sparsities"][: len(values)], values, label=name, **style)
    left.set(xlabel="Iteration or layer", ylabel="Relative squared error (dB)")
    middle.set(
        xlabel="Entries that are not zero",
        ylabel="Share of supports found exactly",
        ylim=(-0.02, 1.02),
    )
    figure.legend(loc="outside left center")
    centres = (torch.arange(_PHASE_STEPS) + 1).numpy() / _PHASE_STEPS
    grid = torch.tensor(found["phase_transition"]).T.numpy()
    mesh = right.pcolormesh(centres * shape[0] / shape[1], 0.7 * centres, grid, vmin=0, vmax=1)
    right.set(
        xlabel="Measurements / entries",
        ylabel="Sparsity / measurements",
        title="Phase transition of FISTA, whitened",
    )
    right.locator_params(nbins=5)
    figure.colorbar(mesh, label="Share of supports found exactly")
    figure.suptitle(title, parse_math=False)
    return png(figure)
