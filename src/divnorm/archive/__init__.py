"""A study as a workflow folder that can be handed over: what goes into it, and what must stay out."""
