"""Benchmarks. Each module runs by itself, as ``python -m divnorm.bench.<name>``."""
