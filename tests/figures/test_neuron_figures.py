"""The figures of gratings, pools and corruptions, on tiny real runs, with and without their weights."""

import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from rules import Rules

from divnorm.analysis.contrast_response import by_unit
from divnorm.data.pack import pack
from divnorm.measure.checkpoint import Checkpoint
from divnorm.measure.execute import measure
from divnorm.results.measurement import at_epoch, write_measurement
from divnorm.train.execute import train

pytestmark = pytest.mark.xdist_group("neurons")
FIGURES = {"contrast_response": "gratings", "pool_strength": "pool", "corrupted_accuracy": "corruptions"}
STUDY = {
    "datasets": {"imagenet": None},
    "only_models": ["Batch", "DivisiveBatch"],
    "compare": [["DivisiveBatch", "Batch"]],
    "keep_epochs": [0],
    "network": {"width": 0.0625},
    "packing": {"generated_per_class": 40},
    "training": {"epochs": 3, "precision": "float32", "augmentation": "flip"},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    rules = Rules(tmp_path_factory.mktemp("neurons"), "demo", **STUDY)
    packed = rules.plan.packed("shapes32")
    pack(rules.plan.datasets["shapes32"], None, packed)
    for run in rules.plan.main_runs["shapes32"]:
        train(run, packed, device="cpu", threads=1, keep_epochs=[0])
        for epoch in (0, None):
            checkpoint = Checkpoint(run.folder, packed, epoch=epoch)
            for name in FIGURES.values():
                code, settings, file = rules.study.inputs.measurement(name, run)
                text, file = measure(code.function, checkpoint, settings), run.folder / at_epoch(file, epoch)
                write_measurement(file, text, checkpoint.record, code.function, code.hash, settings)
    return rules


@pytest.fixture
def draw(monkeypatch):
    """Gives a figure's numbers and all of its text."""
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *args, **options: (saved.append(args[0]), save(*args, **options)))

    def draw(rules, name):
        numbers = pd.read_csv(rules.draw(name).with_suffix(".csv"))
        return numbers, " ".join(each.get_text() for each in saved[-1].findobj(Text))

    return draw


def stored(study, name, model):
    (run,) = [run for run in study.plan.main_runs["shapes32"] if run.model == model]
    return pd.read_csv(study.measured(name, run))


def test_the_figure_of_gratings_shows_the_stored_responses_and_counts_the_silent_units(study, draw):
    numbers, text = draw(study, "contrast_response")
    table = stored(study, "gratings", "Batch")
    silent = table.groupby("layer").silent_units.first().sum()
    assert f"Batch {silent} of {silent + table.groupby('layer').unit.nunique().sum()}" in text
    assert set(numbers.stage) == {"trained", "untrained"} and "SYNTHETIC" in text
    drawn = numbers.query("stage == 'trained' and model == 'Batch' and quantity == 'masking' and contrast == 0.5")
    strongest = table[table.contrast == 0.5]
    expected = (strongest.plaid / strongest.preferred).clip(0, 2).groupby(strongest.layer).mean()
    np.testing.assert_allclose(drawn["mean"], expected)


def test_the_figures_of_pools_and_corruptions_show_the_stored_numbers(study, draw):
    numbers, _ = draw(study, "pool_strength")
    drawn = numbers.query("stage == 'trained' and quantity == 'median'")
    np.testing.assert_allclose(drawn["mean"], stored(study, "pool", "DivisiveBatch")["median"])
    numbers, text = draw(study, "corrupted_accuracy")
    drawn = numbers.query("stage == 'trained' and model == 'Batch'")
    np.testing.assert_allclose(drawn["mean"], stored(study, "corruptions", "Batch").relative)
    assert "not ImageNet-C" in text and "generated picture" in text and "Untrained" in text


def test_models_are_compared_by_their_units_slopes_and_by_each_corruption(study, draw):
    numbers, _ = draw(study, "compare_gratings_cifar100")
    units = [by_unit(stored(study, "gratings", model)).query("contrasts == 'strong'") for model in STUDY["compare"][0]]
    one, other = (each.groupby("layer").slope.mean() for each in units)
    np.testing.assert_allclose(numbers.query("quantity == 'slope' and contrasts == 'strong'").difference, one - other)
    numbers, _ = draw(study, "compare_corruptions_cifar100")
    one, other = (stored(study, "corruptions", model).relative for model in STUDY["compare"][0])
    expected = (one - other).to_numpy().reshape(5, 5).mean(axis=1)
    np.testing.assert_allclose(numbers.query("quantity == 'relative'").difference, expected, atol=1e-12)


@pytest.mark.filterwarnings("error::UserWarning")
def test_without_weights_a_figure_uses_the_runs_that_were_measured_and_counts_the_rest(study, draw, tmp_path):
    shutil.copytree(study.folder / "results/runs", tmp_path / "results/runs")
    for file in [*tmp_path.rglob("*.safetensors"), *tmp_path.glob("results/runs/*/DivisiveBatch-*/*/measurements/*")]:
        file.unlink()
    copy = Rules(tmp_path, "demo", **STUDY)
    numbers, text = draw(copy, "corrupted_accuracy")
    assert set(numbers.model) == {"Batch"} and set(numbers.runs_left_out) == {1}
    assert "LEFT OUT: 1 run with neither" in text and "1 of DivisiveBatch" in text
    numbers, text = draw(copy, "pool_strength")
    assert "needs the weights" in numbers.not_drawn[0] and "LEFT OUT: 1 run" in text
    # The paper's figures still ask for every run, which stops the workflow.
    assert len(copy.rules["fig06"].inputs["sparsity"](None)) == 2
