"""Random sparse signals to learn from. None is seen twice."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from drip_odl.images.metrics import relative_error
from drip_odl.images.simulate import measure
from drip_odl.linear.linear_map import LinearMap
from drip_odl.models.learned import Learned
from drip_odl.sparse.learned import SparseModel
from drip_odl.sparse.signals import sparse_signals
from drip_odl.training.examples import Batch, Examples, validation_levels
from drip_odl.training.recipe import Recipe

_VALIDATION_SIGNALS = 256


@dataclass(frozen=True)
class SparseExamples(Examples):
    A: LinearMap
    sparsity: int

    @property
    def count(self) -> int:
        return 10_000

    def _signals(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """From half the sparsity to a third more."""
        shares = 0.5 + 0.85 * torch.rand(count, generator=generator)
        return sparse_signals(
            (shares * self.sparsity).round().clamp(min=1), self.A.domain_size, generator
        )

    def batch(self, indices: Tensor, levels: Tensor) -> Batch:
        truth = self._signals(len(indices)).to(levels)
        return Batch(self.A, truth, *measure(self.A, truth, levels))

    def loss(self, network: nn.Module, batch: Batch, recipe: Recipe, progress: float) -> Tensor:
        return network(batch.truth, batch.data - batch.A(batch.truth))

    def scores(
        self, model: Learned, noise_percent: tuple[float, float], device: torch.device
    ) -> Tensor:
        assert isinstance(model, SparseModel)
        A, generator = model.operator(), torch.Generator().manual_seed(2**31 - 1)
        truth = self._signals(_VALIDATION_SIGNALS, generator).to(device)
        data, _ = measure(
            A, truth, validation_levels(noise_percent, len(truth)).to(truth), generator
        )
        return -20 * relative_error(model.reconstruct(A, data).image, truth).clamp(min=1e-4).log10()
