"""Source images: a reader for each layout, and `detect`, which finds the right one."""
