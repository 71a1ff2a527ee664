# snakemake --profile slurm all_figures
# The account, the partitions and the GPU type go in config/local.yaml. profiles/default applies as well.

# Snakemake's Slurm plugin waits for ever for a job that it loses sight of. The Snakefile sets DIVNORM_PYTHON.
executor: cluster-generic
cluster-generic-submit-cmd: '"$DIVNORM_PYTHON" -m divnorm.workflow.slurm submit'
cluster-generic-status-cmd: '"$DIVNORM_PYTHON" -m divnorm.workflow.slurm status'
# The Snakefile cancels its jobs as it exits. Snakemake would miss those that it is just asking about.
cluster-generic-cancel-cmd: /bin/true
seconds-between-status-checks: 30
jobs: 50  # queued or running at once
local-cores: 2  # figures and small measurements, on the login node
retries: 5
latency-wait: 60
# The short measurements of a run share one job, in which they take turns.
group-components:
  short-{run}: 1000
jobname: job.{jobid}.sh  # of its script. The usual one would hold the group's name, with a run's slashes.
set-resource-scopes:
  short_measurements: local
  # Tells the Snakefile that this profile is in use. A `config:` entry would be dropped by any --config.
  divnorm_on_cluster: local
