"""A small U-Net that corrects an image, and hands its features on to the next one."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from drip_odl.models.layers import Conv, as_kernel, centred, fine_detail, stack_features

STEP = 0.2
"""The usual size of a correction, relative to the image's brightness."""


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width), Conv(width, width, gain=0.3)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


class _Down(Conv):
    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, as_kernel(self.matrix, 2), self.bias, stride=2)


class _Up(Conv):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, 0.7)
        del self.bias  # its gradient would take twice as long as all the rest of this layer

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv_transpose2d(x, as_kernel(self.matrix, 2).transpose(0, 1), stride=2)


def _blocks(width: int, count: int) -> nn.Module:
    return nn.Sequential(*(_Residual(width) for _ in range(count)))


class UNet(nn.Module):
    """`blocks` gives each level's residual blocks, half of them on the way down.

    It has no normalisation layers, and starts as the identity.
    """

    def __init__(
        self, colours: int, widths: Sequence[int], blocks: Sequence[int], extra_outputs: int = 0
    ) -> None:
        super().__init__()
        self.colours, self.widths = colours, widths
        levels = list(zip(widths, blocks, strict=True))
        self.head = Conv(3 * colours + 1, widths[0])
        self.down = nn.ModuleList(_Down(fine, coarse, 2, 0.7) for fine, coarse in pairwise(widths))
        self.before = nn.ModuleList(_blocks(width, count // 2) for width, count in levels)
        self.after = nn.ModuleList(_blocks(width, count - count // 2) for width, count in levels)
        self.up = nn.ModuleList(_Up(coarse, fine) for fine, coarse in pairwise(widths))
        self.tail = Conv(widths[0], colours + extra_outputs, gain=0.0)

    def forward(
        self, image: Tensor, hint: Tensor, log_noise: Tensor, memory: Sequence[Tensor] = ()
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The corrected image, the extra outputs, and each level's features as the next `memory`.

        `hint` is an image of order one that says how `image` disagrees with the data.
        """
        x = stack_features(centred(image), fine_detail(image), hint, log_noise)
        colours, rows, columns = image.shape[1:]
        multiple = 2 ** len(self.down)
        if rows % multiple or columns % multiple:
            x = functional.pad(x, (0, -columns % multiple, 0, -rows % multiple), "replicate")
        x, features = self.head(x).relu_(), []
        for level, before in enumerate(self.before):
            x = self.down[level - 1](x) if level else x
            features.append(x := before(torch.lerp(x, memory[level], 0.5) if memory else x))
        for level in reversed(range(len(features))):
            x = self.up[level](x).add_(features[level]) if level < len(self.up) else x
            features[level] = x = self.after[level](x)
        output = self.tail(x)[..., :rows, :columns].float().contiguous()
        return image + STEP * output[:, :colours], output[:, colours:], features
