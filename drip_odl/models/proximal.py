"""The paper's baselines, equation (7): a gradient step on the data, then a network."""

import torch
from torch import Tensor, nn

from drip_odl.models.base import Model, Prediction
from drip_odl.models.layers import Conv, NoiseLaw, centred, fine_detail, stack_features
from drip_odl.models.problem import Problem
from drip_odl.models.unet import STEP, UNet


class _ResNet(nn.Module):
    def __init__(self, colours: int, width: int, layers: int) -> None:
        super().__init__()
        self.head = Conv(2 * colours + 1, width)
        self.layers = nn.ModuleList(Conv(width, width, gain=0.5) for _ in range(layers))
        self.tail = Conv(width, colours, gain=0.0)

    def forward(self, image: Tensor, log_noise: Tensor) -> Tensor:
        x = self.head(stack_features(centred(image), fine_detail(image), log_noise))
        for layer in self.layers:
            x = layer(x.relu()).add_(x)
        return image + STEP * self.tail(x).float()


class _Proximal(Model):
    """u ← f(u − step · Aᵀ(Au − b)) from the Tikhonov image, with one f for every iteration."""

    def __init__(self, colours: int, iterations: int, **settings: object) -> None:
        super().__init__(colours, iterations=iterations, **settings)
        self.iterations = iterations
        self.step = NoiseLaw(1, 1.0)

    def denoise(self, image: Tensor, log_noise: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        return self._iterate(problem, self.iterations)

    def _iterate(self, problem: Problem, iterations: int | None) -> Prediction:
        image, noise = problem.start, self.noise_input(problem)
        step = self.step(noise) / problem.A.norm**2
        for _ in range(iterations or self.iterations):
            gradient = problem.planes(problem.A.T(problem.misfit(image)))
            image = self.denoise(torch.addcmul(image, step, gradient, value=-1), noise)
        return Prediction(image)


class ResNetProx(_Proximal):
    name = "resnet-prox"

    def __init__(
        self, colours: int = 1, width: int = 32, layers: int = 5, iterations: int = 1
    ) -> None:
        super().__init__(colours, iterations, width=width, layers=layers)
        self.network = _ResNet(colours, width, layers)

    def denoise(self, image: Tensor, log_noise: Tensor) -> Tensor:
        return self.network(image, log_noise)


class NeuralPGD(ResNetProx):
    name = "neural-pgd"

    def __init__(
        self, colours: int = 1, width: int = 16, layers: int = 5, iterations: int = 8
    ) -> None:
        super().__init__(colours, width, layers, iterations)


class UNetProx(_Proximal):
    name = "unet-prox"

    def __init__(
        self,
        colours: int = 1,
        widths: tuple[int, ...] = (32, 48, 96),
        blocks: tuple[int, ...] = (1, 2, 2),
        iterations: int = 1,
    ) -> None:
        super().__init__(colours, iterations, widths=widths, blocks=blocks)
        self.network = UNet(colours, widths, blocks)

    def denoise(self, image: Tensor, log_noise: Tensor) -> Tensor:
        return self.network(image, 0 * image, log_noise)[0]
