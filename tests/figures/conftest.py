import pytest
from helpers import study, wiring_of

from divnorm.data.pack import pack
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.execute import measure
from divnorm.results.measurement import write_measurement
from divnorm.results.record import is_finished
from divnorm.train.execute import train


class Bench:
    """The workflow's steps in this process, on tiny real runs of generated images."""

    def __init__(self, folder, **settings):
        usual = {
            "datasets": {"imagenet": None},
            "seeds": {"cifar100": 2},
            "results_dir": folder / "results",
            "data_dir": folder / "data",
            "models": {"BatchDivisive": ["batch", "divisive"], "My_Instance": ["instance"]},
            # With the usual k it barely learns in three epochs, and rounding decides whether it counts as learned.
            "exceptions": {"cifar100": {"BatchDivisive": {"divisive": {"k": 1}}}},
            "network": {"width": 0.0625},
            "packing": {"generated_per_class": 40},
            "training": {"epochs": 3, "precision": "float32", "augmentation": "flip"},
            "sweep": {
                "models": ["Divisive", "DivisiveBatch", "DivisiveGroup", "DivisiveLayer"],
                "lam": [3, 10],
                "k": [10],
            },
            "analyses": {
                "attacks": {"norms": ["l2", "linf"], "images": 8, "points": 2, "steps": 2},
                "gini": {"images": None},
                "activity": {"images": None},
                "manifolds": {"images": 5, "samples": 2, "dimensions": 100},
                "mean_field": {"probes": 50, "rank": None},
                "simulation": {"trials": 10},
            },
        }
        self.wiring = wiring_of(study("demo", **usual | settings))
        self.plan = self.wiring.plan
        self.packed = self.plan.packed("shapes32")
        pack(self.plan.datasets["shapes32"], None, self.packed)

    def checkpoint(self, run):
        if not is_finished(run.folder):
            # Group is made to diverge, under its usual name.
            recipe = run.recipe.model_copy(update={"weight_decay": 1e12}) if run.model == "Group" else run.recipe
            doomed = type(run)(run.model, recipe, run.seed, run.results_dir)
            doomed.__dict__["id"] = run.id
            train(doomed, self.packed, device="cpu", threads=1)
        return Checkpoint(run.folder, self.packed)

    def make(self, target):
        """The path of the outputs, less their suffix."""
        (name,) = self.wiring.targets[target] or self.wiring.targets[f"{target}_cifar100"]
        for selection in self.wiring._selections(name):
            for run in self.plan.select(selection):
                self.checkpoint(run)
                for measurement in selection.measurements:
                    self.measured(measurement, run)
        self.wiring.draw(name)
        return self.plan.outputs / name

    def measured(self, name, run):
        code, settings, file = self.wiring._measurement(name, run)
        if not (run.folder / file).exists():
            checkpoint = self.checkpoint(run)
            text = measure(code.function, checkpoint, settings)
            write_measurement(run.folder / file, text, checkpoint.record, code.function, code.hash, settings)
        return run.folder / file

    def runs(self, model):
        return [run for run in self.plan.main_runs["shapes32"] if run.model == model]


@pytest.fixture(scope="session")
def bench_with(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    return lambda **settings: Bench(folder, **settings)
