"""What the jobs of a study are expected to cost, and the most that they could."""

from collections import defaultdict
from typing import NamedTuple

from rich.table import Table

from divnorm.spec.site import Slurm
from divnorm.workflow import costs

ATTEMPTS = 6  # `retries` in the Slurm profile, and the first
ASSUMPTIONS = (
    "These hours rest on assumptions; `divnorm doctor --slurm` times your own GPU.",
    f"They take a GPU to be an H100 that sustains {costs.EXPECTED_GPU_FLOPS / 1e12:.0f} TFLOP/s in training, and "
    f"allow at least {1000 * costs.FASTEST_STEP_SECONDS:.0f} ms for a step with its share of validation.",
    f"A core does {costs.EXPECTED_CORE_FLOPS / 1e9:.0f} GFLOP/s, or loads {costs.EXPECTED_PHOTOS_PER_CORE_SECOND} "
    f"photographs a second. Measurements keep {costs.SHARE_OF_THREADS_USED:.0%} of their cores busy.",
    f"At the paper's size, a core needs {costs.MEAN_FIELD_SAMPLE_SECONDS} s for a sample of manifolds, and "
    f"{costs.SIMULATED_LAYER_SECONDS} s to simulate a layer.",
    "Runs that have begun count in full. Core-hours include those of GPU jobs.",
)


class Request(NamedTuple):
    """Of one job of the workflow."""

    stage: str
    gpus: int
    cores: int
    expected_hours: float
    limit_hours: float


def table(requests: list[Request]) -> Table:
    stages = defaultdict(list)
    for request in requests:
        stages[request.stage].append(request)
    shown = Table("  Stage", "Jobs", "GPU-hours", "Core-hours", box=None, pad_edge=False)
    for column in shown.columns[1:]:
        column.justify = "right"
    for stage, jobs in sorted(stages.items()):
        hours = _charged(jobs, [job.expected_hours for job in jobs])
        shown.add_row(f"  {stage}", str(len(jobs)), *(f"{each:,.1f}" for each in hours))
    return shown


def totals(requests: list[Request], slurm: Slurm) -> list[str]:
    def line(hours: list[float]) -> str:
        return "{:,.1f} GPU-hours and {:,.1f} core-hours".format(*_charged(requests, hours))

    def with_retries(job: Request) -> float:
        return sum(min(job.limit_hours * 2**retry, slurm.max_minutes / 60) for retry in range(ATTEMPTS))

    return [
        f"Expected: {line([job.expected_hours for job in requests])}. Slurm charges only the time that is used.",
        f"If every job ran to its time limit: {line([job.limit_hours for job in requests])}.",
        f"The most that could be charged, if all {ATTEMPTS} attempts of every job did: "
        f"{line([with_retries(job) for job in requests])}.",
        "Only a job that is still making progress at its limit is requeued beyond that.",
    ]


def _charged(requests: list[Request], hours: list[float]) -> tuple[float, float]:
    """GPU-hours and core-hours."""
    timed = list(zip(requests, hours, strict=True))
    return sum(job.gpus * each for job, each in timed), sum(job.cores * each for job, each in timed)
