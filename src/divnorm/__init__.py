"""Divisive normalization in AlexNet: the layer, the models and the analyses of Miller et al. (2022)."""

import lazy_loader

# The package, which can be called. __init__.pyi shows type checkers the function that a call leads to.
from divnorm import measure as measure

__version__ = "0.3.0"

# The other names in __init__.pyi are loaded on first use: importing torch takes seconds, and most jobs do not need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
