"""U-Nets that turn and mirror with their input, as far as the operator allows.

Each filter is tied to its turned or mirrored copies, so it learns from every one of them: one image
teaches as much as four. The networks stay plain ones, and only their gradients are averaged.
"""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor, nn

from drip_odl.linear.moves import STILL, Move, moved
from drip_odl.models.layers import Conv, as_kernel
from drip_odl.models.unet import UNet

Group = tuple[Move, ...]

HALF_TURNS: Group = (STILL, (False, (-2, -1)))
QUARTER_TURNS: Group = (*HALF_TURNS, (True, (-1,)), (True, (-2,)))
AXES: Group = (*HALF_TURNS, (False, (-1,)), (False, (-2,)))
DIAGONALS: Group = (*HALF_TURNS, (True, ()), (True, (-2, -1)))
_MOST_ASYMMETRY = 0.2


def symmetry_of(blur: Tensor) -> Group:
    """Moves that leave a point spread nearly as it is. All eight leave too few filters."""
    for group in (QUARTER_TURNS, AXES, DIAGONALS):
        if (moved(blur, group[-1]) - blur).norm() <= _MOST_ASYMMETRY * blur.norm():
            return group
    return HALF_TURNS


class Ties:
    """The entries of a model's weights that `group` makes equal."""

    def __init__(self, model: nn.Module, group: Group) -> None:
        self._orbits: list[tuple[Tensor, Tensor]] = []
        for network in model.modules():
            if isinstance(network, UNet) and not any(w % len(group) for w in network.widths):
                orbits = list(_orbits(network, group))
                if not network.tail.matrix.any():  # untrained
                    for weights, copies in orbits:
                        weights.data.copy_(weights.take(copies.amin(0)).detach())
                self._orbits += orbits
        self.recheck()

    def recheck(self) -> None:
        """Weights that were trained untied, or for another operator, stay free."""
        self._hold = all(
            (weights.take(copies[-1]) - weights).norm() <= 0.1 * weights.norm()
            for weights, copies in self._orbits
        )

    def average_gradients(self) -> None:
        for weights, copies in self._orbits:
            if self._hold and weights.grad is not None:
                weights.grad = weights.grad.take(copies).mean(0)


def _orbits(network: UNet, group: Group) -> Iterator[tuple[Tensor, Tensor]]:
    """Each weight tensor, and for each move the flat index of every entry's copy."""
    for layer in network.modules():
        if not isinstance(layer, Conv):
            continue
        entries = torch.arange(layer.matrix.numel()).view_as(layer.matrix)
        kernel = as_kernel(entries, layer.size)
        outputs, inputs = kernel.shape[:2]
        matrices, biases = [], []
        for move in group:
            # Images have no direction, so the first inputs and the last outputs keep their order.
            rows = torch.arange(outputs) if layer is network.tail else _order(outputs, group, move)
            columns = torch.arange(inputs) if layer is network.head else _order(inputs, group, move)
            matrix = moved(kernel, move)[rows][:, columns].permute(0, 2, 3, 1).flatten(1)
            if layer is network.tail:  # the extra outputs do have one, and stay free
                matrix[network.colours :] = entries[network.colours :]
            matrices.append(matrix)
            biases.append(rows)
        yield layer.matrix, torch.stack(matrices).to(layer.matrix.device)
        if hasattr(layer, "bias"):
            yield layer.bias, torch.stack(biases).to(layer.matrix.device)


@cache
def _order(features: int, group: Group, move: Move) -> Tensor:
    """Features come in sets with one member per move, and a move permutes each set."""
    corners = torch.arange(4).view(2, 2)
    results = [moved(corners, member).tolist() for member in group]
    products = [results.index(moved(moved(corners, member), move).tolist()) for member in group]
    return (
        torch.arange(features).view(-1, len(group))[:, torch.tensor(products).argsort()].flatten()
    )
