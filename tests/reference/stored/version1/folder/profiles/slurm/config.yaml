# snakemake --profile slurm all_figures
# The account, the partitions and the GPU type go in config/local.yaml. profiles/default applies as well.
executor: slurm
jobs: 50  # queued or running at once
local-cores: 2  # figures and small measurements, on the login node
retries: 5
latency-wait: 60
slurm-requeue: true
# With sacct and no accounting, a cancelled job is waited for for ever.
slurm-status-command: squeue
# Tells the Snakefile that this profile is in use, which makes `paper` the default study. A `config:` entry
# would be dropped by any --config on the command line.
set-resource-scopes:
  divnorm_on_cluster: local
