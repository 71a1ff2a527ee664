"""The numbers that the docs give for the long study, rebuilt from its recorded files."""

import json

import pandas as pd
import scipy.stats
from helpers import ROOT, study
from test_findings import RECORDED, final_accuracies, prose, row

from divnorm.claims.conditions import can_decide
from divnorm.claims.table import CLAIMS
from divnorm.results.plan import Plan

ACCURACIES = "validation_accuracy", "validation_accuracy_augmented", "training_accuracy"
FEWEST_SEEDS = 3  # for a pair to be shown with an interval


def interval(mean, low, high, form="+.2f"):
    return f"{mean:{form}} ({low:{form}} to {high:{form}})"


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


def difference_cells(model, baseline):
    runs = records()[list(ACCURACIES[:2])]
    differences = (runs.loc[model] - runs.loc[baseline]).dropna()
    yield len(differences)
    for _, values in differences.items():
        if len(values) < FEWEST_SEEDS:
            yield ", ".join(map("{:+.2f}".format, values))
        else:
            yield interval(values.mean(), *scipy.stats.ttest_1samp(values, 0).confidence_interval())


def effect_rows():
    for pair in pd.read_csv(RECORDED / "long/figures/effect.csv").drop_duplicates("base").itertuples():
        yield row(pair.base, *difference_cells(pair.model, pair.base), f"{pair.paper:+.2f}")


def alpha_rows():
    for baseline in ("DivisiveBatch", "Batch"):
        yield row(baseline, *difference_cells("DivisiveBatchAlpha1", baseline))


def claim_rows():
    claims = pd.read_csv(RECORDED / "long/claims.csv").query("verdict != 'not tested' and not primary")
    for claim in claims.itertuples():
        numbers = interval(claim.estimate, claim.low, claim.high, "#.3g").replace("-", "−")
        yield f"| {claim.id} | {claim.claim} | {numbers} | {claim.verdict} |"


def compared(measurement, where, by):
    table = pd.read_csv(RECORDED / f"long/comparisons/cifar100/{measurement}.csv")
    table = table.query(f"{where} and model != 'DivisiveBatchAlpha1'")
    for key, rows in table[table.n >= FEWEST_SEEDS].groupby(["baseline", by], sort=False):
        yield row(*key, *(interval(each.difference, each.low, each.high) for each in rows.itertuples()))


def test_every_recorded_run_is_listed_with_its_own_numbers():
    assert rows_of_numbers("results/recorded/long/README.md") == list(run_rows())


def test_every_row_of_the_findings_is_a_recorded_one():
    assert rows_of_numbers("docs/findings.md") == [
        *effect_rows(),
        *alpha_rows(),
        *claim_rows(),
        *compared("gratings", "contrasts == 'strong'", "layer"),
        *compared("corruptions", "quantity == 'relative'", "corruption"),
    ]


def test_the_readme_has_the_recorded_effects():
    assert rows_of_numbers("README.md") == list(effect_rows())


def test_the_findings_count_the_recorded_runs():
    recorded = records().index.isin([5, 6, 7], level=1).sum()
    assert f"{recorded} of the 27 runs on its first three seeds" in prose("docs/findings.md")


def test_the_findings_count_the_rows_that_the_study_can_decide_and_has_judged():
    possible = sum(can_decide(claim, Plan(study("long"))) for claim in CLAIMS)
    judged = (pd.read_csv(RECORDED / "long/claims.csv").verdict != "not tested").sum()
    assert f"can decide {possible} of the {len(CLAIMS)} rows" in prose("docs/findings.md")
    assert f"So far {judged} have a verdict" in prose("docs/findings.md")


def test_the_pages_give_the_five_pairs_together_with_the_new_ones():
    earlier, later = final_accuracies(), records().validation_accuracy.unstack(0)
    new = (later.DivisiveBatch - later.Batch).dropna()
    together = pd.concat([earlier.DivisiveBatch - earlier.Batch, new])
    low, high = scipy.stats.ttest_1samp(together, 0).confidence_interval()
    statistic = f"all {len(together)} pairs give {interval(together.mean(), low, high)}".replace("-", "−")
    for text in map(prose, ("docs/findings.md", "README.md")):
        assert statistic in text
        assert ("which holds both 0 and the paper's" in text) == (low < 0 and high > 0.92)


def test_every_recorded_run_has_every_measurement():
    folders = [RECORDED / f"runs/{run.id}" for run in Plan(study("long")).runs.values()]
    files = [sorted(file.name for file in folder.glob("measurements/*.csv")) for folder in folders if folder.exists()]
    assert len(files[0]) == 18 and files == [files[0]] * len(files)
