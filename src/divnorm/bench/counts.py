"""Counting the operations of a task. On a GPU each is a launch, which takes the host longer than most take to run."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

# The fused layer's two operators count as the kernels that they launch on a GPU.
LAUNCHES = {"divnorm::forward": 2, "divnorm::backward": 4}
_NO_WORK = ("aten::empty", "aten::new_empty", "aten::_unsafe_view", "aten::is_pinned", "aten::_pin_memory")


def operations(task: Callable[[], object]) -> Counter[str]:
    """By name. Views and allocations do not count."""
    with _Counting() as counting:
        task()
    return counting.found


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view and not func.name().startswith(_NO_WORK):
            self.found[func.name()] += LAUNCHES.get(func.name(), 1)
        return func(*args, **(kwargs or {}))
