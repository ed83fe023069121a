"""A small U-Net without normalisation, whose output starts at zero."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from drip_odl.models.layers import Conv, as_kernel


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width), Conv(width, width, gain=0.5)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x).relu_())


class _Level(nn.Module):
    """Halve the resolution, run `inner` there, and add the result back."""

    def __init__(self, outer: int, width: int, inner: nn.Module) -> None:
        super().__init__()
        self.down, self.inner, self.up = (
            Conv(outer, width, size=2),
            inner,
            Conv(width, outer, size=2),
        )

    def forward(self, x: Tensor) -> Tensor:
        down = as_kernel(self.down.matrix, 2)
        coarse = self.inner(functional.conv2d(x, down, self.down.bias, stride=2))
        up = as_kernel(self.up.matrix, 2).transpose(0, 1)
        return x + functional.conv_transpose2d(coarse, up, self.up.bias, stride=2)


class UNet(nn.Module):
    """`blocks` gives each level's number of residual blocks, split around the level below."""

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int]
    ) -> None:
        super().__init__()
        self.multiple = 2 ** (len(widths) - 1)
        body = nn.Sequential(*(_Residual(widths[-1]) for _ in range(blocks[-1])))
        for (outer, width), count in reversed(list(zip(pairwise(widths), blocks, strict=False))):
            layers: list[nn.Module] = [_Residual(outer) for _ in range(count)]
            layers.insert(count // 2, _Level(outer, width, body))
            body = nn.Sequential(*layers)
        self.head, self.body = Conv(inputs, widths[0]), body
        self.tail = Conv(widths[0], outputs, gain=0.0)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.shape[-2:]
        if rows % self.multiple or columns % self.multiple:
            x = functional.pad(
                x, (0, -columns % self.multiple, 0, -rows % self.multiple), "replicate"
            )
        return self.tail(self.body(self.head(x).relu_()))[..., :rows, :columns].float()
