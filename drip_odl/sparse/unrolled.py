"""ISTA and sparse Bayesian learning as networks. Untrained, each is exactly its classical form."""

import math

import torch
from torch import Tensor, nn

from drip_odl.models.learned import LearningRates
from drip_odl.sparse.learned import SparseModel
from drip_odl.sparse.reweighted import LEAST_NOISE, bayesian_variances, dense_posterior

FIRST_WEIGHT = 0.1
"""Of ISTA before training, as a share of the weight at which the answer is zero."""
_FREE = 0.02  # scales the free matrices, which need far smaller steps than the other weights


class _Values(nn.Module):
    """One number per layer. The name gives them the optimiser's fast rate."""

    def __init__(self, count: int, value: float = 0.0) -> None:
        super().__init__()
        self.log_value = nn.Parameter(torch.full((count,), value))

    def forward(self, layer: int) -> Tensor:
        return self.log_value[layer % len(self.log_value)]


class Lista(SparseModel):
    """x ← Ψ(Sx + Wy), with one S and one W for all layers (Gregor and LeCun, 2010).

    W is a step along a blend of Aᵀ and the pseudo-inverse, plus a free matrix, and S is I − WA plus
    another. Ψ's threshold may follow the residual, and Ψ may stop shrinking large entries.
    """

    name = "lista"
    learning_rates = LearningRates(law=0.03, other=1e-3)
    tied, coupled = True, False

    def __init__(self, shape: tuple[int, int], layers: int = 16) -> None:
        super().__init__(shape, layers=layers)
        self.layers, (rows, columns) = layers, shape
        copies = 1 if self.tied else layers
        self.step, self.blend = _Values(copies), _Values(copies)
        self.threshold = _Values(layers, math.log(FIRST_WEIGHT))
        self.adaptation, self.firmness = _Values(layers), _Values(layers)
        self.free_w = nn.ParameterList(torch.zeros(columns, rows) for _ in range(copies))
        self.free_s = nn.ParameterList(
            torch.zeros(columns, columns) for _ in range(copies * (not self.coupled))
        )

    def _pseudo_inverse(self) -> Tensor:
        return (self.dictionary.T @ self.whitening @ self.whitening).float()

    def backprojection(self, layer: int = -1, inverse: Tensor | None = None) -> Tensor:
        """W of a layer, for `coherence` and `restricted_isometry`."""
        inverse = self._pseudo_inverse() if inverse is None else inverse
        blended = self.dictionary.T.float().lerp(inverse, self.blend(layer))
        return blended * self.step(layer).exp() + _FREE * self.free_w[layer % len(self.free_w)]

    def estimate(self, data: Tensor, layers: int | None) -> Tensor:
        data, matrix, inverse = data.float(), self.dictionary.float(), self._pseudo_inverse()
        largest = (data @ matrix).abs().amax(1, keepdim=True)
        x, first, back = data.new_zeros(len(data), matrix.shape[1]), None, None
        for layer in range(layers or self.settings["layers"]):
            back = back if self.tied and back is not None else self.backprojection(layer, inverse)
            change = (data - x @ matrix.T) @ back.T
            size = (change.square().sum(1, keepdim=True) + 1e-14).log() / 2
            first = size if first is None else first
            if not self.coupled:
                change = change + _FREE * x @ self.free_s[layer % len(self.free_s)].T
            limit = (
                largest * (self.threshold(layer) + self.adaptation(layer) * (size - first)).exp()
            )
            soft = (z := x + change) - z.clamp(-limit, limit)
            x = soft + self.firmness(layer) * soft.clamp(-limit, limit)
        return x


class UntiedLista(Lista):
    """With its own S and W in each layer (Xin et al., 2016)."""

    name = "lista-untied"
    tied = False


class ResidualLista(Lista):
    """x ← Ψ(x + W(y − Ax)), with its own W in each layer."""

    name = "lista-residual"
    tied, coupled = False, True


class BayesianLstm(SparseModel):
    """One LSTM for all entries corrects each update of the variances (after He et al., 2017)."""

    name = "lstm"
    learning_rates = LearningRates(other=1e-2)
    batch_size = 32

    def __init__(self, shape: tuple[int, int], layers: int = 16, width: int = 16) -> None:
        super().__init__(shape, layers=layers, width=width)
        self.layers = layers
        self.cell, self.correction = nn.LSTMCell(4, width), nn.Linear(width, 2)
        nn.init.zeros_(self.correction.weight), nn.init.zeros_(self.correction.bias)
        self.noise = _Values(layers, 2 * math.log(LEAST_NOISE))

    def estimate(self, data: Tensor, layers: int | None) -> Tensor:
        variances, state = data.new_ones(len(data), self.dictionary.shape[1]), None
        for layer in range(layers or self.settings["layers"]):
            noise = self.noise(layer).double().exp().expand(len(data), 1)
            x, determined = dense_posterior(self.dictionary, data, variances, noise)
            updated = bayesian_variances(x.square(), determined, variances)
            growth = (updated / variances).log().clamp(-8, 8)
            share = (updated / updated.amax(1, keepdim=True) + 1e-8).log()
            stage = torch.full_like(x, layer / self.settings["layers"])
            features = torch.stack([growth, share / 4, 2 * determined, stage], dim=2).float()
            state = self.cell(features.flatten(0, 1), state)
            gate, shift = self.correction(state[0]).unflatten(0, x.shape).double().unbind(2)
            variances = updated * (gate * growth + shift).clamp(-8, 8).exp() + 1e-14
        return x
