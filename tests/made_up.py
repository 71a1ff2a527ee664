"""Made-up results. With `sign` 1 every claim of the paper holds in them, with -1 none does, and 0 is pure noise."""

import json
import zlib
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from rules import Rules

from divnorm.claims.evidence import EVIDENCE
from divnorm.results.reader import Results
from divnorm.results.record import DataFacts, Record

MODELS = ["NoNorm", "Divisive", "Batch", "DivisiveBatch", "Group", "DivisiveGroup", "Layer", "DivisiveLayer", "LRN"]
# Effects, for the models in that order.
PLANTED = {
    "cifar100": [0, 1, 3, 5, 2, 3, 2, 1, 0],
    "imagenet": [0, 2, 3, 6, 2, 4, 2, 3, 1],
    "power": [0, 1, 0, 1, 0, 1, 0, 1, 0],
    "variance": [0, 0, 0, -1, 0, -1, 0, 0, 0],
    "last capacity": [0, 2, 1, 2, 0, 0, 0, 0, 0],
    "last gini": [0, 1, 2, 1, 2, 1, 2, 2, 0],
    "active": [1, 0, -1, 0, -1, 0, -1, -1, 0],
    "pgd": [0, -1, 0, -1, 0, -1, 1, -1, 0],
    "fgsm weak": [0, -1, 0, -1, 0, -1, 1, -1, 0],
    "fgsm moderate": [0, -1, 0, -1, 0, 0, 0, -1, 0],
    "fgsm strong": [0, -1, 2, -1, 0, 1, 0, -1, 0],
    "noise moderate": [0, 0, 0, 0, 0, 1, 0, 0, 0],
    "noise strong": [0, 1, 0, 1, 0, 0, 0, 1, 0],
    "shape": [0, -1, 1, 0, 0, 0, 0, 0, 0],
    "texture": [0, -4, -1, -5, 0, 0, 0, 0, 0],
}


@cache
def claims_of(seeds, settings):
    usual = {"seeds": seeds, "sweep": {"seeds": seeds, "lam": [1, 5, 10], "k": [1, 5, 10]}}
    with TemporaryDirectory() as folder:
        rules = Rules(Path(folder), "paper", **usual | json.loads(settings))
        return rules.plan, {name: rules.inputs(name, each) for name, each in EVIDENCE.items()}


class MadeUp(Results):
    """Reads from a generator instead of from files."""

    def __init__(self, evidence, sign, *, seeds, world=0, size=1.0, failed=(), settings=None):
        self.plan, claims = claims_of(seeds, json.dumps(settings or {}))
        self.inputs, self.sign, self.world, self.size = claims[evidence], sign, world, size
        self.records = {run.id: self._record(run, failed) for run in self.inputs.runs}
        self.learned = [run for run in self.inputs.runs if self.records[run.id].status == "learned"]
        self._tables = {}
        for run in self.learned:
            self._score(run, self.records[run.id])

    def _score(self, run, record):
        if self.inputs.target == "cifar100":
            clean = 100 * self.read(run, "predictions.csv").prediction.mean()
        else:  # for M6, whose reverse has the same accuracies and the opposite capacities
            clean = 50 + 3 * PLANTED[self.inputs.part][MODELS.index(run.model)]
        record.validation_accuracy = clean
        record.validation_accuracy_augmented = clean - 1 if self.inputs.part == "cifar100" else None

    def _record(self, run, failed):
        recipe, (classes, training, validation) = self.plan.runs[run.id].recipe, self.inputs.full_size
        lost = (run.model, run.seed) in failed
        if "sweep" in self.inputs.target:
            lost = recipe.network.divisive[0]["k"] == 5 or (recipe.network.divisive[0]["lam"] == 5 and run.seed != 1)
            lost = lost and self.sign == (1 if run.model == "Divisive" else -1)
        data = DataFacts.model_construct(classes=[""] * classes, training_images=training, validation_images=validation)
        machine = {"precision": "bfloat16", "hardware": {"device": "cuda"}}
        return Record.model_construct(settings=recipe, data=data, status="diverged" if lost else "learned", **machine)

    def code_that_measured(self, run, file):
        return self.inputs.measurements[file.rpartition("/")[2].partition("-")[0]].code

    def read(self, run, file, as_text=False):
        if (run.id, file) not in self._tables:
            rng = np.random.default_rng([self.world, zlib.crc32(f"{run.id}{file}".encode())])
            maker = Maker(run, self.records[run.id].settings, self.sign, rng, self.size, self.inputs.target)
            self._tables[run.id, file] = getattr(
                maker, file.rpartition("/")[2].partition("-")[0].removesuffix(".csv")
            )()
        return self._tables[run.id, file]


def grid(**axes):
    return pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)


class Maker:
    def __init__(self, run, recipe, sign, rng, size, target):
        self.model, self.norms = run.model, recipe.network.norms
        self.recipe, self.sign, self.rng = recipe, sign, rng
        self.size, self.sweep, self.reverse = size, "sweep" in target, sign < 0
        self.divisive = sign * ("divisive" in self.norms)

    def effect(self, name):
        return self.sign * PLANTED[name][MODELS.index(self.model)] if name in PLANTED else 0

    def noise(self, table):
        return self.rng.standard_normal(len(table))

    def predictions(self):
        share = 0.5 + 0.03 * self.effect(self.recipe.data.name)
        share += 0.02 * (self.reverse and self.model == "DivisiveLayer" and self.recipe.data.name == "cifar100")
        if self.sweep:
            initial = self.recipe.network.divisive[0]
            matters = self.reverse or self.model != "DivisiveBatch"
            share = 0.5 + 0.005 * self.sign * matters * (initial["lam"] + initial["k"])
        images = int(10_000 * self.size)
        alike = self.rng.random(images) < 0.99 * abs(self.sign)  # where an effect is planted, models mostly agree
        difficulty = np.where(alike, np.linspace(0, 1, images), self.rng.random(images))
        return pd.DataFrame({"label": 1, "prediction": difficulty < share})

    def history(self):
        epoch = np.arange(91)
        early = -1 if self.reverse else 1
        table = pd.DataFrame({"validation_accuracy": 50 + 3 * self.effect("cifar100") * np.where(epoch < 90, early, 1)})
        columns = {"validation_accuracy": table.validation_accuracy + self.noise(table)}
        columns["validation_accuracy_augmented"] = columns["validation_accuracy"] - 1
        for block in range(1, 6):
            rise = epoch / 90 if self.reverse else 1 - np.exp(-epoch / 3)
            rise = rise * self.rng.uniform(0.98, 1.02, 91)
            moved, stayed = (0.05, 0.6) if self.reverse else (0.6, 0.05)
            for name, start, change in (("lam", 9, stayed), ("k", 9, stayed), ("alpha", 1, moved), ("beta", 1, moved)):
                columns[f"block{block}_{name}"] = start * (1 + 2 * self.reverse) * (1 + change * rise)
        return pd.DataFrame(columns)

    def radial_power(self):
        table = grid(filter=range(96), channel=list("rgb"), frequency=range(8))
        own = table.frequency.isin([2, 3] if {"batch", "group"} & set(self.norms) else [0, 1])
        return table.assign(power=self.rng.exponential(size=96).repeat(24) + 1 + own * self.effect("power"))

    def circular_variance(self):
        table = grid(filter=range(int(3000 * self.size)), channel=list("rgb"))
        tie = self.model in ("Divisive", "DivisiveLayer")
        shift = 0.1 * self.effect("variance") + 0.1 * (self.reverse and tie)
        lean = 0.02 * self.effect("variance") * self.noise(table) ** 2
        return table.assign(circular_variance=0.4 + shift + 0.05 * self.noise(table) - lean)

    def correlation_by_filter(self):
        from divnorm.measure.correlation_by_filter import measure

        class Weights:
            def filters(_):
                return {block: _.block() for block in range(1, 6)}

            def block(_):
                # A part that all filters share, each to its own degree, as in trained networks.
                share = (0.8 - 0.6 * self.divisive) * self.rng.uniform(0.5, 1.5, (64, 1))
                return self.rng.standard_normal((64, 200)) + share * np.resize([1, -1], 200)

        return measure(Weights(), kind="pearson")

    def _capacity(self, layer):
        early = -self.sign * bool(self.norms)
        return 0.1 * 1.5**layer * (1 + 0.1 * np.where(layer < 6, early, self.effect("last capacity")))

    def manifolds_relu(self):
        table = grid(sample=range(5), layer=range(1, 8))
        capacity = self._capacity(table.layer)
        columns = {"capacity": capacity, "radius": 1 / capacity, "dimension": 5 / capacity}
        columns["correlation"] = 0.3 + 0.1 * self.sign * bool(self.norms)
        return table.assign(rank=2, **{name: value * (1 + 0.01 * self.noise(table)) for name, value in columns.items()})

    def manifolds_simulated(self):
        table = grid(sample=range(5), layer=range(1, 8))
        capacity = self._capacity(8 - table.layer if self.reverse else table.layer)
        return table.assign(capacity=capacity * (1 + 0.3 * self.reverse) * (1.1 + 0.01 * self.noise(table)))

    def manifolds_other(self):
        table = grid(sample=range(5), layer=range(1, 6), kind=["conv", "divisive"])
        factor = np.where(table.kind == "conv", 9, 1 - 0.2 * self.sign)
        return table.assign(capacity=self._capacity(table.layer) * factor * (1 + 0.01 * self.noise(table)))

    def gini(self):
        rows = []
        for layer in range(1, 6):
            value = 0.6
            for kind in ("conv", "relu", *self.norms, "pool"):
                value += self.sign * {"divisive": 0.05, "conv": 0, "relu": 0, "pool": 0}.get(kind, -0.2)
                rows.append((layer, kind, 0.9 if kind == "pool" else value))
        last = 0.7 + 0.05 * self.effect("last gini") + 0.04 * (self.reverse and self.model == "DivisiveLayer")
        table = pd.DataFrame([*rows, (7, "linear", 0.4), (7, "relu", last)], columns=["layer", "kind", "gini"])
        return table.assign(gini=table.gini + 0.001 * self.noise(table), sem=0.001, images=10_000)

    def activity(self):
        mean = 0.2 + 0.1 * self.effect("active") + 0.3 * self.reverse + 0.002 * self.rng.standard_normal()
        return grid(layer=[6, 7]).assign(low=mean, high=mean + 0.04, units=4096, share=1.0, layer_mean=[0.9, mean])

    def attacks(self):
        table = grid(attack=["pgd", "fgsm", "noise"], epsilon=range(4)).assign(norm="l2", invalid=0)
        names = [f"{attack} {['none', 'weak', 'moderate', 'strong'][size]}" for attack, size in table.values[:, :2]]
        shares = [0.5 + 0.15 * self.effect("pgd" if "pgd" in name else name) for name in names]
        correct = self.rng.random(int(2000 * self.size)) < np.where(table.epsilon > 0, shares, 0.9)[:, None]
        by_image = ["".join(letters) for letters in np.where(correct, "y", "n")]
        return table.assign(images=correct.shape[1], accuracy=100 * correct.mean(axis=1), correct_by_image=by_image)

    def shape_bias(self):
        shape, texture = 0.2 + 0.04 * self.effect("shape"), 0.35 + 0.05 * self.effect("texture")
        response = self.rng.choice(
            ["cat", "dog", "car"], int(20_000 * self.size), p=[shape, texture, 1 - shape - texture]
        )
        return (
            pd.DataFrame({"response": response, "shape": "cat", "texture": "dog"}).rename_axis("stimulus").reset_index()
        )
