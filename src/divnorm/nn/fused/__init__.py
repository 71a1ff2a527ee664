"""Equation 1 in one pass over the activations, with a backward pass that keeps only the input."""
