"""Continuing a blurred picture past its edges, so that it wraps around without a jump."""

import math

import torch
from torch import Tensor

_TYPICAL_STEP = 0.1  # between neighbouring pixels of a sharp photograph, relative to its brightness
_LEAST_CONTEXT = 12  # rows at each end that the continuation is predicted from


def made_periodic(
    picture: Tensor, transfer: Tensor, period: tuple[int, ...], sigma: float, reach: int
) -> Tensor:
    """`picture`, (colours, rows, columns), extended to `period` for the blur with this rfft2.

    The added rows and columns are the most likely blurred and noisy ones, for sharp images with
    a 1/f² spectrum. Mirroring or fading them in would leave details that no blurred image has,
    and the data fit would turn those into ripples.
    """
    rows, columns = picture.shape[1:]
    mean = picture.mean((1, 2), keepdim=True)
    squares = [(2 * torch.sin(math.pi * torch.arange(n) / n)).double() ** 2 for n in period]
    sharp = (_TYPICAL_STEP * float(picture.abs().mean())) ** 2 / (
        squares[0][:, None] + squares[1][: transfer.shape[1]] + 1e-3
    )
    # The floor keeps the solves below well posed for data without noise.
    power = transfer.abs().square() * sharp + max(sigma**2, 1e-10 * float(sharp.max()), 1e-30)
    covariance, context = torch.fft.irfft2(power, s=period), max(_LEAST_CONTEXT, reach)

    # A rough bridge across the columns, only so that the rows can be continued by FFT.
    centred = (picture - mean).cpu().double()
    share = torch.linspace(0, 1, period[1] - columns + 2, dtype=torch.float64)[1:-1]
    bridged = torch.cat([centred, centred[..., -1:].lerp(centred[..., :1], share)], dim=2)
    tall = torch.cat([centred, _next_rows(bridged, covariance, context)[..., :columns]], dim=1)
    whole = torch.cat([tall, _next_rows(tall.mT, covariance.T, context).mT], dim=2)
    noise = torch.randn(whole.shape, generator=torch.Generator().manual_seed(0))
    noise[:, :rows, :columns] = 0
    return (whole + sigma * noise).to(picture) + mean


def _next_rows(known: Tensor, covariance: Tensor, context: int) -> Tensor:
    """The conditional mean of the rows up to the period: one small solve per frequency."""
    rows, period = known.shape[1], len(covariance)
    near = torch.arange(rows)
    near = near[(near < context) | (near >= rows - context)]
    by_distance = torch.fft.rfft(covariance).T

    def between(these: Tensor) -> Tensor:
        return by_distance[:, (these[:, None] - near) % period]

    values = torch.fft.rfft(known[:, near]).permute(2, 1, 0)
    factor = torch.linalg.cholesky(between(near))
    predicted = between(torch.arange(rows, period)) @ torch.cholesky_solve(values, factor)
    return torch.fft.irfft(predicted.permute(2, 1, 0), n=known.shape[2])
