"""How the energy of data is spread over the eigenvalues of AAᵀ."""

import weakref
from dataclasses import dataclass

import torch
from torch import Tensor

from drip_odl.fitting.per_sample import norms, or_one, spread
from drip_odl.fitting.preconditioners import Eigenbasis, FourierBasis, preconditioner
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import white_noise


@dataclass(frozen=True)
class Spectrum:
    values: Tensor  # (rows or 1, nodes)
    energy: Tensor  # (rows, nodes)

    def total(self, cutoffs: Tensor, moment: int = 0) -> Tensor:
        """Σ energy · λ^moment · exp(−λ/cutoff), as (rows, cutoffs)."""
        weights = (-self.values[..., None] / cutoffs).clamp(min=-200).exp()
        return ((self.energy * self.values**moment)[:, None] @ weights)[:, 0]


_white: weakref.WeakKeyDictionary[LinearMap, dict[int, Spectrum]] = weakref.WeakKeyDictionary()


def data_spectrum(
    A: LinearMap, rows: Tensor, steps: int, scale: Tensor | None = None
) -> tuple[Spectrum, Spectrum, Tensor]:
    """The spectrum of each row, that of unit white noise, and the cutoffs that they resolve.

    The operator is scale · A. Where its eigenvectors are not known, `steps` Lanczos steps resolve
    down to ‖A‖²/steps².
    """
    structure = preconditioner(A)
    cutoffs = A.norm**2 * 2.0 ** -torch.arange(40).to(rows)
    if scale is None and isinstance(structure, Eigenbasis | FourierBasis):
        values, energy, counts = structure.spectrum(rows)
        return Spectrum(values[None], energy), Spectrum(values[None], counts[None]), cutoffs
    if scale is None:
        known = _white.setdefault(A, {})
        if steps not in known:
            known[steps] = _white_spectrum(A, torch.ones(1, *A.range_shape), steps)
        white = Spectrum(known[steps].values.to(rows), known[steps].energy.to(rows))
    else:
        scale = (scale / spread(or_one(scale.flatten(1).amax(1)), scale)).float()
        white = _white_spectrum(A, scale[:1] if (scale == scale[:1]).all() else scale, steps)
    signal = _lanczos(A, rows, steps, 1.0 if scale is None else scale)
    return signal, white, cutoffs[cutoffs > (A.norm / steps) ** 2]


def _white_spectrum(A: LinearMap, scale: Tensor, steps: int) -> Spectrum:
    """For each row of `scale`, of noise on the entries that were measured."""
    count = max(2, min(8, 2**17 // A.range_size))
    probes = white_noise(count, A.range_size).sign().unflatten(1, A.range_shape).to(scale.device)
    each = [_lanczos(A, probes * (row > 0), steps, row) for row in scale]
    return Spectrum(
        torch.stack([spectrum.values.flatten() for spectrum in each]),
        torch.stack([spectrum.energy.flatten() / count for spectrum in each]),
    )


def _lanczos(A: LinearMap, rows: Tensor, steps: int, scale: Tensor | float) -> Spectrum:
    """Gauss quadrature for the spectrum, which needs no stored or reorthogonalised basis."""
    length = norms(rows)
    vector = (rows / spread(length, rows)).nan_to_num().float()
    previous, coupling = torch.zeros_like(vector), vector.new_zeros(len(rows))
    diagonal, couplings = [], []
    for _ in range(steps):
        image = scale / A.norm * A(A.T(scale / A.norm * vector))
        image -= spread(coupling, vector) * previous
        diagonal.append((image * vector).flatten(1).sum(1))
        image -= spread(diagonal[-1], vector) * vector
        couplings.append(coupling := norms(image))
        previous, vector = vector, (image / spread(coupling, image)).nan_to_num()
    tridiagonal = torch.stack(diagonal, 1).diag_embed()
    tridiagonal += torch.stack(couplings[:-1], 1).diag_embed(-1)
    values, vectors = torch.linalg.eigh(tridiagonal.double())
    return Spectrum(A.norm**2 * values.clamp(min=0), (length[:, None] * vectors[:, 0]).square())
