"""A stack's slices shared among the processes that `torchrun` starts."""

import json
from collections.abc import Callable, Container, Iterator

import safetensors.torch
from torch import Tensor

from drip_odl import team
from drip_odl.errors import InputError
from drip_odl.tomography.reconstruction import Plan
from drip_odl.tomography.result import ScanResult, joined
from drip_odl.tomography.volume import Volume


def shared_blocks(
    work: Plan, slices: range, detailed: Container[int], stopped: Callable[[], bool]
) -> Iterator[ScanResult]:
    """In order, for the first process. The others only compute, and get nothing."""
    if team.size() > 1 and isinstance(work, Volume):
        raise InputError("A 3D data fit runs in one process. Start it without torchrun.")
    if team.size() == 1:
        blocks = work.blocks(slices, detailed)
        while not stopped() and (block := next(blocks, None)):
            yield block
        return
    per_round = team.size() * work.slices_per_pass
    for first in range(0, len(slices), per_round):
        if team.greatest(stopped())[0]:
            return
        turn = slices[first : first + per_round]
        own = list(work.blocks(turn[team.share(len(turn))], detailed))
        yield from map(_decoded, filter(None, team.gathered(_encoded(joined(own)) if own else b"")))


def _encoded(block: ScanResult) -> bytes:
    tensors = {
        k: v.cpu().contiguous().clone() for k, v in vars(block).items() if isinstance(v, Tensor)
    }
    return json.dumps(block.report).encode() + b"\n" + safetensors.torch.save(tensors)


def _decoded(message: bytes) -> ScanResult:
    report, _, tensors = message.partition(b"\n")
    return ScanResult(**safetensors.torch.load(tensors), report=json.loads(report))
