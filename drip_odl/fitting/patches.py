"""The spectra of an image's overlapping patches."""

import torch
from torch import Tensor
from torch.nn import functional

_PATCH, _HOP = 32, 16
WHITE_POWER = _HOP**2
"""At each frequency, of white noise with σ = 1."""


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Per sample. Half spectra stand for their mirror images, but for the outer columns."""
    products = (a.conj() * b).real
    return (products.sum(-1) + products[..., 1:-1].sum(-1)).flatten(1).sum(1)


def _window(like: Tensor) -> Tensor:
    """Its squares add up to one over the overlapping patches."""
    line = torch.signal.windows.cosine(_PATCH, dtype=like.dtype, device=like.device)
    return torch.outer(line, line)


def spectra_of(images: Tensor) -> Tensor:
    """(..., patches down, patches across, frequencies down, frequencies across)."""
    rows, columns = images.shape[-2:]
    padded = functional.pad(images, (_HOP, _HOP + -columns % _HOP, _HOP, _HOP + -rows % _HOP))
    patches = padded.unfold(-2, _PATCH, _HOP).unfold(-2, _PATCH, _HOP)
    return torch.fft.rfft2(patches * _window(images))


def image_of(spectra: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The inverse of `spectra_of`, and its transpose but for a factor."""
    *leading, down, across = spectra.shape[:-2]
    patches = torch.fft.irfft2(spectra) * _window(spectra.real)
    sides = (_HOP * (down + 1), _HOP * (across + 1))
    padded = functional.fold(
        patches.view(-1, down * across, _PATCH**2).mT, sides, _PATCH, 1, 0, _HOP
    )
    return padded.view(*leading, *sides)[..., _HOP : _HOP + shape[0], _HOP : _HOP + shape[1]]


def power_of(images: Tensor) -> Tensor:
    spectra = spectra_of(images)
    return torch.addcmul(spectra.real.square(), spectra.imag, spectra.imag)


def nearby(values: Tensor) -> Tensor:
    """The mean over each patch and its neighbours."""
    by_frequency = values.reshape(-1, *values.shape[-4:]).flatten(-2).permute(0, 3, 1, 2)
    means = functional.avg_pool2d(by_frequency, 3, 1, 1, count_include_pad=False)
    return means.permute(0, 2, 3, 1).reshape(values.shape)
