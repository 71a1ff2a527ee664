"""One reader for each layout that source images come in."""
