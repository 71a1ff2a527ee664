"""A study's settings: their types, their files, and how those combine."""
