import subprocess
import sys

PROGRAM = """
import gc
usual = gc.get_threshold()
from divnorm.workflow import job, wiring
with job._importing():
    pass
assert gc.isenabled() and gc.get_threshold() == usual, gc.get_threshold()
"""


def test_jobs_collect_garbage_as_often_as_python_does():
    """Each step of an L2 attack leaves two batches in a cycle. With rarer collections, one job took 20 GB."""
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
