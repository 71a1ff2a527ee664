"""Judges every claim on networks that have learned nothing, and writes results/recorded/untrained.csv.

It takes several minutes, so the tests only compare its result with the claims' notes. From the project's root:

    PYTHONPATH=tests python tests/claims/judge_untrained.py FOLDER_OF_CIFAR_100
"""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from helpers import ROOT, rewrite_record
from rules import Rules

from divnorm.claims.evidence import EVIDENCE, ON_CIFAR
from divnorm.claims.judge import judge
from divnorm.claims.table import CLAIMS
from divnorm.data.layouts.find import open_source
from divnorm.data.pack import pack
from divnorm.results.record import is_finished
from divnorm.train.execute import train

RESULT = ROOT / "results/recorded/untrained.csv"
CLASSES, IMAGES = 20, {"train": 15, "validation": 10}  # of each class
SETTINGS = {
    "datasets": {"imagenet": "shapes224"},
    "seeds": 3,
    "repeat_on_cifar": 3,
    "network": {"width": {"imagenet": 0.125}},
    "packing": {"generated_per_class": 4},
    # The steps change no weight, and give batch norm its statistics.
    "training": {"epochs": 2, "learning_rate": 1e-30, "batch_size": 16, "precision": "float32"},
    "sweep": {"models": ["Divisive", "DivisiveBatch", "DivisiveGroup", "DivisiveLayer"], "seeds": 3},
    "analyses": {
        "gini": {"images": 32},
        "activity": {"images": 32},
        "attacks": {"images": 32, "points": 3, "steps": 2},
        "manifolds": {"images": 10, "samples": 1, "dimensions": 300},
        "mean_field": {"probes": 50, "rank": 0},
        "simulation": {"trials": 5},
    },
}


def copy_sample(cifar, folder):
    for split, parts in open_source(cifar, folder).splits.items():
        taken = Counter()
        for picture in (picture for part in parts for picture in part.read() if picture.label < CLASSES):
            if taken[picture.label] < IMAGES[split]:
                taken[picture.label] += 1
                path = folder / split / f"class{picture.label}" / f"{taken[picture.label]}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                picture.decode().save(path)
    return folder


def untrained(rules, name):
    plan, selection = rules.plan, EVIDENCE[name]
    for run in plan.select(selection):
        if not is_finished(run.folder):
            train(run, plan.packed(run.dataset), device="cpu", threads=1)
            rewrite_record(run.folder, status="learned")  # or nothing would be measured
        for measurement in selection.measurements:
            rules.measured(measurement, run)
    return rules.results(name, selection)


def main(cifar, folder):
    rules = Rules(folder, "laptop", **SETTINGS)
    for dataset, source in (("cifar100", copy_sample(cifar, folder / "sample")), ("shapes224", None)):
        pack(rules.plan.datasets[dataset], source, rules.plan.packed(dataset))
    evidence = {name: untrained(rules, name) for name in EVIDENCE if name not in ON_CIFAR}
    claims = [claim for claim in CLAIMS if claim.statistic.quantity.evidence in evidence]
    rows = [judge(claim, evidence[claim.statistic.quantity.evidence]) for claim in claims]
    table = pd.DataFrame(rows, columns=["id", "estimate", "low", "high", "by_interval"])
    synthetic = [evidence[claim.statistic.quantity.evidence].inputs.generated for claim in claims]
    table.assign(synthetic=synthetic).to_csv(RESULT, index=False, float_format="%.3g")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
