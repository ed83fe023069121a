"""What the learned sparse models share: their dictionary, their units and their result."""

from typing import Any

import odl
import torch
from torch import Tensor

from drip_odl.errors import InputError, whole_number
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.noise import noise_of
from drip_odl.fitting.per_sample import norms, or_one
from drip_odl.fitting.projection import fit_data
from drip_odl.fitting.result import Result
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.linear.products import white_noise
from drip_odl.models.learned import Learned, LearningRates
from drip_odl.sparse.diagnostics import dictionary_of
from drip_odl.sparse.problem import norm_bound

_ENTRIES_PER_PASS = 2**24
_RIDGE = 1e-10


class SparseModel(Learned):
    """For one dictionary. Inside, that has a norm of about 1, and so has each row of data."""

    learning_rates = LearningRates(other=1e-3)
    batch_size = 128
    layers: int | None = None
    dictionary: Tensor
    whitening: Tensor  # turns the dictionary's rows orthonormal
    scale: Tensor

    def __init__(self, shape: tuple[int, int], **settings: Any) -> None:
        super().__init__(shape=tuple(shape), **settings)
        self.register_buffer("dictionary", torch.zeros(*shape, dtype=torch.float64))
        self.register_buffer("whitening", torch.zeros(shape[0], shape[0], dtype=torch.float64))
        self.register_buffer("scale", torch.ones((), dtype=torch.float64))

    @classmethod
    def of(cls, A: Any, **settings: Any) -> SparseModel:
        """An untrained model for this operator."""
        matrix, scale = dictionary_of(A := wrap(A)), norm_bound(A)
        model = cls((A.range_size, A.domain_size), **settings)
        model.dictionary, model.scale = matrix / scale, torch.tensor(scale, dtype=torch.float64)
        values, vectors = torch.linalg.eigh(model.dictionary @ model.dictionary.T)
        model.whitening = (vectors * (values.clamp(min=0) + _RIDGE).rsqrt()) @ vectors.T
        return model

    def matrix(self) -> Tensor:
        """The one that measures, scaled."""
        return self.dictionary

    def operator(self) -> LinearMap:
        """What the model expects its data to come from."""
        return wrap(odl.MatrixOperator((self.scale * self.matrix()).detach().cpu().numpy()))

    def estimate(self, data: Tensor, layers: int | None) -> Tensor:
        raise NotImplementedError

    def forward(self, truth: Tensor, noise: Tensor) -> Tensor:
        """The loss, for signals in the user's units and the noise on their data."""
        data = truth.double() @ (self.scale * self.matrix()).T + noise
        unit = or_one(norms(data))[:, None]
        return self.loss(data / unit, truth * self.scale / unit)

    def loss(self, data: Tensor, truth: Tensor) -> Tensor:
        """Of the batch's error, so that the hardest signals count most."""
        errors = (self.estimate(data, None) - truth).square().sum(1) / truth.square().sum(1)
        return (errors.mean() + 1e-7).log() + (errors + 1e-7).log().mean()

    @torch.no_grad()
    def reconstruct(
        self, A: Any, b: Any, sigma: Any = None, iterations: int | None = None, *, alpha: Any = None
    ) -> Result:
        """The sparse signals behind `b`, after all the layers or the first `iterations`.

        With `alpha`, DRIP's data fit follows. With `sigma`, it follows at the largest α that keeps
        the residual within 1.05 times the noise. Either leaves small entries off the support.
        """
        given = Measurements.of(self._checked(wrap(A)), b)
        if iterations is not None:
            if self.layers is None:
                raise InputError(f"{self.name} takes no iterations. Leave that out.")
            whole_number("iterations", iterations, self.layers)
        self.to(given.data.device).eval()
        rows = given.data.flatten(0, 1).flatten(1).double()
        length, per_pass = (
            norms(rows)[:, None],
            max(1, _ENTRIES_PER_PASS // self.dictionary.numel()),
        )
        found = torch.cat(
            [self.estimate(part, iterations) for part in (rows / or_one(length)).split(per_pass)]
        )
        images = (found * length / self.scale).to(given.data).reshape(given.image_shape)
        if sigma is None and alpha is None:
            return given.result(images)
        bound = None
        if sigma is not None:
            sigma = noise_of(given, sigma)
            bound = given.allowed_residual(sigma)
        closeness = (
            {"max_residual": or_one(bound)}
            if alpha is None and bound is not None
            else {"alpha": alpha}
        )
        fitted = fit_data(given.A, given.data, images, **closeness)
        return given.result(fitted.image, bound, sigma=sigma, alpha=fitted.alpha)

    def _checked(self, A: LinearMap) -> LinearMap:
        own, found = (self.scale * self.matrix()).cpu(), (A.range_size, A.domain_size)
        probe = white_noise(1, A.domain_size)[0]
        if found != own.shape:
            raise InputError(
                f"The model is for a {own.shape[0]} × {own.shape[1]} dictionary, and this one is "
                f"{found[0]} × {found[1]}. Train one for it with train_sparse.py."
            )
        if (
            not (A(probe.reshape(A.domain_shape)).flatten() - own @ probe).norm()
            <= 1e-3 * (own @ probe).norm()
        ):
            raise InputError(
                "The model was trained for another dictionary of this shape. Use model.operator(), "
                "or train one for yours with train_sparse.py."
            )
        return A
