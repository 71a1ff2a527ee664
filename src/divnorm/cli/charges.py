"""What the jobs of a study are expected to cost."""

from collections import defaultdict

from rich.table import Table

from divnorm.cli.planned_jobs import PlannedJob
from divnorm.workflow import costs

ASSUMPTIONS = (
    "These hours are estimates. `divnorm doctor` times your own GPU, and `divnorm doctor --slurm` times a node's GPU.",
    "The GPU is assumed to be an H100. There, a training step of the paper's models took "
    f"{1000 * costs.STEP_SECONDS['cifar100']:.1f} ms on CIFAR-100 and {1000 * costs.STEP_SECONDS['imagenet']:.1f} ms "
    f"on ImageNet. An epoch took {costs.EPOCH_OVER_STEPS - 1:.0%} longer than its steps.",
    "Runs that train together decode each image only once. The GPU-hours count no saving for that, or for code that "
    "is newer than those timings.",
    f"A core does {costs.EXPECTED_CORE_FLOPS / 1e9:.0f} GFLOP/s, or loads {costs.EXPECTED_PHOTOS_PER_CORE_SECOND:,} "
    f"photographs a second. A measurement with several cores keeps {costs.SHARE_OF_THREADS_USED:.0%} of them busy.",
    f"At the paper's size, a core needs {costs.MEAN_FIELD_SAMPLE_SECONDS} s for a sample of manifolds, and "
    f"{costs.SIMULATED_LAYER_SECONDS} s to simulate a layer.",
    "A partly trained run counts as a whole run. The core-hours include the cores of GPU jobs.",
)


def table(jobs: list[PlannedJob]) -> Table:
    stages = defaultdict(list)
    for job in jobs:
        stages[job.stage].append(job)
    shown = Table("  Stage", "Jobs", "GPU-hours", "Core-hours", box=None, pad_edge=False)
    for column in shown.columns[1:]:
        column.justify = "right"
    for stage, own in sorted(stages.items()):
        shown.add_row(f"  {stage}", str(len(own)), *(f"{each:,.1f}" for each in _charged(own)))
    return shown


def total(jobs: list[PlannedJob]) -> str:
    return "Expected: {:,.1f} GPU-hours and {:,.1f} core-hours.".format(*_charged(jobs))


def _charged(jobs: list[PlannedJob]) -> tuple[float, float]:
    """GPU-hours and core-hours."""
    timed = [(job.need, job.expected_seconds / 3600) for job in jobs]
    return sum(need.gpus * hours for need, hours in timed), sum(need.cores * hours for need, hours in timed)
