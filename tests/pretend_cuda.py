"""A GPU that is not there: tensors on the CPU, labelled as cuda.

It catches mixed devices and waits for the host. Its graph does what a real one does: it repeats the recorded
operations on the same memory, and runs none of the Python around them.
"""

import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from divnorm.nn.fused import choice, cpu

CUDA = torch.device("cuda", 0)
READS = ("aten::_local_scalar_dense", "aten::nonzero", "aten::equal", "aten::masked_select")


def tensors_in(*things):
    return [each for each in tree_leaves(things) if isinstance(each, Tensor)]


def is_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


class Gpu(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.memory, self.pinned = weakref.WeakSet(), weakref.WeakSet()
        self.sync_mode, self.allocating, self.tape, self.replays = "default", False, None, 0

    def holds(self, tensor):
        return tensor.untyped_storage() in self.memory

    def wait(self, why):
        if self.sync_mode == "error" or self.tape is not None:
            raise RuntimeError(f"the host waits for the GPU in {why}")

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        inputs = [each for each in tensors_in(args, kwargs) if each.numel()]
        held = [self.holds(each) for each in inputs]
        if any(held) and any(each.dim() and not self.holds(each) for each in inputs):
            raise RuntimeError(f"{func} mixes devices")
        if any(held) and func.name() in READS:
            self.wait(func)
        result = func(*args, **(kwargs or {}))
        if any(held) or (self.allocating and not inputs):
            self.memory.update(each.untyped_storage() for each in tensors_in(result))
            if self.tape is not None and not func.is_view:
                self.tape.append((func, args, kwargs or {}, tensors_in(result)))
        return result


class Labels(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        gpu, kwargs, name = self.gpu, dict(kwargs or {}), func.__name__
        held = any(map(gpu.holds, tensors_in(args, kwargs)))
        if held and name == "__get__" and func.__self__.__name__ in ("device", "is_cuda"):
            return CUDA if func.__self__.__name__ == "device" else True
        if name == "pin_memory":
            gpu.pinned.add(args[0].untyped_storage())
            return args[0]
        if held and name in ("cpu", "tolist"):
            gpu.wait(name)
            gpu.memory.discard((copy := args[0].clone()).untyped_storage())
            return func(copy)
        if held and name in ("numpy", "__array__"):
            raise TypeError("a cuda tensor cannot become an array")
        if name == "_parse_to" or not any(map(is_cuda, [*args, kwargs.get("device")])):
            with self.allocating(held):
                return func(*args, **kwargs)
        if name in ("tensor", "as_tensor") or (name == "to" and not held):
            from_pinned = name == "to" and args[0].untyped_storage() in gpu.pinned
            if not (from_pinned and kwargs.get("non_blocking")):
                gpu.wait("a copy from the host")
        kwargs |= {"device": "cpu"} if "device" in kwargs else {}
        with self.allocating(True):
            result = func(*("cpu" if is_cuda(each) else each for each in args), **kwargs)
        if not gpu.holds(result):
            gpu.memory.add((result := result.clone()).untyped_storage())
        return result

    @contextmanager
    def allocating(self, on_gpu):
        before, self.gpu.allocating = self.gpu.allocating, on_gpu
        try:
            yield
        finally:
            self.gpu.allocating = before


class Graph:
    def __init__(self, gpu):
        self.gpu, self.tape = gpu, []

    @contextmanager
    def capture(self, **_options):
        self.gpu.tape = self.tape
        try:
            yield
        finally:
            self.gpu.tape = None

    @torch.no_grad()
    def replay(self):
        self.gpu.replays += 1
        for func, args, kwargs, places in self.tape:
            with Labels(self.gpu).allocating(True):
                results = tensors_in(func(*args, **kwargs))
            for place, result in zip(places, results, strict=True):
                place.data.copy_(result)


@contextmanager
def pretend_cuda():
    """The CPU's kernels and autocast stand in for the GPU's, and its generator draws the dropout."""
    gpu, autocast, is_autocast = Gpu(), torch.autocast, torch.is_autocast_enabled
    calls = {
        "CUDAGraph": lambda: Graph(gpu),
        "graph": Graph.capture,
        "Stream": object,
        "stream": nullcontext,
        "synchronize": lambda: gpu.wait("synchronize"),
        "current_device": lambda: 0,
        "get_device_name": lambda _device: "a pretended GPU",
        "get_rng_state": lambda _device: None,
        "set_rng_state": lambda _state, _device: None,
        "default_generators": [SimpleNamespace(clone_state=object, graphsafe_set_state=id)],
        "get_sync_debug_mode": lambda: gpu.sync_mode,
        "set_sync_debug_mode": lambda mode: setattr(gpu, "sync_mode", mode),
    }
    with pytest.MonkeyPatch.context() as patch, gpu, Labels(gpu):
        for name, call in calls.items():
            patch.setattr(torch.cuda, name, call)
        patch.setattr(torch, "autocast", lambda _kind, *args, **kwargs: autocast("cpu", *args, **kwargs))
        patch.setattr(torch, "is_autocast_enabled", lambda _kind="cpu": is_autocast("cpu"))
        patch.setattr(choice, "_checked", lambda *_: cpu)
        yield gpu
