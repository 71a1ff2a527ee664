"""Our own kernels: equation 1 in one pass that keeps only its input, and the pool after a batch norm."""
