"""The largest image, and the longest run."""

from collections.abc import Iterator
from functools import partial

import psutil
import torch
from drip_odl.operators import limited_angle

from benchmarks.timing import Row, peak_gigabytes, timed
from drip_odl import fit_data, load, wrap
from drip_odl.images.metrics import psnr
from drip_odl.images.phantoms import phantoms
from drip_odl.images.simulate import measure


def rows() -> Iterator[Row]:
    yield _many_calls()
    truth, A = phantoms(1, (1024, 1024), 5), wrap(limited_angle(1024, 360))
    data, _ = measure(A, truth, 0.02, torch.Generator().manual_seed(0))
    for projector in ("fourier", "astra"):
        with peak_gigabytes() as peak:
            seconds, result = timed(partial(load("ct").reconstruct, wrap(A, projector), data))
        found = f"{seconds:.0f} s, {peak():.1f} GB, {float(psnr(result.image, truth)):.2f} dB"
        yield Row(f"1024², 360 views, {projector}", found, "8 GB", peak() < 8 and bool(result.fits))


def _many_calls() -> Row:
    A, model, sizes = wrap(limited_angle(32, 12)), load("ct"), []
    for call in range(10_000):
        data = A(torch.rand(1 + call % 5, 1, 32, 32)).requires_grad_()
        fit_data(A, data).image.sum().backward()
        if call % 20 == 0:
            model.reconstruct(A, data, 0.1)
        if call in (999, 9999):
            sizes.append(psutil.Process().memory_info().rss / 1e6)
    growth = sizes[1] - sizes[0]
    return Row("Memory from call 1,000 to 10,000", f"{growth:+.0f} MB", "20 MB", growth < 20)
