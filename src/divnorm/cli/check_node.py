"""The job that goes before all training on a cluster: those of the doctor's checks that would fail every run."""

import sys
from functools import partial
from pathlib import Path

from divnorm.cli.node_checks import Node
from divnorm.cli.site_checks import locks
from divnorm.results.plan import Plan
from divnorm.workflow.frozen import frozen_study
from divnorm.workflow.logs import as_job, log, log_to

if __name__ == "__main__":
    with as_job():
        log_to(Path(sys.argv[1]))
        plan = Plan(frozen_study())
        node, locking = Node(plan), partial(locks, plan.study.results_dir, "results_dir")
        for check in (locking, node.device, node.precision, node.save_and_resume):
            log.info("ok: %s", check())
