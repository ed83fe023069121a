"""How the energy of data is spread over the eigenvalues of AAᵀ."""

import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from drip_odl.fitting.eigenvectors import Eigenbasis
from drip_odl.fitting.per_sample import norms, or_one, spread
from drip_odl.fitting.preconditioners import FourierBasis, preconditioner
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import white_noise

_LANCZOS_STEPS = (25, 50, 100, 200, 400, 600)


@dataclass(frozen=True)
class Spectrum:
    values: Tensor  # (rows or 1, nodes)
    energy: Tensor  # (rows, nodes)

    def total(self, cutoffs: Tensor, moment: int = 0) -> Tensor:
        """Σ energy · λ^moment · exp(−λ/cutoff), as (rows, cutoffs)."""
        weights = (-self.values[..., None] / cutoffs).clamp(min=-200).exp()
        return ((self.energy * self.values**moment)[:, None] @ weights)[:, 0]


class _Lanczos:
    """Gauss quadrature for the spectrum, which needs no stored or reorthogonalised basis."""

    def __init__(self, rows: Tensor, scale: Tensor | float) -> None:
        self._length, self._scale = norms(rows), scale
        self._vector = (rows / spread(self._length, rows)).nan_to_num().float()
        self._previous = torch.zeros_like(self._vector)
        self._diagonal: list[Tensor] = []
        self._couplings = [self._vector.new_zeros(len(rows))]

    def spectrum(self, A: LinearMap, steps: int) -> Spectrum:
        """It goes on from the steps of earlier calls."""
        while len(self._diagonal) < steps:
            self._step(A)
        tridiagonal = torch.stack(self._diagonal[:steps], 1).diag_embed()
        tridiagonal += torch.stack(self._couplings[1:steps], 1).diag_embed(-1)
        values, vectors = torch.linalg.eigh(tridiagonal.double())
        energy = (self._length[:, None] * vectors[:, 0]).square()
        return Spectrum(A.norm**2 * values.clamp(min=0), energy)

    def _step(self, A: LinearMap) -> None:
        vector, factor = self._vector, self._scale / A.norm
        image = factor * A(A.T(factor * vector))
        image -= spread(self._couplings[-1], vector) * self._previous
        diagonal = (image * vector).flatten(1).sum(1)
        image -= spread(diagonal, vector) * vector
        coupling = norms(image)
        self._previous, self._vector = vector, (image / spread(coupling, image)).nan_to_num()
        self._diagonal.append(diagonal)
        self._couplings.append(coupling)


class _WhiteNoise:
    """For each row of `scale`, on the entries that were measured."""

    def __init__(self, A: LinearMap, scale: Tensor) -> None:
        size = A.range_size
        # Random signs count the entries that A never reaches exactly.
        probes = white_noise(max(2, min(8, 2**17 // size)), size).sign().to(scale.device)
        self._rows = [_Lanczos(probes.unflatten(1, row.shape) * (row > 0), row) for row in scale]
        self._known: dict[int, Spectrum] = {}
        self._lock = threading.Lock()  # all callers with one operator share the steps

    def spectrum(self, A: LinearMap, steps: int) -> Spectrum:
        if steps not in self._known:
            with self._lock:
                each = [row.spectrum(A, steps) for row in self._rows]
            self._known[steps] = Spectrum(
                torch.stack([found.values.flatten() for found in each]),
                torch.stack([found.energy.flatten() / len(found.energy) for found in each]),
            )
        return self._known[steps]


_white: weakref.WeakKeyDictionary[LinearMap, _WhiteNoise] = weakref.WeakKeyDictionary()


def data_spectra(
    A: LinearMap, rows: Tensor, scale: Tensor | None = None
) -> Iterator[tuple[Spectrum, Spectrum, Tensor]]:
    """The spectrum of each row, that of unit white noise, and the cutoffs that they resolve.

    The operator is scale · A. Where its eigenvectors are not known, each item is finer than the
    last: n Lanczos steps resolve down to ‖A‖²/n².
    """
    structure = preconditioner(A)
    cutoffs = A.norm**2 * 2.0 ** -torch.arange(40).to(rows)
    if scale is None and isinstance(structure, Eigenbasis | FourierBasis):
        values, energy, counts = structure.spectrum(rows)
        yield Spectrum(values[None], energy), Spectrum(values[None], counts[None]), cutoffs
        return
    if scale is None:
        if A not in _white:
            _white[A] = _WhiteNoise(A, torch.ones(1, *A.range_shape, device=rows.device))
        noise = _white[A]
    else:
        scale = (scale / spread(or_one(scale.flatten(1).amax(1)), scale)).float()
        noise = _WhiteNoise(A, scale[:1] if (scale == scale[:1]).all() else scale)
    signal = _Lanczos(rows, 1.0 if scale is None else scale)
    for steps in _LANCZOS_STEPS:
        found = noise.spectrum(A, steps)
        white = Spectrum(found.values.to(rows), found.energy.to(rows))
        yield signal.spectrum(A, steps), white, cutoffs[cutoffs > (A.norm / steps) ** 2]
