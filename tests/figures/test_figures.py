import json
import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch
from helpers import rewrite_record
from hypothesis import given
from hypothesis import strategies as st
from legible import faults_of
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from divnorm import analysis, load_model
from divnorm.data.loader import Batches
from divnorm.figures.effect import at_the_end, by_epoch, range_of_curves
from divnorm.figures.learning_curves import by_model
from divnorm.figures.operation_axis import merged, positions_in
from divnorm.figures.sheet import Sheet
from divnorm.measure import manifold_features
from divnorm.measure.execute import measure
from divnorm.measure.manifold_samples import Sampling, choose_classes, measure_ensembles
from divnorm.measure.steps import Steps
from divnorm.networks.weights import probe, save_tensors
from divnorm.report.topics import TOPICS
from divnorm.spec.families import Selection
from divnorm.train.execute import train

pytestmark = pytest.mark.xdist_group("bench")
FIGURES = [f"fig{number:02d}" for number in range(1, 32)]
WITH_GROUP = {"fig01", "fig02", "fig06", "fig08", "fig14", "fig18", "fig24", "fig25", "fig26", "fig29", "fig31"}


@pytest.fixture
def draw(monkeypatch):
    """Gives a figure's numbers, its Matplotlib object and all of its text."""
    figures, save = [], Sheet.save
    monkeypatch.setattr(Sheet, "save", lambda sheet, *rest: (save(sheet, *rest), figures.append(sheet.figure)))

    def draw(bench, target):
        stem = bench.make(target)
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert Image.open(stem.with_suffix(".png")).width == 200 * bench.plan.study.style.width
        text = " ".join(each.get_text() for each in figures[-1].findobj(Text))
        return pd.read_csv(stem.with_suffix(".csv")), figures[-1], text

    return draw


def validation(bench):
    data = Batches(bench.packed, "validation", torch.device("cpu"))
    return data.standardise(data.plain(np.arange(len(data)))), data.packed.labels


def test_each_output_has_its_own_caption_and_a_topic(bench_with):
    rules = bench_with(seeds=1).rules
    outputs = [rules[name] for name in (*FIGURES, "table1", "table2")]
    assert len({rule.params["caption"] for rule in outputs}) == 33
    assert {rule.category for rule in outputs} == {category for category, topic in TOPICS.items() if topic.letter}


@pytest.mark.parametrize("target", FIGURES)
def test_every_figure_fits_one_column_shows_its_csv_and_names_what_is_missing(target, bench_with, draw):
    numbers, figure, text = draw(bench_with(seeds=1, style={"width": 3.25}), target)
    assert faults_of(figure) == []
    assert "SYNTHETIC" in text and "Study “demo”" in text and re.search(r"\d+ of \d+ runs learned", text)
    assert ("Group is missing: 1 diverged" in text) == (target in WITH_GROUP)
    assert numbers.synthetic.all() and "Group" not in set(numbers.model)
    if "mean" in numbers and target != "fig27":
        lines = [line for axes in figure.axes for line in axes.lines if line.get_transform() is axes.transData]
        plotted = np.concatenate([np.asarray(line.get_ydata(), float) for line in lines if line.get_linewidth() != 0.6])
        expected = pd.concat(
            [numbers["mean"] / numbers.get("divided_by", 1), numbers.get("share"), numbers.get("relative")]
        )
        assert set(plotted[np.isfinite(plotted)].round(9)) == set(expected.dropna().round(9))


@pytest.mark.parametrize("target", ["fig01", "fig02", "fig06", "fig24", "table2"])
def test_added_models_show_up(target, bench_with):
    assert {"BatchDivisive", "My_Instance"} <= set(
        pd.read_csv(bench_with(seeds=1).make(target).with_suffix(".csv")).model
    )


@pytest.mark.parametrize(("target", "reason"), [("fig29", "No run learned"), ("fig03", "plans no run for this figure")])
def test_a_figure_with_nothing_to_show_says_why(target, reason, bench_with, draw):
    assert reason in draw(bench_with(seeds=1, only_models=["Group"]), target)[2]


def test_table2_and_figure_1_are_means_over_seeds(bench_with):
    bench = bench_with(seeds=2, only_models=["Batch", "Group", "My_Instance"])
    stem = bench.make("table2")
    table = pd.read_csv(stem.with_suffix(".csv"), index_col="model")
    final = [json.loads((run.folder / "run.json").read_text())["training_accuracy"] for run in bench.runs("Batch")]
    expected = (final[0] + final[1]) / 2, abs(final[0] - final[1]) / 2
    assert expected[1] > 0
    assert tuple(table.loc["Batch", ["training", "training_sem", "paper_validation"]]) == pytest.approx(
        (*expected, 53.96)
    )
    assert (table.learned.Group, table.diverged.Group) == (0, 2) and np.isnan(table.validation.Group)
    assert np.isnan(table.paper_validation.My_Instance)
    assert "{:.2f} ± {:.2f}".format(*expected) in stem.with_suffix(".md").read_text()
    assert "My\\_Instance &" in stem.with_suffix(".tex").read_text()
    curve = pd.read_csv(bench.make("fig01").with_suffix(".csv")).query("model == 'Batch' and split == 'training'")
    assert tuple(curve.iloc[-1][["mean", "sem"]]) == pytest.approx(expected)


def test_table2_and_figure_1_lead_with_augmented_images_unless_a_run_lacks_them(bench_with, draw, tmp_path):
    bench = bench_with(seeds=2, only_models=["Batch", "DivisiveBatch"])
    header = bench.make("table2").with_suffix(".md").read_text().splitlines()[2]
    assert header.index("Validation, augmented") < header.index("Validation, clean")
    numbers, figure, _ = draw(bench, "fig01")
    assert [axes.get_title() for axes in figure.axes] == ["Validation, augmented", "Validation, clean", "Training"]
    histories = [pd.read_csv(run.folder / "history.csv").validation_accuracy_augmented for run in bench.runs("Batch")]
    drawn = numbers.query("model == 'Batch' and split == 'validation_augmented'")["mean"]
    assert drawn.tolist() == pytest.approx(np.mean(histories, axis=0)[1:])

    results = bench.results("fig01", Selection("cifar100"))
    results.inputs.style = results.inputs.style.model_copy(update={"notes": False})
    del results.read(results.learned[0], "history.csv")["validation_accuracy_augmented"]
    by_model(results, tmp_path / "older")
    assert set(pd.read_csv(tmp_path / "older.csv").split) == {"validation", "training"}
    assert "is on clean images" in (tmp_path / "older.txt").read_text()


def test_attacks_are_also_drawn_in_percent_of_the_clean_accuracy(bench_with):
    numbers = pd.read_csv(bench_with(seeds=1).make("fig25").with_suffix(".csv"))
    clean = numbers.groupby(["model", "norm"])["mean"].transform("first")
    assert numbers.relative.tolist() == pytest.approx((100 * numbers["mean"] / clean).tolist(), nan_ok=True)
    assert numbers.relative.nunique() > 2 and not numbers.judged.any()  # of 8 images, no model gets 50 right


def test_gini_and_activity_are_those_of_the_layers_run_by_hand(bench_with):
    bench = bench_with(seeds=1)
    gini, activity = (
        pd.read_csv(bench.make(target).with_suffix(".csv")).query("model == 'DivisiveBatch'")
        for target in ("fig06", "fig17")
    )
    model, (images, _) = load_model(bench.runs("DivisiveBatch")[0].folder).requires_grad_(False), validation(bench)
    assert len(gini) == 5 * 4 + 3 + 2 * 2
    each = analysis.gini(model.block2[:3](model.block1(images)).flatten(1))
    assert tuple(gini.set_index("operation").loc["block2.divisive", ["mean", "sem"]]) == pytest.approx(
        (each.mean(), scipy.stats.sem(each)), rel=1e-4
    )
    probability = (model.block1[:4](images) > 0).double().mean(dim=0).numpy()
    counts, _ = np.histogram(probability.clip(max=0.999) + 1e-9, 25, (0, 1))
    assert activity.query("layer == 1")["mean"].tolist() == pytest.approx(100 * counts / probability.size, abs=0.05)


def test_weights_are_drawn_in_the_right_place(bench_with, draw):
    bench = bench_with(seeds=1)
    _, figure, _ = draw(bench, "fig03")
    weights = load_model(bench.runs("Divisive")[0].folder).block1.conv.weight.detach().numpy()
    np.testing.assert_allclose(
        figure.axes[1].images[2].get_array(), weights[2, 1] / np.abs(weights[2]).max(), rtol=1e-5
    )
    power = draw(bench, "fig02")[0].query("model == 'Divisive' and channel == 'blue'")["mean"]
    assert power.sum() == pytest.approx((weights[:, 2] ** 2).sum() / len(weights), rel=1e-5)


def test_shares_of_power_and_the_range_of_weights_are_those_of_the_network(bench_with, draw):
    bench = bench_with(seeds=1)
    weights = load_model(bench.runs("Divisive")[0].folder).block1.conv.weight.detach().double().numpy()
    shares = draw(bench, "fig02")[0].query("model == 'Divisive' and channel == 'red'")
    constant = (weights.sum(axis=(2, 3)) ** 2).sum() / 9  # the power at frequency 0
    assert shares.share.iloc[0] == pytest.approx(100 * constant / (weights**2).sum(), rel=1e-4)
    assert shares.share.sum() == pytest.approx(100)
    text = draw(bench, "fig20")[2].replace("−", "-")
    assert f"range from {weights.min():+.3g} to {weights.max():+.3g}" in text and "-0.96 to +1.18" in text


@pytest.mark.parametrize("target", ["fig01", "mine", "compare_gini_cifar100", "comparison"])
def test_notes_can_go_in_a_caption_file(target, bench_with, monkeypatch):
    pictures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda figure, *a, **k: (pictures.append(figure), save(figure, *a, **k)))
    monkeypatch.setitem(sys.modules, "own_parts", SimpleNamespace(plot=lambda _study: Figure().subplots()))
    settings = {"seeds": 1, "only_models": ["Batch", "DivisiveBatch"], "name": "captions"}
    settings["figures"] = {"mine": {"function": "own_parts:plot", "caption": "My caption."}}

    def text_of(bench):
        return bench.make(target), " ".join(each.get_text() for each in pictures[-1].findobj(Text))

    bench = bench_with(**settings, style={"notes": False})
    stem, text = text_of(bench)
    caption, rule = stem.with_suffix(".txt"), bench.rules[target]
    assert "SYNTHETIC" in text and "runs learned" not in text
    assert caption.read_text().startswith(rule.param("caption") or "Paired differences in gini.")
    assert "2 of 2 runs learned." in caption.read_text() and "SYNTHETIC" in caption.read_text()
    assert str(caption) in rule.outputs
    assert "runs learned" in text_of(bench_with(**settings))[1] and not caption.exists()
    caption.write_text("Not ours.")
    bench_with(**settings).make(target)
    assert caption.read_text() == "Not ours."


def test_without_an_attack_accuracy_is_the_runs_own(bench_with, draw):
    bench = bench_with(seeds=1, only_models=["Batch"], analyses={"attacks": {"images": 1000, "points": 2, "steps": 1}})
    numbers, figure, _ = draw(bench, "fig26")
    sigmas = np.array([float(label.get_text()) for label in figure.axes[2].get_xticklabels()])
    bottom = figure.axes[0].transData.transform([(epsilon, 0) for epsilon in sigmas * 3072**0.5])[:, 0]
    top = figure.axes[2].transData.transform([(x, 0) for x in figure.axes[2].get_xticks()])[:, 0]
    assert top == pytest.approx(bottom)  # each σ stands above its ε
    assert [label.get_text() for label in figure.axes[2].get_xticklabels()] == ["0", "0.03", "0.1", "0.3", "1"]
    assert numbers["mean"][0] == pytest.approx(bench.checkpoint(bench.runs("Batch")[0]).record.validation_accuracy)
    checkpoint = bench.checkpoint(bench.runs("Batch")[0])
    stored = pd.read_csv(bench.measured("attacks", bench.runs("Batch")[0]))
    clean = pd.read_csv(checkpoint.folder / "predictions.csv").eval("label == prediction")
    assert stored.correct_by_image[0] == "".join(np.where(clean[np.random.default_rng(0).permutation(80)], "y", "n"))
    assert stored.correct_by_image.str.count("y").tolist() == stored.correct.tolist()
    assert numbers.epsilon.tolist() == [0, 1, 64] and numbers.sigma[2] == pytest.approx(64 / 3072**0.5)


def test_a_line_stays_level_across_operations_that_its_model_lacks(bench_with, draw):
    numbers, figure, _ = draw(bench_with(seeds=1), "fig06")
    axes = figure.axes[0]
    (line,) = [line for line in axes.lines if line.get_label() == "NoNorm"]
    kinds = np.array([label.get_text() for label in axes.get_xticklabels()])
    lacked = np.flatnonzero(~np.isin(kinds, ["conv", "ReLU", "pool", "linear"]))
    drawn = np.interp(np.arange(len(kinds)), *line.get_data())
    assert len(lacked) >= 10 and drawn[lacked] == pytest.approx(drawn[lacked - 1])
    assert np.delete(drawn, lacked) == pytest.approx(numbers[numbers.model == "NoNorm"]["mean"].to_numpy())


def test_the_swept_parameters_are_drawn_relative_to_their_start(bench_with, draw):
    numbers, figure, _ = draw(bench_with(seeds=1), "fig10")
    assert {line.get_ydata()[0] for axes in (figure.axes[0], figure.axes[-1]) for line in axes.lines} == {1}
    start = numbers.query("parameter == 'k' and epoch == 0")
    assert start["mean"].to_numpy() == pytest.approx(start.initial_k.to_numpy())


def test_a_sweep_cell_equal_to_a_main_run_is_that_run(bench_with):
    plan = bench_with(seeds=1).plan
    shared = {run.id for run in plan.sweep_runs} & {run.id for run in plan.main_runs["shapes32"]}
    assert sorted(plan.runs[run].model for run in shared) == ["DivisiveBatch", "DivisiveGroup", "DivisiveLayer"]


def ensembles(checkpoint, operations, sampling):
    found, afresh = [], replace(checkpoint, steps=Steps())
    measure_ensembles(afresh, operations, sampling, lambda ensemble: found.append(ensemble) or {})
    return found


def test_manifolds_do_not_depend_on_the_chunks_and_samples_differ(bench_with, monkeypatch):
    bench = bench_with(seeds=1)
    checkpoint, sampling = bench.checkpoint(bench.runs("Batch")[0]), Sampling(5, "least-correlated", 9, 2, 40, 0)
    steps = checkpoint.operations[:1]
    first, second = ensembles(checkpoint, steps, sampling)
    monkeypatch.setattr(manifold_features, "HELD_BYTES", 1)
    np.testing.assert_allclose(ensembles(checkpoint, steps, sampling)[0].manifolds, first.manifolds, atol=1e-4)
    assert first.manifolds.shape == (5, 9, 40) and not np.allclose(first.manifolds, second.manifolds)


def test_a_manifold_holds_the_activations_of_one_class(bench_with):
    bench = bench_with(seeds=1)
    checkpoint, sampling = bench.checkpoint(bench.runs("Batch")[0]), Sampling(3, "least-correlated", 40, 1, 5000, 0)
    (ensemble,) = ensembles(checkpoint, checkpoint.operations[:1], sampling)
    data = checkpoint.data("train")
    for manifold, label in zip(ensemble.manifolds, choose_classes(checkpoint, data, sampling), strict=True):
        images = data.standardise(data.plain(np.flatnonzero(data.packed.labels == label)))
        np.testing.assert_allclose(manifold, checkpoint.model.block1.conv(images).flatten(1), atol=1e-5)


def test_a_dead_layer_is_named_and_not_a_number(bench_with, draw, tmp_path):
    bench = bench_with(seeds=1, only_models=["NoNorm"], results_dir=tmp_path)
    checkpoint = bench.checkpoint(bench.runs("NoNorm")[0])
    checkpoint.model.hidden2.linear.bias.fill_(-1e6)
    save_tensors(checkpoint.folder / "model.safetensors", checkpoint.model.state_dict())
    rewrite_record(checkpoint.folder, files={}, probe=probe(checkpoint.model, 32))
    for target, values in (("fig05", 2), ("fig16", 4)):  # two samples, by one method or by two
        numbers, _, text = draw(bench, target)
        assert (numbers["mean"].isna() == (numbers.layer == 7)).all()
        assert f"NoNorm: {values} values left out, at hidden2.relu" in text


def test_a_capacity_that_is_only_bounded_is_drawn_as_a_bound(bench_with, draw):
    analyses = {"manifolds": {"images": 30, "dimensions": 4, "samples": 1}, "mean_field": {"probes": 10, "rank": 0}}
    numbers, _, text = draw(bench_with(seeds=1, only_models=["Batch"], analyses=analyses), "fig16")
    first = numbers.query("method == 'simulation'").iloc[0]
    assert (first.upper_bound, first["mean"]) == (True, 8 / 4) and "upper bound" in text


def test_classes_that_do_not_cover_the_categories_give_no_shape_bias(bench_with, draw, tmp_path):
    bench = bench_with(seeds=1, only_models=["Batch"], results_dir=tmp_path)
    checkpoint = bench.checkpoint(bench.runs("Batch")[0])
    rewrite_record(checkpoint.folder, data=checkpoint.record.data.model_copy(update={"generated": False}))
    assert "do not cover" in draw(bench, "fig27")[2]


@pytest.mark.parametrize(
    ("function", "message"),
    [("os.path:absent", "Cannot call"), ("builtins:print", "returned nothing"), ("builtins:id", "must return")],
)
def test_a_users_function_that_is_no_measurement_is_refused(function, message, bench_with):
    bench = bench_with(seeds=1)
    with pytest.raises(ValueError, match=message):
        measure(function, bench.checkpoint(bench.runs("Batch")[0]), {})


@given(st.lists(st.permutations("abcde").flatmap(lambda order: st.integers(0, 5).map(lambda n: order[:n])), max_size=5))
def test_the_shared_axis_keeps_each_models_order(sequences):
    slots = merged(sequences)
    for sequence in sequences:
        positions = positions_in(slots, sequence)
        assert [slots[at] for at in positions] == list(sequence) and positions == sorted(set(positions))


@pytest.mark.parametrize("images", ["", "_augmented"])
def test_the_first_picture_has_scipys_paired_interval(images, bench_with):
    bench = bench_with(seeds=2, only_models=["Batch", "DivisiveBatch"])
    numbers = pd.read_csv(bench.make("effect").with_suffix(".csv"))
    accuracy = [
        [getattr(bench.checkpoint(run).record, f"validation_accuracy{images}") for run in bench.runs(model)]
        for model in ("DivisiveBatch", "Batch")
    ]
    assert numbers[f"difference{images}"].tolist() == pytest.approx(np.subtract(*accuracy))
    interval = scipy.stats.ttest_rel(*accuracy).confidence_interval()
    assert (numbers[f"low{images}"][0], numbers[f"high{images}"][0]) == pytest.approx(interval)
    assert set(numbers.paper) == {0.92}


@pytest.mark.parametrize("seeds", [1, 2])
@pytest.mark.parametrize("target", ["effect", "comparison", "compare_gini_cifar100"])
def test_one_seed_is_not_drawn_like_a_mean_with_a_narrow_interval(target, seeds, bench_with, monkeypatch):
    legends = []
    monkeypatch.setattr("divnorm.figures.sheet.save_figure", lambda figure, *_: legends.extend(figure.legends))
    bench_with(seeds=seeds, only_models=["Batch", "DivisiveBatch"]).make(target)
    labels = {text.get_text() for text in legends[0].get_texts()}
    assert bool(labels & {"mean, 95% interval", "DivisiveBatch − Batch"}) == (seeds == 2)
    assert labels & {"one seed", "DivisiveBatch − Batch, no interval"} or seeds == 2


def test_runs_without_an_augmented_accuracy_leave_it_empty(bench_with, tmp_path):
    bench = bench_with(seeds=2, only_models=["Batch", "DivisiveBatch"])
    bench.make("table2")
    results = bench.results("table2", Selection("cifar100"))
    for record in results.records.values():
        record.validation_accuracy_augmented = None
    at_the_end(results, tmp_path / "effect")
    numbers = pd.read_csv(tmp_path / "effect.csv")
    assert numbers.difference.notna().all() and numbers.difference_augmented.isna().all()


def test_the_effect_by_epoch_has_scipys_paired_interval_in_every_epoch(bench_with, tmp_path):
    bench = bench_with(seeds=2, only_models=["Batch", "DivisiveBatch"])
    bench.make("table2")
    by_epoch(bench.results("table2", Selection("cifar100")), tmp_path / "curve")
    accuracy = np.array(
        [
            [pd.read_csv(run.folder / "history.csv").validation_accuracy[1:] for run in bench.runs(model)]
            for model in ("DivisiveBatch", "Batch")
        ]
    )
    numbers = pd.read_csv(tmp_path / "curve.csv").pivot(index="seed", columns="epoch")
    assert accuracy.shape[2] > 1 and numbers.difference.to_numpy() == pytest.approx(np.subtract(*accuracy))
    interval = scipy.stats.ttest_rel(*accuracy).confidence_interval()
    assert np.array([numbers.low.loc[0], numbers.high.loc[0]]) == pytest.approx(np.array(interval))


def test_a_wide_early_interval_does_not_flatten_the_effect_by_epoch():
    columns = {"epoch": [1, 1, 2, 2], "difference": [-9, -1, 0.5, 0.7], "low": [-56, -56, -0.7, -0.7]}
    numbers = pd.DataFrame({**columns, "high": [46, 46, 1.9, 1.9], "base": "Batch", "paper": np.nan})
    low, high = range_of_curves(numbers)
    assert -10 < low < -9 and 1.9 < high < 3


def test_a_figure_of_filters_says_when_they_are_barely_trained(bench_with, draw, tmp_path):
    bench = bench_with(seeds=1, only_models=["Batch"], results_dir=tmp_path)
    (run,) = bench.runs("Batch")
    train(run, bench.packed, device="cpu", threads=1, keep_epochs=[0])
    first, last = (load_model(run.folder, epoch=epoch).block1.conv.weight.detach().flatten() for epoch in (0, None))
    assert bench.checkpoint(run).record.likeness_to_initial_filters == pytest.approx(np.corrcoef(first, last)[0, 1])
    for likeness in (0.98, 0.995):
        rewrite_record(run.folder, likeness_to_initial_filters=likeness)
        assert ("barely trained" in draw(bench, "fig23")[2]) == (likeness > 0.99)


def test_a_variant_is_not_shown_with_the_papers_number(bench_with):
    bench = bench_with(
        seeds=1, models={"Variant": ["batch"], "BatchDivisive": ["batch", "divisive"]}, only_models=["Batch", "Variant"]
    )
    stem = bench.make("table2")
    assert pd.read_csv(stem.with_suffix(".csv")).paper_validation.isna().tolist() == [False, True]
    assert r"\label{tab:table2}" in stem.with_suffix(".tex").read_text()


@pytest.mark.parametrize("inside", [False, True])
def test_a_legend_of_twenty_models_fits(inside, bench_with, tmp_path):
    bench = bench_with(seeds=1, only_models=["Batch"])
    bench.make("table2")
    sheet = Sheet(bench.results("table2", Selection("cifar100")), "A title", height=2.5)
    axes, spare = sheet.panels(1, 2).flat
    for number in range(20):
        axes.plot([0, number], label=f"Model{number}")
    sheet.legend(inside=spare if inside else None)
    sheet.save(tmp_path / "figure", pd.DataFrame())
    (legend,) = sheet.figure.legends
    box = legend.get_window_extent()
    assert len(legend.texts) == 20 and 0 < box.y0 < box.y1 < sheet.figure.bbox.y1
    assert not any(box.overlaps(each.get_window_extent()) for each in (axes, *sheet.figure.texts))
