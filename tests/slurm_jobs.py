"""Jobs as Snakemake hands them to our Slurm commands."""

import json
from pathlib import Path

from divnorm.workflow import slurm

LAB = "--account=lab", "--partition=cpus", "--mem=100"


def submit(commands="sleep 600", output="a", **resources):
    """A job with the output of one that has failed is its retry."""
    asked = {"slurm_account": "lab", "slurm_partition": "cpus", "mem_mb": 100} | resources
    job = {"type": "single", "rule": "work", "output": [output], "threads": 1, "resources": asked}
    Path("job.sh").write_text(f"#!/bin/sh\n# properties = {json.dumps(job)}\n{commands}\n")
    return slurm.submit_or_adopt("job.sh")


def ending(cluster, job):
    return cluster.wait_for("it to end", lambda: {slurm.status(job)} - {"running"}, seconds=300).pop()
