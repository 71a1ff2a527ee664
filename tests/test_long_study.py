"""The numbers that the docs give for the long study, rebuilt from its recorded files."""

import json

import pandas as pd
import scipy.stats
from helpers import ROOT, study
from test_findings import RECORDED, row

from divnorm.results.plan import Plan

ACCURACIES = "validation_accuracy", "validation_accuracy_augmented", "training_accuracy"


def interval(mean, low, high):
    return f"{mean:+.2f} ({low:+.2f} to {high:+.2f})"


def rows_of_numbers(page):
    lines = (ROOT / page).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line.startswith("| ") and any(f".{digit}" in line for digit in range(10))]


def records():
    files = {(run.model, run.seed): RECORDED / f"runs/{run.id}/run.json" for run in Plan(study("long")).runs.values()}
    found = {run: json.loads(file.read_bytes()) for run, file in files.items() if file.exists()}
    return pd.DataFrame(found.values(), index=pd.MultiIndex.from_tuples(found))


def run_rows():
    for (model, seed), record in records().iterrows():
        yield row(model, seed, *(f"{record[name]:.2f}" for name in ACCURACIES), record.commit)


def effect_rows():
    runs = records()
    for pair in pd.read_csv(RECORDED / "long/figures/effect.csv").drop_duplicates("base").itertuples():
        differences = (runs.loc[pair.model, list(ACCURACIES[:2])] - runs.loc[pair.base, list(ACCURACIES[:2])]).dropna()
        cells = [
            interval(values.mean(), *scipy.stats.ttest_1samp(values, 0).confidence_interval())
            for _, values in differences.items()
        ]
        yield row(pair.base, len(differences), *cells, f"{pair.paper:+.2f}")


def compared(measurement, where, by):
    table = pd.read_csv(RECORDED / f"long/comparisons/cifar100/{measurement}.csv").query(where)
    for key, rows in table.groupby(by, sort=False):
        yield row(key, *(interval(each.difference, each.low, each.high) for each in rows.itertuples()))


def test_every_recorded_run_is_listed_with_its_own_numbers():
    assert rows_of_numbers("results/recorded/long/README.md") == list(run_rows())


def test_every_row_of_the_findings_is_a_recorded_one():
    assert rows_of_numbers("docs/findings.md") == [
        *effect_rows(),
        *compared("gratings", "contrasts == 'strong'", "layer"),
        *compared("corruptions", "quantity == 'relative'", "corruption"),
    ]
