"""docs/tutorial.md, step by step, with the real Snakemake."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from PIL import Image
from scipy.stats import ttest_rel

import divnorm
from divnorm.analysis import filter_correlation


def test_from_a_question_to_a_comparison(empty, monkeypatch):
    steps = re.findall(r"(?:as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    names, outcomes = {}, []
    monkeypatch.chdir(empty.folder)
    for file, language, text in steps:
        if file:
            (empty / file).write_text(text)
        elif language == "sh":
            program, *arguments = shlex.split(text)
            outcomes.append(empty.snakemake(*arguments, study=None, module=program))
        else:
            exec(text, names)
    assert outcomes[0].jobs == {"pack": 1, "train": 12, "comparison": 1, "losses": 1}
    assert outcomes[1].jobs == {"correlation": 8, "correlation_by_epoch_cifar100": 1}
    assert outcomes[2].jobs == {"gini": 12, "compare_gini_cifar100": 1, "why": 1}
    assert "nothing to prune" in outcomes[3].text

    study, folder = names["study"], empty / "results/question"
    comparison = pd.read_csv(folder / "comparison.csv")
    assert list(comparison["training.learning_rate"]) == [0.005, 0.01] and comparison.synthetic.all()
    assert "SYNTHETIC" in (folder / "comparison.md").read_text()
    learned = study.runs.pivot(index="seed", columns="model", values="accuracy")
    for row in comparison.itertuples():
        both = learned.reindex(columns=[row.model, row.baseline]).dropna()
        assert row.baseline == row.model.replace("Shuffled", "Intact") and (row.n, row.left_out) == (
            len(both),
            2 - row.n,
        )
    row = comparison[comparison.n == 2].iloc[0]
    differences = learned[row.model] - learned[row.baseline]
    assert row.difference == pytest.approx(differences.mean())
    if differences.nunique() == 1:  # as when both lesions get every generated image right
        assert row[["low", "high"]].isna().all()
    else:
        interval = ttest_rel(learned[row.model], learned[row.baseline]).confidence_interval()
        assert (row.low, row.high) == pytest.approx(tuple(interval))
    assert set(study.history.dropna(subset="learning_rate").eval("learning_rate == `training.learning_rate`")) == {True}

    parent = row.model.replace("Shuffled", "DivisiveBatch")
    measured = study.measurement("correlation").query("model == @parent and layer == 1 and distance == 1")
    drawn = pd.read_csv(folder / "figures/shapes32/correlation_by_epoch.csv").set_index(["panel", "model", "epoch"])
    for epoch in (0, 2):
        weights = [study.load(parent, seed, epoch=epoch).block1.conv.weight for seed in (0, 1)]
        direct = [filter_correlation(each).mean[0] for each in weights]
        assert list(measured[measured.epoch == epoch].correlation) == pytest.approx(direct)
        assert drawn["mean"]["layer 1", parent, epoch] == pytest.approx(sum(direct) / 2)

    third = study.measurement("gini").query("operation == 'block3.relu'").set_index("model")
    compared = pd.read_csv(folder / "comparisons/shapes32/gini.csv").set_index(["model", "layer"])
    interval = ttest_rel(third.gini[row.model], third.gini[row.baseline]).confidence_interval()
    assert compared.loc[(row.model, 3), ["low", "high", "n"]].tolist() == pytest.approx([*interval, 2])
    why = pd.read_csv(folder / "figures/why.csv").query("quantity == 'accuracy'").set_index("model")
    assert why.difference[row.model] == pytest.approx(row.difference) and why.baseline[row.baseline] == parent

    warning = (np.asarray(Image.open(folder / "figures/losses.png").convert("RGB")) == (0xC0, 0, 0x20)).all(axis=2)
    assert np.ptp(np.flatnonzero(warning.any(axis=1))) > 10  # a whole line of text says that the data are generated

    listing = folder / "study.json"  # as that of another study, which shares the runs and keeps no epoch
    listing.write_text(json.dumps(json.loads(listing.read_text()) | {"keep_epochs": []}))
    assert "epoch" not in divnorm.open_study(folder).measurement("correlation")

    # An edit of the figure's function draws it again, and nothing else runs.
    empty.edit("my_figures.py", "height=3", "height=4")
    again = empty.snakemake("comparison", "losses", "correlation_by_epoch_cifar100", "-n", study="question.yaml")
    assert again.jobs == {"losses": 1}
    with pytest.raises(ValueError, match=r"It has: DivisiveBatch \(learning_rate=0.005\); "):
        divnorm.open_study(folder).load("DivisiveBatch")
