"""The figure `why` and the comparison, from real lesions and a real control."""

import pandas as pd
import pytest
from helpers import as_pickles, pictures
from legible import faults_of
from rules import Rules
from scipy.stats import ttest_rel

from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.figures import why
from divnorm.results.inputs import FigureInputs
from divnorm.results.reader import Results
from divnorm.results.record import read_record
from divnorm.train.execute import train
from divnorm.workflow.freshness import StoredRuns


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("why")
    (folder / "overflowing.py").write_text("def edit(model):\n    model.logits.weight.fill_(float('inf'))\n")
    edits = {"Intact": "intact", "NoPool": "none", "Overflow": "overflowing:edit"}
    models = {name: {"from": "DivisiveBatch", "lesion": edit} for name, edit in edits.items()}
    rules = Rules(
        folder,
        "laptop",
        datasets={"imagenet": None},
        seeds=2,
        sweep={"models": []},
        models=models | {"Unsquared": [{"divisive": {"exponent": 1}}, "batch"]},
        only_models=[*edits, "Unsquared"],
        compare=[["Unsquared", "DivisiveBatch"], ["Overflow", "DivisiveBatch"]],
        network={"width": 0.05},
        training={"epochs": 3, "batch_size": 4, "precision": "float32"},
    )
    packed = rules.plan.packed("cifar100")
    pack(rules.plan.datasets["cifar100"], as_pickles(pictures(per_class=11), folder / "source"), packed)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        for run in rules.plan.runs.values():
            train(run, packed, device="cpu", threads=1)
            rules.measured("gini", run)
    return rules


def test_why_has_the_paired_differences_of_each_lesion_and_control(rules):
    drawn = pd.read_csv(rules.draw("why").with_suffix(".csv"))
    assert drawn[["kind", "model", "baseline"]].drop_duplicates().to_numpy().tolist() == [
        ["lesion", "Overflow", "DivisiveBatch"],
        ["lesion", "Intact", "DivisiveBatch"],
        ["lesion", "NoPool", "Intact"],
        ["control", "Unsquared", "DivisiveBatch"],
    ]

    def values(model, quantity):
        runs = [run for run in rules.plan.runs.values() if run.model == model]
        if quantity == "accuracy":
            return [read_record(run.folder).validation_accuracy for run in runs]
        ending = {"gini_after_relus": ".relu", "gini_after_divisive": ".divisive"}[quantity]
        tables = [pd.read_csv(rules.measured("gini", run)) for run in runs]
        return [table.gini[table.operation.str.endswith(ending)].mean() for table in tables]

    assert len(drawn) == 10  # a lesion that overflows has only its accuracy
    for row in drawn.itertuples():
        one, other = values(row.model, row.quantity), values(row.baseline, row.quantity)
        assert (row.difference, row.n) == pytest.approx(((sum(one) - sum(other)) / 2, 2))
        if row.quantity != "accuracy":
            assert (row.low, row.high) == pytest.approx(tuple(ttest_rel(one, other).confidence_interval()))


@pytest.mark.parametrize("width", [3.25, 7])
def test_why_is_legible(rules, width, monkeypatch):
    drawn, rule = [], rules.rules["why"]
    monkeypatch.setattr("divnorm.figures.sheet.save_figure", lambda figure, *_: drawn.append(figure))
    results = Results(FigureInputs(**rule.param("labels") | {"style": {"width": width}}))
    why.draw(results, rules.folder / "why", pairs=rule.param("pairs"))
    assert faults_of(drawn[0]) == []


def test_the_comparison_keeps_a_lesion_that_overflows_and_says_so(rules):
    stem = rules.draw("comparison")
    row = pd.read_csv(stem.with_suffix(".csv")).set_index("model").loc["Overflow"]
    text = stem.with_suffix(".md").read_text()
    assert (row.accuracy, row.n) == (0, 2)
    assert "where Overflow overflows" in text and "3 epochs" in text and "0 to 3" not in text and "missing" not in text


def test_planning_stops_at_a_lesion_whose_parent_was_moved_away(rules):
    run = next(run for run in rules.plan.runs.values() if run.parent)
    away = run.parent.folder.rename(rules.folder / "away")
    try:
        with pytest.raises(UserError, match="no longer in"):
            StoredRuns(rules.plan).record(run)
    finally:
        away.rename(run.parent.folder)
    assert StoredRuns(rules.plan).record(run)
