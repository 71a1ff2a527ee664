import pytest
from helpers import study

from divnorm.data.pack import pack
from divnorm.files import write_text
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.execute import measure
from divnorm.train.execute import train
from divnorm.results.record import is_finished
from divnorm.results.plan import Plan
from divnorm.workflow.products import targets_of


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
            "sweep": {"lam": [3, 10], "k": [10]},
            "analyses": {"attacks": {"norms": ["l2", "linf"], "images": 8, "points": 2, "steps": 2}},
        }
        self.plan = Plan(study("demo", **usual | settings))
        self.targets = targets_of(self.plan)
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
        (product,) = self.targets[target] or self.targets[f"{target}_cifar100"]
        self.prepare(product)
        product.make()
        return product.outputs[0].with_suffix("")

    def prepare(self, product):
        for run in product.runs:
            checkpoint = self.checkpoint(run)
            for measurement in product.measurements:
                if not measurement.is_current(run):
                    with measurement.making(run):
                        write_text(
                            measurement.file(run), measure(measurement.kind.function, checkpoint, measurement.settings)
                        )

    def runs(self, model):
        return [run for run in self.plan.main_runs["shapes32"] if run.model == model]


@pytest.fixture(scope="session")
def bench_with(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    return lambda **settings: Bench(folder, **settings)
