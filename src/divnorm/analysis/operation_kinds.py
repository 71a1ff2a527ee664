"""The kinds of operation that the analyses take for a layer's ReLU. Apart, so that figures need no torch."""

ACTIVATIONS = ("relu", "leakyrelu", "relu6", "prelu", "elu", "gelu", "silu", "mish", "hardswish", "tanh")
