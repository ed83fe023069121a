"""`fista` on 1,000 signals, against scikit-learn's `Lasso` and ODL's own solver."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import odl
import torch

from benchmarks.timing import Row, best_seconds, speed_up, timed
from drip_odl import sparse, wrap
from drip_odl.images.simulate import measure
from drip_odl.sparse.signals import gaussian_dictionary, sparse_signals

_ACCURACY = 1e-4
_SIGNALS, _ODL_SIGNALS = 1000, 10  # ODL takes one signal at a time, so a few stand for all


class _Accurate(Exception):
    pass


def rows() -> Iterator[Row]:
    for shape, sparsity, weight in (((120, 300), 10, 0.05), ((250, 500), 50, 0.01)):
        yield from _case(gaussian_dictionary(*shape).numpy(), sparsity, weight)


def _case(matrix: np.ndarray, sparsity: int, weight: float) -> Iterator[Row]:
    from sklearn.linear_model import Lasso

    A, generator = wrap(odl.MatrixOperator(matrix)), torch.Generator().manual_seed(0)
    truth = sparse_signals(torch.full((_SIGNALS,), sparsity), A.domain_size, generator)
    data = measure(A, truth, 0.01, generator)[0].numpy()

    def lasso(dtype: type, precompute: bool, tolerance: float) -> np.ndarray:
        settings = {"fit_intercept": False, "precompute": precompute, "max_iter": 10**5}
        solver = Lasso(weight / len(matrix), tol=tolerance, **settings)
        return solver.fit(matrix.astype(dtype), data.T.astype(dtype)).coef_

    exact = lasso(np.float64, True, 1e-12)

    def error(solve: Callable[[], Any]) -> float:
        return float(
            (np.linalg.norm(solve() - exact, axis=1) / np.linalg.norm(exact, axis=1)).max()
        )

    def ours() -> np.ndarray:
        return sparse.fista(A, data, weight).image.numpy()

    # Its fastest way to be as accurate: the loosest tolerance that suffices, with or without Gram.
    loosest = next(
        t
        for t in 10.0 ** -np.arange(3, 12)
        if error(partial(lasso, np.float64, True, t)) <= _ACCURACY
    )
    theirs = min(
        best_seconds(partial(lasso, np.float64, gram, loosest), 2, warm=True)
        for gram in (True, False)
    )
    seconds, what = best_seconds(ours), f"fista, {len(matrix)} × {A.domain_size}"
    yield Row(f"{what}, worst error", f"{error(ours):.1e}", "1e-4", error(ours) <= _ACCURACY)
    yield speed_up(f"{what}, against Lasso", seconds, theirs, 2)
    pairs = zip(data[:_ODL_SIGNALS], exact, strict=False)
    each = [timed(partial(_by_odl, A.operator, 1 / A.norm**2, weight, *pair))[0] for pair in pairs]
    yield speed_up(f"{what}, against ODL", seconds, _SIGNALS * float(np.mean(each)), 2)


def _by_odl(
    operator: odl.Operator, step: float, weight: float, data: np.ndarray, exact: np.ndarray
) -> None:
    def stop(x: Any) -> None:
        if np.linalg.norm(x.data - exact) <= _ACCURACY * np.linalg.norm(exact):
            raise _Accurate

    misfit = 0.5 * odl.functionals.L2NormSquared(operator.range).translated(data) * operator
    penalty = weight * odl.functionals.L1Norm(operator.domain)
    # With NumPy's square root, ODL 1.0 multiplies an element by a NumPy scalar, which it forbids.
    solvers = "odl.solvers.nonsmooth.proximal_gradient_solvers"
    with contextlib.suppress(_Accurate), mock.patch(f"{solvers}.np", math):
        odl.solvers.accelerated_proximal_gradient(
            operator.domain.zero(), penalty, misfit, 0.97 * step, 10**4, stop
        )
