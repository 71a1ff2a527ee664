"""Calls the function that the rule's `params.code` names, on the rule's inputs."""

import os
import sys

sys.path.append(os.environ["DIVNORM_PACKAGE"])  # a conda environment has only the dependencies

from divnorm.workflow.draw import main

main(snakemake)  # noqa: F821 (Snakemake defines it)
