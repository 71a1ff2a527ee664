"""Replaying a step of training as a CUDA graph: one launch instead of more than a hundred."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], None]  # on images and labels
State = Mapping[str, Sequence[Tensor]]  # all that a step changes, by kind

TRIALS = 2
# Of what a step changes. The order of a GPU's sums moves it by far less, and a stale input or dropout mask by far more.
TOLERANCE = 0.05


def checked_graph(step: Step, state: Callable[[], State], images: Tensor, labels: Tensor) -> Step:
    """`step` for batches of this shape. Raises RuntimeError if it cannot be captured, or its replay differs from it.

    Either way the state is left as it was. The random generators are not: seed them before each step.
    """
    saved = _copy(state())
    try:
        replay = _captured(step, images, labels)
        for trial in range(1, TRIALS + 1):
            _compare(step, replay, state, (images.roll(trial, dims=3), labels.roll(trial)), seed=trial)
    finally:
        _restore(state(), saved)
    return replay


def _captured(step: Step, images: Tensor, labels: Tensor) -> Step:
    places, graph, stream = (images.clone(), labels.clone()), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    spare = generator.clone_state()
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(stream):
            step(*places)  # compiles the kernels and chooses the convolutions' algorithms
            with _waiting_is_an_error():  # as it would be in a capture, which is harder to recover from
                step(*places)
            # Thread-local, since the loader's thread pins memory meanwhile.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                step(*places)
    except RuntimeError:
        generator.graphsafe_set_state(spare)  # after a failed capture, the old state may refuse to draw
        raise
    finally:
        torch.cuda.synchronize()

    def replay(*batch: Tensor) -> None:
        for place, tensor in zip(places, batch, strict=True):
            place.copy_(tensor)
        graph.replay()

    return replay


@contextmanager
def _waiting_is_an_error() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


def _compare(step: Step, replay: Step, state: Callable[[], State], batch: tuple[Tensor, Tensor], seed: int) -> None:
    before = _copy(state())
    torch.manual_seed(seed)
    step(*batch)
    expected = _copy(state())
    _restore(state(), before)
    torch.manual_seed(seed)
    replay(*batch)
    for kind, found in state().items():
        gap, change = _distance(found, expected[kind]), _distance(before[kind], expected[kind])
        if not gap <= TOLERANCE * change:
            raise RuntimeError(
                f"a replay's {kind} are {gap:.2g} from those of a step, which moves them by {change:.2g}"
            )


@torch.no_grad()
def _distance(these: Sequence[Tensor], those: Sequence[Tensor]) -> float:
    squares = [(one - other).double().square().sum().item() for one, other in zip(these, those, strict=True)]
    return float(sum(squares) ** 0.5)


def _copy(state: State) -> State:
    return {kind: [tensor.detach().clone() for tensor in tensors] for kind, tensors in state.items()}


@torch.no_grad()
def _restore(state: State, saved: State) -> None:
    for kind, tensors in state.items():
        for tensor, value in zip(tensors, saved[kind], strict=True):
            tensor.copy_(value)
