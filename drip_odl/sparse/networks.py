"""Networks that go from the measurements to the support or the signal, without an iteration."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from drip_odl.fitting.per_sample import or_one
from drip_odl.models.layers import Conv
from drip_odl.sparse.learned import SparseModel


class _Dense(Conv):
    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs, 1, gain)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.matrix, self.bias)


class _ResNet(nn.Module):
    """Its output starts at zero."""

    def __init__(self, inputs: int, outputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.head, self.tail = _Dense(inputs, width), _Dense(width, outputs, 0.0)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), _Dense(width, width), nn.GELU(), _Dense(width, width, 0.5)
            )
            for _ in range(blocks)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.head(x)
        for block in self.blocks:
            x = x + block(x)
        return self.tail(x)


def _least_norm(model: SparseModel, data: Tensor) -> tuple[Tensor, Tensor]:
    """The pseudo-inverse's answer with entries of about 1, and the factor that restores it."""
    matrix = model.matrix()
    gram = matrix @ matrix.T + 1e-10 * torch.eye(len(matrix)).to(matrix)
    guess = torch.linalg.solve(gram, data.T).T @ matrix
    unit = or_one(guess.square().mean(1, keepdim=True).sqrt())
    return (guess / unit).float(), unit


class SupportNetwork(SparseModel):
    """Classifies entries as in the support or not, then solves least squares on the likeliest."""

    name = "support"
    batch_size = 512

    def __init__(self, shape: tuple[int, int], width: int = 256, blocks: int = 4) -> None:
        super().__init__(shape, width=width, blocks=blocks)
        self.network = _ResNet(2 * shape[1], shape[1], width, blocks)
        self.own_size = nn.Parameter(torch.ones(()))

    def _logits(self, data: Tensor) -> Tensor:
        guess, _ = _least_norm(self, data)
        return self.network(torch.cat([guess, guess.abs()], 1)) + self.own_size * guess.abs() - 3

    def loss(self, data: Tensor, truth: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self._logits(data), (truth != 0).float())

    def estimate(self, data: Tensor, layers: int | None) -> Tensor:
        # Least squares sets spare entries to zero, but cannot make up for a missing one.
        rows, columns = self.dictionary.shape
        support = self._logits(data).topk(max(1, min(columns, 3 * rows // 4))).indices
        chosen = (self.whitening @ self.dictionary).T[support]
        gram = chosen @ chosen.mT + 1e-12 * torch.eye(support.shape[1]).to(chosen)
        values = torch.linalg.solve(gram, (chosen @ (data @ self.whitening)[..., None])[..., 0])
        return data.new_zeros(len(data), columns).scatter_(1, support, values)


class AutoEncoder(SparseModel):
    """The measurements encode the signal, and a network decodes it (Mousavi et al., 2015)."""

    name = "autoencoder"
    batch_size = 256

    def __init__(self, shape: tuple[int, int], width: int = 512, blocks: int = 3) -> None:
        super().__init__(shape, width=width, blocks=blocks)
        self.network = _ResNet(2 * shape[1], 2 * shape[1], width, blocks)
        self.own_size = nn.Parameter(torch.ones(()))

    def estimate(self, data: Tensor, layers: int | None) -> Tensor:
        guess, unit = _least_norm(self, data)
        change, gate = self.network(torch.cat([guess, guess.abs()], 1)).chunk(2, dim=1)
        return unit * 3 * (guess + change) * (gate + 2 * self.own_size * guess.abs() - 4).sigmoid()


class LearnedMeasurements(AutoEncoder):
    """It learns the measurements too, at their first strength. Measure with `model.operator()`."""

    name = "autoencoder-learned"

    def __init__(self, shape: tuple[int, int], width: int = 512, blocks: int = 3) -> None:
        super().__init__(shape, width, blocks)
        self.change = nn.Parameter(torch.zeros(*shape))

    def matrix(self) -> Tensor:
        changed = self.dictionary + 5 * self.dictionary.std() * self.change
        return changed * self.dictionary.norm() / changed.norm()
