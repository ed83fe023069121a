"""Convex potentials φ(z) = Σ w · σ(Kz − offset), equation (12) of the paper."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Shape = Literal["tanh", "leaky", "negative"]
_LEAK = 0.1
_FREQUENCIES = 32


@dataclass(frozen=True)
class Potential:
    """σ is convex with σ″ ≤ 1. Its slope σ′ is, by `shape`:

    tanh: tanh(βt)/β, quadratic near zero and like total variation beyond 1/β;
    leaky: t above zero and 0.1 t below; negative: min(t, 0).
    """

    kernel: Tensor  # (filters, channels, size, size)
    weights: Tensor  # positive; one per filter, or one per filter and pixel
    shape: Shape
    sharpness: Tensor | float = 1.0  # β
    offset: Tensor | None = None  # one per filter
    dilation: int = 1
    padding: int = 0

    def responses(self, z: Tensor) -> Tensor:
        """Kz − offset; for tanh, times β."""
        t = self._filter(z)
        return t * self._sharpness.to(t.dtype) if self.shape == "tanh" else t

    @cached_property
    def _sharpness(self) -> Tensor:
        # At full size, since broadcasting over a few channels-last filters is not vectorised.
        return torch.empty_like(self.weights).copy_(torch.as_tensor(self.sharpness))

    def value(self, z: Tensor) -> Tensor:
        """Per pixel and filter."""
        t = self.responses(z)
        if self.shape != "tanh":
            return self.weights * t * self._slope(t) / 2
        size = t.abs()
        log_cosh = size - (size.tanh() + 1).log_()  # cannot overflow, and log1p is far slower
        return self._value_weights * log_cosh

    def gradient(self, z: Tensor) -> Tensor:
        slope = self._slope(self.responses(z))
        return self._filter_back(slope * self._slope_weights.to(slope.dtype), self.kernel)

    @cached_property
    def _slope_weights(self) -> Tensor:
        return self.weights / self._sharpness if self.shape == "tanh" else self.weights

    @cached_property
    def _value_weights(self) -> Tensor:
        return self._slope_weights / self._sharpness

    def curvature(self, z: Tensor) -> Tensor:
        """A diagonal c with ∇²φ ≤ c everywhere. It broadcasts against z."""
        if self.weights.shape[-2:] != (1, 1):
            # Cauchy-Schwarz on each response: (k·z)² ≤ ‖k‖₁ Σ|k_j| z_j².
            size = self.kernel.abs()
            return self._filter_back(self.weights * size.sum((1, 2, 3))[:, None, None], size)
        spectra = torch.fft.rfft2(self.kernel, s=(_FREQUENCIES, _FREQUENCIES))
        products = torch.einsum("fcuv,fduv->fcduv", spectra.conj(), spectra)
        hessian = torch.tensordot(self.weights.flatten(1).to(products.dtype), products, dims=1)
        # Gershgorin at each frequency, raised by the most that can hide between those sampled.
        between = math.cos(math.pi * (self.kernel.shape[-1] - 1) / _FREQUENCIES) ** 2
        return hessian.abs().sum(2).amax(dim=(1, 2, 3))[:, None, None, None] / between

    def _slope(self, t: Tensor) -> Tensor:
        if self.shape == "tanh":
            return t.tanh()
        return functional.leaky_relu(t, _LEAK) if self.shape == "leaky" else t.clamp(max=0)

    def _filter(self, z: Tensor) -> Tensor:
        if self.kernel.numel() == 1 and self.offset is None:
            return z * self.kernel
        bias = None if self.offset is None else -self.offset
        return functional.conv2d(z, self.kernel, bias, 1, self.padding, self.dilation)

    def _filter_back(self, t: Tensor, kernel: Tensor) -> Tensor:
        if kernel.numel() == 1:
            return t * kernel
        return functional.conv_transpose2d(t, kernel, padding=self.padding, dilation=self.dilation)


def difference_filters(colours: int) -> Tensor:
    """Differences down, across and along both diagonals, as (4 · colours, colours, 2, 2).

    In colour they are of brightness, then of two hues, which vary far less.
    """
    pairs = [[-1, 0, 1, 0], [-1, 1, 0, 0], [-1, 0, 0, 1], [0, -1, 1, 0]]
    mixtures = torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]])[:colours, :colours]
    differences = torch.tensor(pairs).reshape(4, 1, 2, 2)
    return torch.kron(functional.normalize(mixtures)[..., None, None], differences)
