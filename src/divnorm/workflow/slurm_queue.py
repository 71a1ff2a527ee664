"""What Slurm says about jobs. A job is known by its id, followed by `;CLUSTER` if a cluster was named."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

GONE = "GONE FROM THE QUEUE"
OUTAGES = (
    "Unable to contact slurm controller",
    "Socket timed out",
    "Zero Bytes were transmitted",
    "in standby mode",
    "Unexpected message received",
)
_MAY_BE_THE_NODE = {"BOOT_FAIL", "FAILED", "NODE_FAIL", "TIMEOUT", GONE}
_FAILED = {*_MAY_BE_THE_NODE, "CANCELLED", "DEADLINE", "OUT_OF_MEMORY", "PREEMPTED"}
USUAL_REASONS = {"None", "Priority", "Resources", "BeginTime", "Prolog", "Cleaning", "SchedDefer"}
# Reasons that lie in the request itself. Limits on all of a user's or an account's jobs may pass as those jobs end.
# InvalidAccount is left out, since Slurm 23.11 without accounting says that of healthy jobs.
_OVER_A_LIMIT = re.compile(
    r"Partition(TimeLimit|Config)|MaxMemPerLimit|BadConstraints|InvalidQOS|(Account|QOS)NotAllowed"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+|Job's (account|QOS) not .*"
)
# After a fault of the node. A hold by a person is theirs to lift.
_HELD_BY_SLURM = re.compile(r".* requeued held|job requeued in held state|JobHoldMaxRequeue")


class NoAnswer(Exception):
    """squeue failed, which says nothing about any job."""

    @property
    def is_outage(self) -> bool:
        return any(outage in str(self) for outage in OUTAGES)


class Entry(NamedTuple):
    state: str = GONE
    reason: str = ""
    partitions: str = ""
    node: str = ""
    name: str = ""
    script: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _FAILED or self.state == "COMPLETED"

    @property
    def may_be_the_nodes_fault(self) -> bool:
        return self.state in _MAY_BE_THE_NODE

    @property
    def waits_for(self) -> str:
        """Empty unless the job waits."""
        if self.has_ended or self.state in ("RUNNING", "CONFIGURING", "COMPLETING"):
            return ""
        return self.reason if self.state in ("PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT") else self.state

    @property
    def is_over_a_limit(self) -> bool:
        """With several partitions, the reason may hold for only one of them."""
        return "," not in self.partitions and bool(_OVER_A_LIMIT.fullmatch(self.waits_for))

    @property
    def is_held_by_slurm(self) -> bool:
        return bool(_HELD_BY_SLURM.fullmatch(self.waits_for))


def look_up(jobs: Iterable[str]) -> dict[str, Entry]:
    """With one call of squeue for each cluster."""
    found: dict[str, Entry] = {}
    for cluster, numbers in _by_cluster(jobs):
        listing = _listing(cluster)
        found |= {job: listing.get(number, Entry()) for job, number in numbers.items()}
    return found


def jobs_of(script: str, clusters: str = "") -> list[str]:
    """Those that were submitted from a file of this name. `clusters` is the value of sbatch's option."""
    return [
        f"{number};{cluster}".rstrip(";")
        for cluster in clusters.split(",")
        for number, entry in _listing([f"--clusters={cluster}"] if cluster else []).items()
        if script in entry.script
    ]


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
    columns = "job|%i|%T|%r|%P|%N|%j|%o"
    options = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}", f"--format={columns}", *cluster]
    try:
        done = subprocess.run(
            ["squeue", *options], capture_output=True, text=True, errors="replace", timeout=120, env=_unfiltered()
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoAnswer(str(error) if isinstance(error, OSError) else OUTAGES[0]) from error
    if done.returncode:
        raise NoAnswer(done.stderr.strip())
    rows = re.findall(r"job\|(\d+)\|(\w+)\|(.*?)\|(.*?)\|(.*?)\|(.*?)\|(.*)", done.stdout)
    return {number: Entry(*fields) for number, *fields in rows}


def _unfiltered() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
