"""The Wiener filter, with the spectrum of example images."""

import torch
from torch import Tensor

from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import spread
from drip_odl.fitting.result import Result
from drip_odl.linear.linear_map import LinearMap


def wiener(A: LinearMap, b: Tensor, sigma: Tensor, examples: Tensor) -> Result:
    """For a periodic convolution. Colours are filtered along their principal components."""
    given, transfer = Measurements.of(A, b), A.operator.transfer_function.to(b.device)
    colours = examples.transpose(0, 1).flatten(1)
    basis = torch.linalg.eigh(torch.atleast_2d(colours.cov()))[1]

    def spectra(images: Tensor) -> Tensor:
        return torch.fft.rfft2(torch.einsum("ck,ncij->nkij", basis, images), norm="ortho")

    power = spectra(torch.cat([examples, examples.flip(-1)])).abs().square().mean(0)
    noise = spread(sigma, given.data).square()
    gain = transfer.conj() * power / (transfer.abs().square() * power + noise)
    parts = torch.fft.irfft2(gain * spectra(given.data), s=A.domain_shape, norm="ortho")
    return given.result(torch.einsum("ck,nkij->ncij", basis, parts.to(basis)))
