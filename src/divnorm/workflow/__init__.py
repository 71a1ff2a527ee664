"""What the Snakefile and its jobs call: planning, stamps, checks and the jobs themselves."""
