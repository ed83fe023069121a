"""The structure of an operator, found once and used by every data fit.

All tensors here are (n, *shape), with one α per row.
"""

import math
import weakref

import torch
from torch import Tensor

from drip_odl.fitting.circulant import Circulant, circulant
from drip_odl.fitting.eigenvectors import Eigenbasis, PixelBasis
from drip_odl.fitting.mirrors import uncoupled_parts
from drip_odl.fitting.per_sample import norms, spread
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import converted

MAX_EIGENBASIS_SIZE = 5000
_SMALL_ALPHA = 1e-6  # times ‖A‖²; below, a convolution takes many thousands of steps


class FourierBasis:
    """The same for a periodic convolution, whose eigenvectors are known."""

    def __init__(self, transfer_function: Tensor, columns: int) -> None:
        power = transfer_function.abs().square()
        # rfft2 leaves out the mirror image of every column but the first and, if even, the last.
        counts = torch.ones_like(power)
        counts[:, 1 : (columns + 1) // 2] = 2
        self._power, self._counts = converted(power), converted(counts)
        # Dividing by `unit` makes a spectrum's norm its image's. A broadcast over the real and
        # imaginary parts would take as long as a transform, so they each have their own.
        unit = (len(power) * columns / counts).sqrt()
        self._unit, self._unit_power = (
            converted(torch.stack([values.T] * 2, -1)) for values in (unit, unit * power)
        )
        back = unit * transfer_function.conj() / (len(power) * columns)
        self._transfer, self._back = (
            converted(v.T.contiguous()) for v in (transfer_function, back)
        )

    def fit(self, data: Tensor, prior: Tensor | None, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """The whole data fit and the norm of its residual, in two or three transforms."""

        def transposed_spectra(images: Tensor) -> Tensor:  # which spares irfft2's copy
            return torch.fft.fft(torch.fft.rfft(images).mT)

        spectra = transposed_spectra(data)
        if prior is not None:
            spectra -= transposed_spectra(prior).mul_(self._transfer(spectra))
        dual = torch.view_as_real(spectra)
        dual /= self._unit_power(data).addcmul(spread(alpha, dual), self._unit(data))
        residual = alpha * norms(dual.flatten(-2))
        lines = torch.fft.ifft(spectra.mul_(self._back(spectra)), norm="forward").mT
        change = torch.fft.irfft(lines, data.shape[-1], norm="forward")
        return change if prior is None else change.add_(prior), residual

    def dual(self, residual: Tensor, alpha: Tensor) -> Tensor:
        inverse = (self._power(residual) + spread(alpha, residual)).reciprocal()
        return torch.fft.irfft2(torch.fft.rfft2(residual) * inverse, residual.shape[-2:])

    def spectrum(self, data: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        power, counts = self._power(data), self._counts(data)
        energy = counts * torch.fft.rfft2(data, norm="ortho").abs().square()
        return power.flatten(), energy.flatten(1), counts.flatten()


Preconditioner = Eigenbasis | FourierBasis | PixelBasis | Circulant | None
_found: weakref.WeakKeyDictionary[LinearMap, Preconditioner] = weakref.WeakKeyDictionary()
_undivided: weakref.WeakKeyDictionary[LinearMap, Preconditioner] = weakref.WeakKeyDictionary()


def unpreconditioned(A: LinearMap) -> LinearMap:
    """For a map that is fitted once: finding its structure would take longer than the fit."""
    _found[A] = None
    return A


def approximately(A: LinearMap) -> LinearMap:
    """For an image map that is fitted a few times: too few to pay for its eigenvectors."""
    _found[A] = circulant(A)
    return A


def factorise(A: LinearMap) -> None:
    """For a map that is fitted thousands of times: seconds spent on its structure pay back."""
    if A not in _found and A.domain_size <= min(MAX_EIGENBASIS_SIZE, A.measurements):
        _found[A] = PixelBasis(A)
    preconditioner(A, often=True)


def _affords_eigenvectors(A: LinearMap, by_parts: bool) -> bool:
    if by_parts and MAX_EIGENBASIS_SIZE < A.measurements <= 2 * MAX_EIGENBASIS_SIZE:
        # They take the memory of a whole that is this large.
        return math.hypot(*(part.shape[0] for part in uncoupled_parts(A)[0])) <= MAX_EIGENBASIS_SIZE
    return A.measurements <= MAX_EIGENBASIS_SIZE


def preconditioner(A: LinearMap, often: bool = False) -> Preconditioner:
    if A not in _found:
        transfer_function = getattr(A.operator, "transfer_function", None)
        if transfer_function is not None:
            _found[A] = FourierBasis(transfer_function, A.range_shape[-1])
        elif A.slice_map:  # that has the structure
            _found[A] = None
        elif not A.traces_rays and _affords_eigenvectors(A, often) and A.has_true_transpose:
            _found[A] = Eigenbasis(A)
        elif len(A.domain_shape) >= 2 and min(A.domain_shape[-2:]) >= 8:
            _found[A] = circulant(A)
        else:
            _found[A] = None
    return _found[A]


def undivided(A: LinearMap) -> Preconditioner:
    """For a fit that eigenvectors by parts are too rough for."""
    if not (isinstance(structure := preconditioner(A), Eigenbasis) and structure.coupling):
        return structure
    if A not in _undivided:
        whole = _affords_eigenvectors(A, by_parts=False)
        _undivided[A] = Eigenbasis(A, split=False) if whole else circulant(A)
    return _undivided[A]


def for_weights(A: LinearMap, least_alpha: float) -> Preconditioner:
    """Eigenvectors of the whole would take seconds to find, and only approximate too."""
    in_parts = isinstance(structure := preconditioner(A), Eigenbasis) and structure.coupling
    return circulant(A) if in_parts and least_alpha > _SMALL_ALPHA * A.norm**2 else undivided(A)
