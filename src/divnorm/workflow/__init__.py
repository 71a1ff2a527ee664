"""What the rules call while jobs are planned, and the jobs themselves."""

import gc

# Before a job imports its libraries, which would set off hundreds of collections.
gc.set_threshold(100_000)
