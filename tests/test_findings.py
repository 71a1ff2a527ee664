"""The numbers of docs/findings.md and of the five pairs' page, rebuilt from the recorded runs' own histories."""

import pandas as pd
import scipy.stats
from helpers import ROOT

from divnorm.results.plan import Plan
from divnorm.spec.load import load_study

RECORDED = ROOT / "results/recorded"
TABLES = "results/recorded/batch-pairs/README.md"
PAGE = (ROOT / TABLES).read_text(encoding="utf-8")
PAIR = "Batch", "DivisiveBatch"


def prose(page):
    return " ".join((ROOT / page).read_text(encoding="utf-8").split())


def histories(study):
    runs = pd.read_csv(RECORDED / study / "runs.csv")
    runs = runs[(runs.dataset == "cifar100") & runs.model.isin(PAIR) & (runs.status == "learned") & ~runs.sweep_only]
    paired = runs.groupby("seed").filter(lambda rows: len(rows) == 2)
    return histories_in({(run.model, run.seed): run.folder for run in paired.itertuples()})


def histories_planned_by(study_file, only_seed=None):
    plan = Plan(load_study(ROOT / "config", [RECORDED / "batch-pairs" / study_file], with_local=False))
    runs = [run for run in plan.runs.values() if only_seed in (None, run.seed)]
    return histories_in({(run.model, run.seed): f"runs/{run.id}" for run in runs})


def histories_in(folders):
    tables = {run: pd.read_csv(RECORDED / folder / "history.csv", index_col="epoch") for run, folder in folders.items()}
    return pd.concat(tables, names=["model", "seed"])


def row(*cells):
    return "| " + " | ".join(map(str, cells)).replace("-", "−") + " |"


def final_accuracies():
    return histories("batch-pairs").validation_accuracy.xs(90, level="epoch").unstack("model")


def seed_rows():
    for seed, base, divisive in final_accuracies()[list(PAIR)].itertuples():
        yield row(seed, f"{base:.2f}", f"{divisive:.2f}", f"{divisive - base:+.2f}")


def accuracy_rows():
    for study, epochs in (("laptop", [12]), ("batch-pairs", [12, 30, 31, 60, 90])):
        history = histories(study)
        means, seeds = history.groupby(["epoch", "model"]).mean(), history.index.unique("seed")
        for epoch in epochs:
            cells = []
            for column in ("validation_accuracy", "training_accuracy"):
                base, divisive = (means.loc[(epoch, model), column] for model in PAIR)
                cells += [f"{base:.2f}", f"{divisive:.2f}", f"{round(divisive - base, 6):+.2f}"]
            yield row("`laptop`" if study == "laptop" else "five pairs", len(seeds), epoch, *cells)


def parameter_rows():
    means = histories("batch-pairs").loc["DivisiveBatch"].groupby("epoch").mean()
    for name, symbol in {"alpha": "α", "beta": "β", "lam": "λ", "k": "k"}.items():
        start, end = means.loc[0, f"block1_{name}"], [means.loc[90, f"block{block}_{name}"] for block in range(1, 6)]
        yield row(symbol, *(f"{value:.2f}" for value in (start, *end)))


def width_rows():
    for width, history in ((0.25, histories("laptop")), (0.5, histories_planned_by("half-width.yaml"))):
        final = history.xs(12, level="epoch")[["validation_accuracy", "training_accuracy"]]
        differences = final.loc["DivisiveBatch"] - final.loc["Batch"]
        yield row(f"width {width}", *(", ".join(map("{:+.2f}".format, values)) for _, values in differences.items()))


def without_a_canonical_norm():
    plain, stabilized = (histories_planned_by(f"{name}.yaml", 0) for name in ("unstabilized", "stabilized"))
    return plain.loc["NoNorm"].loc[0], stabilized.loc["NoNorm"].loc[0], stabilized.loc["Divisive"].loc[0]


def stabilizer_rows():
    runs = without_a_canonical_norm()
    for images, epoch in (("validation", 12), ("validation", 30), ("validation", 90), ("training", 90)):
        plain, stabilized, divisive = (history.loc[epoch, f"{images}_accuracy"] for history in runs)
        effects = f"{stabilized - plain:+.2f}", f"{divisive - stabilized:+.2f}"
        yield row(f"{images}, epoch {epoch}", *map("{:.2f}".format, (plain, stabilized, divisive)), *effects)


def test_every_row_of_numbers_is_a_recorded_one():
    rows = [
        line
        for line in PAGE.partition("## Method")[0].splitlines()
        if line.startswith("| ") and line[-3].isdigit() and "." in line
    ]
    tables = seed_rows, accuracy_rows, parameter_rows, width_rows, stabilizer_rows
    assert rows == [line for table in tables for line in table()]


def test_the_counts_of_late_intervals_that_hold_zero_and_exclude_the_papers_value():
    late = histories("batch-pairs").validation_accuracy.unstack("epoch").loc[:, 61:]
    low, high = scipy.stats.ttest_rel(late.loc["DivisiveBatch"], late.loc["Batch"]).confidence_interval()
    assert f"holds 0 in {((low <= 0) & (high >= 0)).sum()} of the last 30 epochs" in prose(TABLES)
    assert f"lies below it in {(high < 0.92).sum()} of them" in prose(TABLES)


def test_the_findings_give_the_plans_statistic_and_how_many_pairs_it_rests_on():
    final = final_accuracies()
    low, high = scipy.stats.ttest_rel(final.DivisiveBatch, final.Batch).confidence_interval()
    mean = (final.DivisiveBatch - final.Batch).mean()
    statistic = f"{mean:+.2f} points (95% interval {low:+.2f} to {high:+.2f})".replace("-", "−")
    assert f"over {len(final)} pairs, the difference is {statistic}" in prose("docs/findings.md")


def test_the_gains_from_fresh_running_statistics():
    saves = pd.read_csv(RECORDED / "batch-pairs/running_statistics.csv", index_col="model").query("epoch <= 30")
    base, divisive = ((saves.afresh - saves.as_saved)[model] for model in PAIR)
    text = prose(TABLES)
    assert f"by {divisive.mean():.2f} points on average and by up to {divisive.max():.2f}," in text
    assert f"Batch's by {base.mean():.2f} on average" in text
