import pytest
from helpers import rewrite_record
from rules import Rules

from divnorm.data.pack import pack
from divnorm.measure.checkpoint import Checkpoint
from divnorm.results.record import is_finished
from divnorm.train.execute import train
from divnorm.workflow.inputs import selections_of


class Bench(Rules):
    """The workflow's steps in this process, on tiny real runs of generated images."""

    def __init__(self, folder, **settings):
        usual = {
            "datasets": {"imagenet": None},
            "seeds": {"cifar100": 2},
            "models": {"BatchDivisive": ["batch", "divisive"], "My_Instance": ["instance"]},
            # With the usual k it barely learns in three epochs, and rounding decides whether it counts as learned.
            "exceptions": {"cifar100": {"BatchDivisive": {"divisive": {"k": 1}}}},
            "network": {"width": 0.0625},
            "packing": {"generated_per_class": 40},
            # Without a last epoch at a low rate, NoNorm and Divisive end at chance on some processors.
            "training": {
                "epochs": 3,
                "learning_rate": 0.007,
                "drop_every": 2,
                "precision": "float32",
                "augmentation": "flip",
            },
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
        super().__init__(folder, "demo", **usual | settings)
        self.packed = self.plan.packed("shapes32")
        pack(self.plan.datasets["shapes32"], None, self.packed)

    def checkpoint(self, run):
        if not is_finished(run.folder):
            # Group is made to diverge, under its usual name.
            recipe = run.recipe.model_copy(update={"weight_decay": 1e12}) if run.model == "Group" else run.recipe
            doomed = type(run)(run.model, recipe, run.seed, run.results_dir)
            doomed.__dict__["id"] = run.id
            train(doomed, self.packed, device="cpu", threads=1)
            rewrite_record(run.folder, settings=run.recipe)
        return Checkpoint(run.folder, self.packed)

    def make(self, target):
        """The path of the outputs, less their suffix."""
        return self.draw(self.prepare(target))

    def prepare(self, target):
        """Trains and measures for it. Returns its rule, which for a figure of ImageNet is that on the small images."""
        name = target if target in self.with_data() else f"{target}_cifar100"
        for selection in selections_of(self.rules[name]).values():
            for run in self.plan.select(selection):
                self.checkpoint(run)
                for measurement in selection.measurements:
                    self.measured(measurement, run)
        return name

    def with_data(self):
        """The rules that need no ImageNet."""
        lacking = {
            name
            for name, rule in self.rules.items()
            if {each.part for each in selections_of(rule).values()} == {"imagenet"}
        }
        return self.rules.keys() - lacking

    def measured(self, name, run):
        self.checkpoint(run)
        return super().measured(name, run)

    def runs(self, model):
        return [run for run in self.plan.main_runs["shapes32"] if run.model == model]


@pytest.fixture(scope="session")
def bench_with(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    benches = {}

    def bench_with(**settings):
        if repr(settings) not in benches:  # reading the Snakefile takes a second
            benches[repr(settings)] = Bench(folder, **settings)
        return benches[repr(settings)]

    return bench_with
