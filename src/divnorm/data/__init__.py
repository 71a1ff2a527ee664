"""From source images to packed data sets, and from those to batches."""
