"""Manifold capacity, by mean-field theory and by simulation. The method is in docs/manifolds.md."""
