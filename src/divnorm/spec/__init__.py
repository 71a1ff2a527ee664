"""What a study is: its settings, data sets, models and recipes. Nothing here reads a result."""
