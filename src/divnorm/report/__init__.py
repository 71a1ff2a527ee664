"""The tables and the report. Nothing here imports torch."""
