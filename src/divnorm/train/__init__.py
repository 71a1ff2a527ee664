"""From a packed data set to a run."""
