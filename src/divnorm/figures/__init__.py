"""One module for each family of figures. Nothing here imports torch."""
