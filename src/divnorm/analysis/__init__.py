"""The mathematics of the paper's analyses: arrays in, numbers out."""

import lazy_loader

# The names in __init__.pyi are loaded on first use, so that a job pays only for the analysis it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
