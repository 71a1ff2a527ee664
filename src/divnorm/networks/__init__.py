"""Building a network from a recipe, loading a trained one, and choosing the hardware that runs it."""
