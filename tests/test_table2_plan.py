"""The commands of results/recorded/table2 train the runs that its plan lists."""

import subprocess

from helpers import ROOT

from divnorm.results.plan import Plan
from divnorm.spec.load import load_study

EIGHT = {"NoNorm", "Batch", "Group", "Layer", "Divisive", "DivisiveBatch", "DivisiveGroup", "DivisiveLayer"}
PLANNED = [
    ("authors-code", {"NoNorm", "Batch"}, [0]),
    ("pilot", {"DivisiveBatch"}, [6]),
    ("pilot", {"Batch", "DivisiveBatch"}, range(1, 7)),
    ("authors-code", {"Layer", "DivisiveLayer"}, range(3)),
    ("authors-code", EIGHT, [0]),
    ("pilot", EIGHT - {"Batch", "DivisiveBatch"}, range(1, 7)),
]


def test_each_command_trains_one_line_of_the_plan():
    script = (ROOT / "results/recorded/table2/README.md").read_text().partition("```sh\n")[2].partition("```")[0]
    printing = 'snakemake() { printf "%s\\t" "$@"; echo; }\n'
    commands = subprocess.run(["bash", "-c", printing + script], capture_output=True, text=True, check=True).stdout
    for command, (name, models, seeds) in zip(commands.splitlines(), PLANNED, strict=True):
        settings = command.strip().partition("--config\t")[2].split("\t")
        own, whole = (
            Plan(load_study(ROOT / "config", [], each, with_local=False)) for each in (settings, settings[:1])
        )
        wanted = {run.id for run in whole.main_runs["cifar100"] if run.model in models and run.seed in seeds}
        assert own.study.name == name and set(own.runs) == wanted and len(wanted) == len(models) * len(seeds)
