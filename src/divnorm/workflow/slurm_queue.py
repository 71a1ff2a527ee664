"""What Slurm says about jobs. A job is known by its id, followed by `;CLUSTER` if a cluster was named."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

GONE = "GONE FROM THE QUEUE"
OUTAGES = "Unable to contact slurm controller", "Socket timed out", "Zero Bytes were transmitted", "in standby mode"
_FAILED = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT", GONE}
# Reasons that lie in the request itself. Limits on all of a user's or an account's jobs pass as those jobs end.
_OVER_A_LIMIT = re.compile(
    r"Partition(TimeLimit|Config)|MaxMemPerLimit|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)
# After a fault of the node. A hold by a person is theirs to lift.
_HELD_BY_SLURM = {"launch failed requeued held", "job requeued in held state", "JobHoldMaxRequeue"}


class NoAnswer(Exception):
    """squeue failed, which says nothing about any job."""


class Entry(NamedTuple):
    state: str = GONE
    reason: str = ""
    partitions: str = ""
    name: str = ""

    @property
    def has_failed(self) -> bool:
        return self.state in _FAILED

    @property
    def has_ended(self) -> bool:
        return self.has_failed or self.state == "COMPLETED"

    @property
    def is_over_a_limit(self) -> bool:
        """With several partitions, the reason may hold for only one of them."""
        return self.state == "PENDING" and "," not in self.partitions and bool(_OVER_A_LIMIT.fullmatch(self.reason))

    @property
    def is_held_by_slurm(self) -> bool:
        return self.state in ("PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT") and self.reason in _HELD_BY_SLURM


def look_up(jobs: Iterable[str]) -> dict[str, Entry]:
    """With one call of squeue for each cluster."""
    found: dict[str, Entry] = {}
    for cluster, numbers in _by_cluster(jobs):
        listing = _listing(cluster)
        found |= {job: listing.get(number, Entry()) for job, number in numbers.items()}
    return found


def cancel(jobs: Iterable[str]) -> None:
    for cluster, numbers in _by_cluster(jobs):
        subprocess.run(["scancel", *cluster, *numbers.values()], stdout=subprocess.DEVNULL, env=_unfiltered())


def _by_cluster(jobs: Iterable[str]) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The option that names a cluster, and the numbers of its jobs."""
    clusters: dict[str, dict[str, str]] = defaultdict(dict)
    for job in jobs:
        number, _, cluster = job.partition(";")
        clusters[cluster][job] = number
    for cluster, numbers in clusters.items():
        yield [f"--clusters={cluster}"] if cluster else [], numbers


def _listing(cluster: list[str]) -> dict[str, Entry]:
    """Each line is marked, since sites add greetings."""
    options = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=job|%i|%T|%r|%P|%j", *cluster]
    try:
        done = subprocess.run(
            ["squeue", *options], capture_output=True, text=True, errors="replace", timeout=120, env=_unfiltered()
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoAnswer(str(error) if isinstance(error, OSError) else OUTAGES[0]) from error
    if done.returncode:
        raise NoAnswer(done.stderr.strip())
    rows = re.findall(r"job\|(\d+)\|(\w+)\|(.*?)\|(.*?)\|(.*)", done.stdout)
    return {number: Entry(*fields) for number, *fields in rows}


def _unfiltered() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
