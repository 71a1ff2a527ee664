# snakemake --profile slurm all_figures
# The account, the partitions and the GPU type go in config/local.yaml. profiles/default applies as well.

# Snakemake's Slurm plugin waits for ever for a job that it loses sight of. The Snakefile sets DIVNORM_PYTHON.
executor: cluster-generic
cluster-generic-submit-cmd: '"$DIVNORM_PYTHON" -m divnorm.workflow.slurm submit'
cluster-generic-status-cmd: '"$DIVNORM_PYTHON" -m divnorm.workflow.slurm status'
cluster-generic-cancel-cmd: scancel
seconds-between-status-checks: 30
jobs: 50  # queued or running at once
local-cores: 2  # figures and small measurements, on the login node
retries: 5
latency-wait: 60
# Tells the Snakefile that this profile is in use, which makes `paper` the default study. A `config:` entry
# would be dropped by any --config on the command line.
set-resource-scopes:
  divnorm_on_cluster: local
  divnorm_submits: local
