"""The processes that `torchrun` starts. Without it, the team is this one process."""

import atexit
import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

from drip_odl.errors import InputError


@contextmanager
def joined() -> Iterator[None]:
    if not distributed.is_torchelastic_launched() or os.environ["WORLD_SIZE"] == "1":
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    # Imported later, as torch's optimisers do, its default arguments keep the group for ever.
    importlib.import_module("torch.distributed.nn")
    # After a restart, torchrun's store still holds the addresses of the processes that died.
    store, own, count = next(distributed.rendezvous("env://"))
    store = distributed.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    # NCCL refuses processes that share a GPU.
    own_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    backend = "cpu:gloo,cuda:nccl" if own_gpus else "gloo"
    distributed.init_process_group(backend, store=store, rank=own, world_size=count)
    atexit.register(_leave)  # until then, an exception may hold the network, and that the group
    try:
        yield
    except RuntimeError as error:
        if "gloo" not in str(error).lower() and not isinstance(error, distributed.DistError):
            raise
        raise InputError(
            "Another process of this run has ended. Start again with --resume."
        ) from error


def _leave() -> None:
    """The group's threads end with its last reference. If they outlive Python, they abort it."""
    gc.collect()
    distributed.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def leads() -> bool:
    """Only the first process prints and writes."""
    return rank() == 0


def share(count: int) -> slice:
    """This process's part of `count` things."""
    return slice(rank() * count // size(), (rank() + 1) * count // size())


def greatest(*values: float) -> list[float]:
    """Each over all processes, which must all ask."""
    if size() == 1:
        return list(values)
    found = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(found, distributed.ReduceOp.MAX)
    return found.tolist()


def gathered(message: bytes) -> list[bytes]:
    """Every process's message for the first; nothing for the others."""
    length = 8 + int(greatest(len(message))[0])
    framed = (len(message).to_bytes(8, "little") + message).ljust(length)
    own: Tensor = torch.frombuffer(bytearray(framed), dtype=torch.uint8)
    parts = [torch.empty_like(own) for _ in range(size())] if leads() else []
    distributed.gather(own, parts or None, dst=0)
    contents = (part.numpy().tobytes() for part in parts)
    return [content[8 : 8 + int.from_bytes(content[:8], "little")] for content in contents]
