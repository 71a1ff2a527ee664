cores: all
# A killed job is simply run again: outputs are written whole or not at all, and training resumes.
rerun-incomplete: true
keep-going: true
scheduler: greedy
# Snakemake reads --configfile and --config before the Snakefile, and its errors name no file or line. This comes first.
__use_yte__: true
__definitions__:
  - from divnorm.workflow.arguments import check_arguments; check_arguments()
