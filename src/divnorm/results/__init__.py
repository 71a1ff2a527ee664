"""Where each result lies, and reading it back, checked. Nothing here imports torch."""
