"""Reading a study's results, and its tables. Nothing here imports torch."""
