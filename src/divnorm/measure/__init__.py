"""From a run to tidy CSV files: one module for each measurement."""
