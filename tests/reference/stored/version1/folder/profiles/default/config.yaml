cores: all
# Stamps carry code and settings. Snakemake's other triggers fire on changes that do not matter.
rerun-triggers: mtime
# A killed job is simply run again: outputs are written whole or not at all, and training resumes.
rerun-incomplete: true
keep-going: true
scheduler: greedy
