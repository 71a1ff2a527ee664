"""One job that Slurm loses in every way, on a site with rules of its own."""

import os
import re
import subprocess

import pytest
from project import Project

from divnorm import __version__

THREADS = os.cpu_count() + 1  # more than the login node has
SNAKEFILE = f"""
from divnorm.workflow.costs import Cost
from divnorm.workflow.study_files import StudyFiles

study = StudyFiles(workflow, config, release="{__version__}")

rule work:
    output: "{{dataset}}.txt"
    threads: {THREADS}
    resources: **study.resources(lambda *_: Cost(1, 60), gpu=True, warning=True)
    shell: "until test -e go; do sleep 0.2; done; env > {{output}}"
"""
COMMAND = (
    *("shapes32.txt", "--profile", "slurm", "--seconds-between-status-checks", "1"),
    *("--default-resources", "slurm_account=lab", "slurm_partition=gpus", "qos=long", "slurm_extra='--comment=mine'"),
    "--printshellcmds",  # for Snakemake's own output
)


@pytest.mark.slurm
@pytest.mark.parametrize("accounting", [False, True], ids=["without accounting", "with accounting"])
def test_no_job_is_waited_for_in_vain(start_cluster, accounting, tmp_path):
    cluster = start_cluster(accounting=accounting, cpus=THREADS)
    project = Project.fresh(tmp_path)
    project.prefix = cluster.within(project.folder)
    (project / "Snakefile").write_text(SNAKEFILE)
    project.write("tiny.yaml", extends="demo", device="cuda")
    project.write("config/local.yaml", slurm={"gpu_options": "--constraint=fast --gres=gpu:toy-80gb:1"})
    log = project / "snakemake.log"
    with log.open("w") as file:
        snakemake = project.start(*COMMAND, stdout=file, stderr=subprocess.STDOUT)

    def submitted():
        return re.findall(r"external jobid '(\d+)'", log.read_text())

    def attempt(number):
        cluster.wait_for(f"attempt {number}", lambda: len(submitted()) >= number or snakemake.poll())
        assert len(submitted()) == number, log.read_text()
        cluster.wait_for("it to start", lambda: cluster.job(submitted()[-1])["JobState"] == "RUNNING")
        return submitted()[-1]

    job = attempt(1)
    asked = cluster.job(job)
    assert [asked[name] for name in ("Account", "Partition", "Features", "Comment")] == ["lab", "gpus", "fast", "mine"]
    assert asked["TresPerNode"].endswith("gpu:toy-80gb:1") and "TresPerJob" not in asked
    assert int(asked["NumCPUs"]) == THREADS and (asked["QOS"] == "long" or not accounting)
    assert not cluster("squeue", "--noheader")  # the partition is hidden
    cluster("scancel", job)

    job = attempt(2)
    lost = cluster.job(job)["NodeList"]
    cluster("scontrol", "update", f"JobId={job}", "Requeue=0")
    cluster("scontrol", "update", f"NodeName={lost}", "State=DOWN", "Reason=test")
    cluster("scontrol", "update", f"NodeName={lost}", "State=RESUME")

    third = cluster.job(attempt(3))
    assert third["ExcNodeList"] == lost
    cluster("sbatch", "--partition=urgent", f"--nodelist={third['NodeList']}", "--exclusive", "--wrap=true")

    attempt(4)
    outages = log.read_text().count("does not answer")
    cluster("scontrol", "shutdown", "slurmctld")
    (cluster.state / "outage").touch()
    polls = (cluster.state / "polls").read_text()
    cluster.wait_for("squeue to fail six times", lambda: len((cluster.state / "polls").read_text()) > len(polls) + 6)
    assert log.read_text().count("does not answer") == outages + 1
    (cluster.state / "outage").unlink()
    cluster("slurmctld", "-c")  # without its memory of any job

    # The last attempt succeeds, and has left the queue by the time that Snakemake looks.
    job = attempt(5)
    node = cluster.job(job)["NodeList"]
    (cluster.state / "pause").touch()
    (project / "go").touch()
    cluster.wait_for("it to end", lambda: cluster.job(job)["JobState"] == "COMPLETED")
    cluster("slurmctld", "-c")
    cluster.wait_for("an empty queue", lambda: "No jobs" in cluster("scontrol", "show", "jobs", check=False))
    (cluster.state / "pause").unlink()

    assert snakemake.wait(timeout=240) == 0 and len(submitted()) == 5, log.read_text()
    endings = re.findall(r"Slurm job \d+: (.*?)(?: on the node n\d)?\. Its log", log.read_text())
    assert endings == ["CANCELLED", "NODE_FAIL", "PREEMPTED", "GONE FROM THE QUEUE"]
    seen = (project / "shapes32.txt").read_text().splitlines()
    assert {f"SLURM_TMPDIR={cluster.state}/{node}/disk", f"SLURM_CONF={cluster.state}/slurm.conf"} <= set(seen)
