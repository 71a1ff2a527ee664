"""Compile the CUDA kernels for an H100, which needs no GPU, and print what each of their threads uses."""

import re
import subprocess
import tempfile

import triton
from triton.backends.compiler import GPUTarget

from divnorm.nn.fused import cuda_kernels as kernels


def resources(kernel, *, as_in_training, **options):
    """Triton specialises a kernel for arguments that are 1 or multiples of 16. Otherwise it needs most registers."""
    constants = {"RELU": True, "EXACT": not as_in_training} | ({"inner": 1} if as_in_training else {})
    kinds = dict.fromkeys(["a", "b", "d_a", "d_b"], "*bf16" if as_in_training else "*fp32")
    kinds |= dict.fromkeys(["positions", "channels", "inner", "programs"], "i32") | dict.fromkeys(
        constants, "constexpr"
    )
    signature = {name: kinds.get(name, "*fp32") for name in kernel.arg_names}
    aligned = {
        (place,): [["tt.divisibility", 16]]
        for place, kind in enumerate(signature.values())
        if kind.startswith("*") or (kind == "i32" and as_in_training)
    }
    constants = {name: value for name, value in constants.items() if name in signature}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
    assert ("mma" in compiled.asm["ptx"]) == ("a" in signature)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(compiled.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()


if __name__ == "__main__":
    print("kernel, case, registers, bytes spilled")
    for kernel in (kernels.forward, kernels.backward_local, kernels.backward_pooled):
        print(kernel.__name__, "training", *resources(kernel, as_in_training=True, **kernels.options(1)))
        print(kernel.__name__, "general", *resources(kernel, as_in_training=False, **kernels.options(49)))
    for kernel in (kernels.fill_band, kernels.backward_values):
        print(kernel.__name__, "general", *resources(kernel, as_in_training=False))
