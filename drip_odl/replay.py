"""Long iterations on a GPU, whose kernels take less time than Python takes to launch them."""

import threading
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

State = tuple[Tensor, ...]
_PLAIN_STEPS = 6  # they set up plans and copies of constants, and many solves need no more
_STEPS_PER_LOOK = 4


class _Recorder(threading.local):
    """Each graph takes over the last one's memory, which torch would not give back by itself."""

    def __init__(self) -> None:
        self._last: dict[torch.device, tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]] = {}

    def record(self, work: Callable[[], None], device: torch.device) -> torch.cuda.CUDAGraph:
        stream, last = self._last.get(device) or (torch.cuda.Stream(device), None)
        graph, memory = torch.cuda.CUDAGraph(), last.pool() if last else None
        # torch.cuda.graph would empty the allocator's cache every time.
        with torch.cuda.stream(stream):
            graph.capture_begin(memory, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
        self._last[device] = stream, graph
        return graph


_recorder = _Recorder()


def iterate(
    step: Callable[..., State], state: State, most: int, recordable: bool
) -> Iterator[State]:
    """`state`, then what `most` steps make of it, for the caller to look at.

    A `recordable` step only runs torch's kernels, and reads no result. On a GPU it is replayed as a
    CUDA graph, a few times between looks, so it must leave a finished state as it is. It may change
    a tensor of the state in place, but not return it at another position.
    """
    device = state[0].device
    plain = min(most, _PLAIN_STEPS) if recordable and device.type == "cuda" else most
    for _ in range(plain):
        yield state
        state = step(*state)
    yield state
    if plain == most:
        return

    def step_in_place() -> None:
        for old, new in zip(state, step(*state), strict=True):
            if new is not old:
                old.copy_(new)

    graph = _recorder.record(step_in_place, device)
    for _ in range(plain, most, _STEPS_PER_LOOK):
        for _ in range(_STEPS_PER_LOOK):
            graph.replay()
        yield state
