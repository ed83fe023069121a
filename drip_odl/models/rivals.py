"""Networks without a data fit, to compare DRIP with."""

import torch
from torch import nn

from drip_odl.models.base import Model, Prediction
from drip_odl.models.layers import Conv, centred, stack_features
from drip_odl.models.problem import Problem, as_planes
from drip_odl.models.unet import UNet

_STEP = 0.2  # the size of a network's correction, relative to the image's brightness
_MEMORY = 5  # features handed from one round to the next


class UNetPost(Model):
    """One U-Net on the Tikhonov image."""

    name = "unet-post"

    def __init__(
        self, widths: tuple[int, ...] = (32, 48, 64, 96), blocks: tuple[int, ...] = (2, 2, 2, 2)
    ) -> None:
        super().__init__(widths=widths, blocks=blocks)
        self.network = UNet(2, 1, widths, blocks)

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        features = stack_features(centred(problem.start), self.noise_input(problem))
        return Prediction(problem.start + _STEP * self.network(features))


class LearnedPrimalDual(Model):
    """Adler and Öktem's scheme: networks in data space and image space, joined by A and Aᵀ.

    It starts from the Tikhonov image, and a single width makes its image networks plain CNNs.
    """

    name = "lpd"

    def __init__(
        self,
        rounds: int = 3,
        widths: tuple[int, ...] = (16, 32, 64),
        blocks: tuple[int, ...] = (1, 2, 1),
        dual_width: int = 32,
    ) -> None:
        super().__init__(rounds=rounds, widths=widths, blocks=blocks, dual_width=dual_width)
        self.primal = nn.ModuleList(
            UNet(3 + _MEMORY, 1 + _MEMORY, widths, blocks) for _ in range(rounds)
        )
        self.dual = nn.ModuleList(
            nn.Sequential(
                Conv(3 + _MEMORY, dual_width),
                nn.ReLU(),
                Conv(dual_width, dual_width),
                nn.ReLU(),
                Conv(dual_width, _MEMORY, gain=0.0),
            )
            for _ in range(rounds)
        )

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        A, noise, image = problem.A, self.noise_input(problem), problem.start
        memory = torch.zeros_like(image).expand(-1, _MEMORY, -1, -1)
        grid = (1, *A.range_shape)[-2:]
        data = problem.data.reshape(-1, 1, *grid)
        data_noise = noise[:: len(image) // len(problem.data)].repeat_interleave(
            len(data) // len(problem.data), 0
        )
        # In these units a misfit is of order one, in between the noise and the image's error.
        unit = A.gain * (data_noise / 2).exp()
        data = data / data.square().mean(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=1e-30)
        dual = torch.zeros_like(data).expand(-1, _MEMORY, -1, -1)
        for primal_network, dual_network in zip(self.primal, self.dual, strict=True):
            misfit = problem.misfit(image).reshape(data.shape) / unit
            dual = dual + dual_network(stack_features(misfit, data, data_noise, dual))
            update = as_planes(A.T((misfit + dual[:, :1]).reshape(problem.data.shape))) / A.gain
            output = primal_network(stack_features(centred(image), update, noise, memory))
            image, memory = image + _STEP * output[:, :1], output[:, 1:]
        return Prediction(image)
