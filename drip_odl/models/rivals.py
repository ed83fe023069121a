"""Networks without a data fit, to compare DRIP with. They use guided DRIP's U-Net."""

import torch
from torch import Tensor, nn

from drip_odl.models.base import Model, Prediction
from drip_odl.models.layers import Conv, stack_features
from drip_odl.models.problem import Problem
from drip_odl.models.unet import UNet

_DUAL_FEATURES = 5


class UNetPost(Model):
    """One U-Net on the Tikhonov image."""

    name = "unet-post"

    def __init__(
        self,
        colours: int = 1,
        widths: tuple[int, ...] = (32, 48, 96),
        blocks: tuple[int, ...] = (2, 4, 3),
    ) -> None:
        super().__init__(colours, widths=widths, blocks=blocks)
        self.network = UNet(colours, widths, blocks)

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        image = problem.start
        return Prediction(self.network(image, 0 * image, self.noise_input(problem))[0])


class LearnedPrimalDual(Model):
    """Adler and Öktem's scheme: networks in data space and image space, joined by A and Aᵀ.

    It starts from the Tikhonov image. A single width makes its image networks plain CNNs.
    """

    name = "lpd"

    def __init__(
        self,
        colours: int = 1,
        rounds: int = 5,
        widths: tuple[int, ...] = (16, 32, 64),
        blocks: tuple[int, ...] = (1, 2, 1),
        dual_width: int = 32,
    ) -> None:
        super().__init__(
            colours, rounds=rounds, widths=widths, blocks=blocks, dual_width=dual_width
        )
        self.primal = nn.ModuleList(UNet(colours, widths, blocks) for _ in range(rounds))
        self.dual = nn.ModuleList(
            nn.Sequential(
                Conv(3 + _DUAL_FEATURES, dual_width),
                nn.ReLU(),
                Conv(dual_width, dual_width),
                nn.ReLU(),
                Conv(dual_width, _DUAL_FEATURES, gain=0.0),
            )
            for _ in range(rounds)
        )

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        A, noise, image = problem.A, self.noise_input(problem), problem.start
        data = problem.data.reshape(-1, 1, *(1, *A.range_shape)[-2:])
        data = data / data.square().mean(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=1e-30)
        samples = len(problem.data)
        data_noise = noise[:: len(image) // samples].repeat_interleave(len(data) // samples, dim=0)
        # In these units a misfit is of order one, between the noise and the image's error.
        unit = A.gain * (data_noise / 2).exp()
        dual = torch.zeros_like(data).expand(-1, _DUAL_FEATURES, -1, -1)
        memory: list[Tensor] = []
        images = []
        for primal_network, dual_network in zip(self.primal, self.dual, strict=True):
            misfit = problem.misfit(image).reshape(data.shape) / unit
            dual = dual + dual_network(stack_features(misfit, data, data_noise, dual))
            hint = problem.planes(A.T((misfit + dual[:, :1]).reshape(problem.data.shape))) / A.gain
            image, _, memory = primal_network(image, hint, noise, memory)
            images.append(image)
        return Prediction(image, earlier=images[:-1])
