"""The figures with other networks, repeated layers and kept epochs."""

import re

import pandas as pd
import pytest
from helpers import ROOT

from divnorm import load_model
from divnorm.figures.sheet import Sheet
from divnorm.results.measurement import at_epoch
from divnorm.workflow import job


@pytest.fixture(scope="module")
def bench(bench_with):
    models = {
        "ResNet": {"network": "resnet18", "norms": ["batch", {"divisive": {"blocks": 5}}]},
        "Twice": ["batch", {"divisive": {"k": 1, "exponent": 1}}, "batch"],
    }
    return bench_with(
        seeds=1,
        models=models,
        exceptions={},
        only_models=["Batch", *models],
        sweep={"models": []},
        network={"width": 0.125},
        analyses={"manifolds": {"images": 3, "samples": 1, "dimensions": 30}, "mean_field": {"probes": 10, "rank": 0}},
    )


@pytest.mark.parametrize("figure", ["fig06", "fig17", "fig28"])
def test_a_figure_has_room_for_all_layers(figure, bench):
    numbers = pd.read_csv(bench.make(figure).with_suffix(".csv"))
    assert numbers.groupby("model").layer.max()["ResNet"] == 17 and numbers.model.nunique() == 3


def test_alpha_and_beta_are_those_of_the_trained_layers(bench):
    numbers = pd.read_csv(bench.make("alpha_beta").with_suffix(".csv")).set_index(["epoch", "layer", "parameter"])
    assert set(numbers.model) == {"Twice"}
    assert numbers["mean"][0].tolist() == pytest.approx([0.1] * 5 + [1] * 5)
    model = load_model(bench.runs("Twice")[0].folder)
    for (layer, name), value in numbers["mean"][3].items():
        assert value == pytest.approx(model.get_submodule(f"block{layer}.divisive").bounded()[name].item())


MEASUREMENTS = re.findall(r'study.measurement\(\s*"(\w+)"', (ROOT / "workflow/rules/measure.smk").read_text())


def test_each_built_in_measurement_says_how_it_is_summarised(bench):
    assert list(bench.study.inputs.summaries) == list(bench.study.targets.measurements()) == MEASUREMENTS


@pytest.mark.parametrize("name", [*MEASUREMENTS, "own"])
def test_any_measurement_is_drawn_by_epoch(name, bench_with, tmp_path, monkeypatch):
    """The last weights stand in for epoch 1, so it must get the same numbers. Epoch 2 was not kept."""
    own = {"own": {"function": "own_parts:sizes"}}
    quick = {"manifolds": {"images": 3, "samples": 1, "dimensions": 40}, "mean_field": {"probes": 10, "rank": 0}}
    quick |= {"simulation": {"trials": 3}, "attacks": {"images": 4, "points": 2, "steps": 1}}
    model = "Divisive" if name == "pool" else "Batch"
    bench = bench_with(seeds=[5], only_models=[model], keep_epochs=[1, 2], measurements=own, analyses=quick)
    (run,) = bench.runs(model)
    last, wanted = bench.measured(name, run), bench.study.inputs.measurement(name, run)
    (run.folder / "epoch001.safetensors").write_bytes((run.folder / "model.safetensors").read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(job, "frozen_study", lambda: bench.plan.study)
    monkeypatch.setattr("divnorm.networks.weights.check_file", lambda *_: None)  # training did not write that file
    rule = "my_own" if name == "own" else name
    job.measure(run.id, tmp_path / at_epoch(wanted.file, 1), bench.rules[rule].param("code"), repr(wanted.settings))

    notes = []
    monkeypatch.setattr(Sheet, "save_picture", lambda _sheet, _stem, _warnings, said: notes.extend(said))
    drawn = pd.read_csv(bench.draw(f"{name}_by_epoch_cifar100").with_suffix(".csv")).pivot(
        index="panel", columns="epoch", values="mean"
    )
    assert list(drawn) == [1, 3] and drawn[1].equals(drawn[3].rename(1)) and drawn[3].notna().any()
    assert "1 run did not keep all of the epochs that the study asks for." in notes
    if name == "own":
        assert drawn[3].to_dict() == pytest.approx(
            {f"block {row.block}": row.size for row in pd.read_csv(last).itertuples()}
        )


def test_a_family_in_which_nothing_learned_gets_no_panel(bench_with):
    bench = bench_with(seeds=1, only_models=["Batch", "Group"])
    assert set(pd.read_csv(bench.make("fig06").with_suffix(".csv")).model) == {"Batch"}
