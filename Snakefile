"""From raw images to the paper's figures and a verdict on its claims. docs/architecture.md explains the rules."""

from snakemake.utils import min_version

from divnorm.analysis.layers import ACTIVATIONS
from divnorm.spec.families import all_but_lrn, divisive_alexnets, exactly, family, or_pretrained
from divnorm.workflow import costs
from divnorm.workflow.code_hash import code_of
from divnorm.workflow.study_files import StudyFiles

min_version("9.27")

# Reads the study: --config study=NAME, --configfile FILE, or config/local.yaml. See config/README.md.
study = StudyFiles(workflow, config, release="0.3.0")
ENVIRONMENT = "../../envs/divnorm.yaml"
LIGHT = {"gpu": 0, "mem_mb": 2000, "runtime": 10}


rule all_figures:
    default_target: True
    input:
        study.targets.tables_and_figures,
        study.path("claims.csv"),
        study.path("report.html"),


include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/measure.smk"
include: "workflow/rules/draw.smk"
include: "workflow/rules/beyond.smk"
include: "workflow/rules/conclude.smk"
include: "workflow/rules/own.smk"
include: "workflow/rules/targets.smk"
include: "workflow/rules/archive.smk"


onstart:
    study.before_jobs()


onsuccess:
    study.after_jobs()


onerror:
    study.after_jobs()
