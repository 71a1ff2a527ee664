"""Today's Snakefile, read in this process, for tests that make things without starting Snakemake's jobs."""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from helpers import ROOT
from snakemake.api import SnakemakeApi
from snakemake.settings.types import ConfigSettings, ResourceSettings

from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.execute import measure
from divnorm.results.inputs import FigureInputs
from divnorm.results.measurement import write_measurement
from divnorm.results.reader import Results
from divnorm.workflow.draw import draw
from divnorm.workflow.freshness import stored_files
from divnorm.workflow.internals import Workflow


class Rules:
    def __init__(self, folder, base, **settings):
        """A built-in study with some changes. `folder` becomes the workflow's own."""
        self.folder = folder
        for part in ("workflow", "config"):
            shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("local.yaml"), dirs_exist_ok=True)
        places = {"results_dir": folder / "results", "data_dir": folder / "data"}
        (folder / "study.yaml").write_text(
            json.dumps({"extends": base, "name": base, **places, **settings}, default=str)
        )
        with chdir(folder), patch.dict(os.environ), SnakemakeApi() as api:
            config = ConfigSettings(configfiles=[folder / "study.yaml"])
            snakefile = Path(shutil.copy(ROOT / "Snakefile", folder))
            workflow = api.workflow(ResourceSettings(cores=1), config, snakefile=snakefile)._workflow
        self.study, self.rules = workflow.globals["study"], {rule.name: rule for rule in Workflow(workflow).rules()}
        self.plan = self.study.plan

    def inputs(self, target, selection):
        with chdir(self.folder):
            return FigureInputs(**self.study.inputs.labels(target, selection))

    def results(self, target, selection):
        return Results(self.inputs(target, selection))

    def measured(self, name, run):
        code, settings, file = self.study.inputs.measurement(name, run)
        if not (run.folder / file).exists():
            checkpoint = Checkpoint(run.folder, self.plan.packed(run.dataset))
            text = measure(code.function, checkpoint, settings)
            write_measurement(run.folder / file, text, checkpoint.record, code.function, code.hash, settings)
        return run.folder / file

    def draw(self, name):
        """Runs that rule's job. Returns the path of its outputs, less their suffix."""
        rule, outputs = self.rules[name], list(map(Path, self.rules[name].outputs))
        with chdir(self.folder):
            sources = stored_files(rule.input_files(but=rule.inputs["check"]), self.plan.study.results_dir)
            draw(outputs, {name: rule.param(name) for name in rule.params}, sources)
        return outputs[0].with_suffix("")
