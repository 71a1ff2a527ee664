"""The numbers that the docs give for the long study, rebuilt from its recorded files."""

import json
import re

import pandas as pd
import scipy.stats
from helpers import ROOT, study
from test_findings import RECORDED, prose, row

from divnorm.claims.answer import word_of
from divnorm.claims.table import CLAIMS
from divnorm.report.answer import tally
from divnorm.results.notes import listed
from divnorm.results.plan import Plan
from divnorm.spec.load import load_study
from divnorm.spec.published import PUBLISHED

ACCURACIES = CLEAN, AUGMENTED, TRAINING = "validation_accuracy", "validation_accuracy_augmented", "training_accuracy"
QUARTER = Plan(study("long"))
FULL = Plan(load_study(ROOT / "config", [RECORDED / "long/full-width.yaml"], with_local=False))
FIVE_PAIRS = Plan(load_study(ROOT / "config", [RECORDED / "batch-pairs/batch-pairs.yaml"], with_local=False))
FINDINGS, RUNS = "docs/findings.md", "results/recorded/long/README.md"


def interval(mean, low, high, form="+.2f"):
    return f"{mean:{form}} ({low:{form}} to {high:{form}})"


def t_interval(values):
    return interval(values.mean(), *scipy.stats.ttest_1samp(values, 0).confidence_interval())


def rows_of_numbers(page):
    lines = (ROOT / page).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line.startswith("| ") and any(f".{digit}" in line for digit in range(10))]


def records(plan):
    runs = plan.runs.values()
    found = {(run.model, run.seed): json.loads((RECORDED / f"runs/{run.id}/run.json").read_bytes()) for run in runs}
    return pd.DataFrame(found.values(), index=pd.MultiIndex.from_tuples(found))


def differences(plan, model, baseline):
    runs = records(plan)[[AUGMENTED, CLEAN]]
    return runs.loc[model] - runs.loc[baseline]


def run_rows():
    for (model, seed), record in records(QUARTER).iterrows():
        device = {"cpu": "CPU", "cuda": "GPU"}[record.hardware["device"]]
        yield row(model, seed, *(f"{record[name]:.2f}" for name in ACCURACIES), device, record.commit)


def effect_rows():
    for pair in pd.read_csv(RECORDED / "long/figures/effect.csv").drop_duplicates("base").itertuples():
        quarter, full = (differences(plan, pair.model, pair.base) for plan in (QUARTER, FULL))
        if pair.base == "Batch":
            quarter = pd.concat([differences(FIVE_PAIRS, pair.model, pair.base), quarter])
        at_full_width = ", ".join(map("{:+.2f}".format, full.loc[0]))
        yield row(pair.base, len(quarter), *quarter.apply(t_interval), at_full_width, f"{pair.paper:+.2f}")


def alpha_rows():
    for baseline in ("DivisiveBatch", "Batch"):
        yield row(baseline, *differences(QUARTER, "DivisiveBatchAlpha1", baseline).apply(t_interval))


def beside_the_paper():
    table = records(FULL).xs(0, level=1)[list(ACCURACIES)]
    papers = pd.DataFrame({run.model: PUBLISHED["cifar100"][run.norms]._asdict() for run in FULL.runs.values()})
    return table.join(papers.T)[["validation", AUGMENTED, CLEAN, "training", TRAINING]]


def full_width_rows():
    for model, values in beside_the_paper().iterrows():
        yield row(model, *map("{:.2f}".format, values))


def estimated_claims(study="long"):
    claims = pd.read_csv(RECORDED / study / "claims.csv").dropna(subset="estimate")
    return claims.assign(word=claims.outcome.map(word_of))


def claim_rows(topic):
    full = estimated_claims("long/full-width").set_index("id").word
    for claim in estimated_claims().query("not primary").itertuples():
        if claim.id.startswith(topic):
            numbers = interval(claim.estimate, claim.low, claim.high, "#.3g").replace("-", "−")
            cells = claim.id.removesuffix("-cifar"), claim.claim.removesuffix(" (on CIFAR-100)"), numbers, claim.word
            yield f"| {' | '.join(cells)} |" + ("" if topic == "R" else f" {full.get(claim.id, 'not measured')} |")


def compared(measurement, where):
    table = pd.read_csv(RECORDED / f"long/comparisons/cifar100/{measurement}.csv")
    return table.query(f"{where} and model != 'DivisiveBatchAlpha1'")


GRATINGS, CORRUPTIONS = compared("gratings", "contrasts == 'strong'"), compared("corruptions", "quantity == 'relative'")


def grating_rows():
    for key, rows in GRATINGS.groupby(["baseline", "layer"], sort=False):
        yield row(*key, *(interval(each.difference, each.low, each.high) for each in rows.itertuples()))


def corruption_rows():
    for corruption, rows in CORRUPTIONS.groupby("corruption", sort=False):
        percent = (
            100 * rows.set_index("baseline").loc[["NoNorm", "Batch", "Group", "Layer"], ["difference", "low", "high"]]
        )
        yield row(corruption, *(interval(*values, "+.1f") for values in percent.to_numpy()))


def test_every_recorded_run_is_listed_with_its_own_numbers():
    assert rows_of_numbers(RUNS) == list(run_rows())


def test_every_row_of_the_findings_is_a_recorded_one():
    claims = [line for topic in "GFMRA" for line in claim_rows(topic)]
    tables = effect_rows(), alpha_rows(), full_width_rows(), claims, grating_rows(), corruption_rows()
    assert rows_of_numbers(FINDINGS) == [line for table in tables for line in table]


def test_the_readme_has_the_recorded_effects():
    assert rows_of_numbers("README.md") == list(effect_rows())


def test_the_findings_count_the_outcomes():
    claims = estimated_claims()
    assert f"estimates {len(claims)} of the {len(CLAIMS)} rows" in prose(FINDINGS)
    assert f"{tally(claims.to_dict('records'))}." in prose(FINDINGS)
    easy = claims.query("word == 'agrees'").note.str.contains("Untrained networks|are shuffled")
    assert f"shuffled: {listed(list(claims.id[easy.index[easy]]))}." in prose(FINDINGS)


def test_the_findings_give_the_planned_result_once_and_the_readme_never():
    planned = differences(QUARTER, "DivisiveBatch", "Batch")
    for statistic in planned.apply(t_interval).str.replace("-", "−"):
        assert (prose(FINDINGS).count(statistic), prose("README.md").count(statistic)) == (1, 0)
    assert f"p = {scipy.stats.ttest_1samp(planned[CLEAN], 0).pvalue:.3f}" in prose(FINDINGS)


def test_the_pages_give_the_power_of_three_seeds():
    primary = estimated_claims().query("primary")
    for text in map(prose, (FINDINGS, "README.md")):
        assert f"{primary.power.min():.0%} to {primary.power.max():.0%}" in text
        assert f"{primary.seeds_needed.min():.0f} to {primary.seeds_needed.max():.0f} seeds" in text


def test_the_findings_give_the_link_between_simulated_capacity_and_accuracy():
    link = estimated_claims().set_index("id").loc["M6-cifar"]
    assert interval(link.beside_estimate, link.beside_low, link.beside_high, ".2f") in prose(FINDINGS)


def test_the_pages_say_how_far_full_width_is_from_the_paper():
    table = beside_the_paper()
    clean, augmented = (table[name] - table.validation for name in (CLEAN, AUGMENTED))
    training = table[TRAINING] - table.training
    for text in map(prose, (FINDINGS, "README.md")):
        assert f"within {augmented.abs().max():.2f} points" in text
        assert f"{clean.min():.1f} to {clean.max():.1f} points higher" in text
    for gap in (-augmented.Batch, -training.Batch, training.NoNorm, training.drop("NoNorm").abs().max()):
        assert f" {gap:.2f} " in prose(FINDINGS)


def test_the_findings_count_the_intervals_that_exclude_zero():
    for rows in (*(rows for _, rows in GRATINGS.groupby("quantity")), CORRUPTIONS):
        below, above = (rows.high < 0).sum(), (rows.low > 0).sum()
        lie = "lies" if below == 1 else "lie"
        assert f"Of the {len(rows)} intervals, {below} {lie} below 0 and {above or 'none'} above" in prose(FINDINGS)


def test_the_findings_count_single_values_as_the_claims_notes_do():
    notes = pd.read_csv(RECORDED / "long/claims.csv", index_col="id").note
    at_full_width = pd.read_csv(RECORDED / "long/full-width/claims.csv", index_col="id").note
    for note in (notes["G1a"], at_full_width["G1a"]):
        assert " {} of {} ".format(*re.search(r"(\d+) of their (\d+) values", note).groups()) in prose(FINDINGS)


def test_the_findings_give_the_early_lead_at_full_width():
    base, divisive = (
        pd.read_csv(RECORDED / f"runs/{run.id}/history.csv", index_col="epoch")[CLEAN][12]
        for model in ("Batch", "DivisiveBatch")
        for run in FULL.runs.values()
        if run.model == model
    )
    assert f"{divisive - base:.2f} points ahead after epoch 12" in prose(FINDINGS)


def test_training_makes_the_combined_models_divide():
    runs = [run for run in QUARTER.runs.values() if run.model in ("DivisiveBatch", "DivisiveGroup", "DivisiveLayer")]
    tables = {
        ("epoch000" in file.name, run.model, run.seed): pd.read_csv(file, index_col="layer")["median"]
        for run in runs
        for file in RECORDED.glob(f"runs/{run.id}/measurements/pool-*.csv")
    }
    means = pd.concat(tables, names=["untrained", "model", "seed"]).groupby(["untrained", "model", "layer"]).mean()
    assert len(means) == 30 and means.xs(True).max() < 1 < means.xs(False).min()


def test_every_recorded_run_has_the_measurements_of_its_width():
    for plan, count in ((QUARTER, 18), (FULL, 12)):
        folders = [RECORDED / f"runs/{run.id}" for run in plan.runs.values()]
        files = [sorted(file.name for file in folder.glob("measurements/*.csv*")) for folder in folders]
        assert len(files[0]) == count and files == [files[0]] * len(files)
