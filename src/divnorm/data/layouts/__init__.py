"""The layouts that source images come in: a module for each, and `find`, which tells them apart."""
