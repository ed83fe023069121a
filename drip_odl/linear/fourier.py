"""ODL's Fourier transforms on `torch.fft`. ODL gives their inverse in place of their adjoint."""

import numpy as np
import odl
import torch
from odl.trafos.fourier.fourier import DiscreteFourierTransformBase, FourierTransformBase
from odl.trafos.util import dft_preprocess_data
from torch import Tensor

from drip_odl.linear.products import Product, RowMap
from drip_odl.linear.spaces import from_complex, real_size, to_complex, to_row

FOURIER_TRANSFORMS = (DiscreteFourierTransformBase, FourierTransformBase)
_INVERSES = (odl.trafos.FourierTransformInverse, odl.trafos.DiscreteFourierTransformInverse)


def fourier_product(operator: odl.Operator) -> Product:
    """Each of the transforms is after ⊙ FFT(before ⊙ x), or the inverse of that."""
    inverse = isinstance(operator, _INVERSES)
    transform = operator.inverse if inverse else operator
    images, spectra = transform.domain, transform.range
    dims = [axis + 1 for axis in transform.axes]
    sides = [images.shape[axis] for axis in transform.axes]
    if transform.halfcomplex:
        fft, ifft = torch.fft.rfftn, torch.fft.irfftn
    elif transform.sign == "-":
        fft, ifft = torch.fft.fftn, torch.fft.ifftn
    else:
        fft, ifft = torch.fft.ifftn, torch.fft.fftn

    phases = np.ones(images.shape, dtype=complex)
    if isinstance(transform, FourierTransformBase):
        phases = dft_preprocess_data(phases, transform.shifts, transform.axes, transform.sign)
    before = torch.from_numpy(phases.real.copy() if transform.halfcomplex else phases)
    impulse = np.zeros(images.shape)
    impulse[tuple(0 if a in transform.axes else slice(None) for a in range(images.ndim))] = 1
    response = to_complex(to_row(transform(images.element(impulse)))).reshape(spectra.shape)
    after = response / fft(before * torch.from_numpy(impulse)[None], dim=dims)

    def forward(rows: Tensor) -> Tensor:
        values = (to_complex(rows) if images.is_complex else rows).reshape(-1, *images.shape)
        result = after.to(rows.device) * fft(before.to(rows.device) * values, dim=dims)
        return from_complex(result.flatten(1)).to(rows.dtype)

    def undo(rows: Tensor) -> Tensor:
        values = to_complex(rows).reshape(-1, *spectra.shape) / after.to(rows.device)
        result = (ifft(values, s=sides, dim=dims) / before.to(rows.device)).flatten(1)
        return (from_complex(result) if images.is_complex else result.real).to(rows.dtype)

    apply = undo if inverse else forward
    return Product(apply, _transposed(apply, real_size(operator.domain)))


def _transposed(apply: RowMap, width: int) -> RowMap:
    def transpose(rows: Tensor) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            origin = torch.zeros(len(rows), width, dtype=rows.dtype, device=rows.device)
            return torch.autograd.grad(apply(origin.requires_grad_()), origin, rows.clone())[0]

    return transpose
