"""What the rules call while jobs are planned, and the jobs themselves."""
