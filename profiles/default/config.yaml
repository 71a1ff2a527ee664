cores: all
# A killed job is simply run again: outputs are written whole or not at all, and training resumes.
rerun-incomplete: true
keep-going: true
scheduler: greedy
