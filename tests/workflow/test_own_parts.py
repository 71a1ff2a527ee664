"""One study file with a user's data set, networks, layer, pretrained model, measurement and figure."""

import pandas as pd
import pytest
from helpers import as_folders, pictures
from PIL import Image

import divnorm
from divnorm.data.categories import CATEGORIES

STUDY = """
extends: tiny.yaml
datasets: {cifar100: null, flowers: {like: imagenet}}
sources: {flowers: my flowers, cue_conflict: stimuli}
seeds: [4]
network: {width: 0.125, groups: 1}
divisive: {combined: {k: 1}}
training: {epochs: {flowers: 4}, augmentation: flip, learning_rate: 0.005}
models:
  Mine: [{"my_parts:Norm": {radius: 3, blocks: 2}}, {divisive: {learn: [], blocks: [1, 2]}}, group]
  DivisiveResNet: {network: resnet18, norms: [group, divisive]}
only_models: [Mine, DivisiveResNet]
pretrained: {Borrowed: "my_parts:borrowed"}
compare: [[DivisiveResNet, Mine], [Batch, Mine]]
analyses: {gini: {images: 4}}
measurements:
  where: {function: "my_parts:where", gpu: true}
  size: {function: "my_parts:size", value: weights, by: kind, models: [Mine, divisiveresnet]}
figures: {mine: {function: "my_parts:draw", measurements: [gini], caption: "Sets like {this}."}}
"""
PARTS = """
import torch
from matplotlib.figure import Figure
from torch import nn


class Norm(nn.Module):
    def __init__(self, channels, radius):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(radius / 3))

    def forward(self, maps):
        return self.gain * maps


def borrowed():
    torch.manual_seed(0)  # in place of loading weights
    return nn.Sequential(nn.Conv2d(3, 4, 7, 7), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 32 * 32, 1000))


def where(checkpoint):
    return [{"device": checkpoint.device.type}]


def size(checkpoint):
    return [{"kind": "first", "weights": next(checkpoint.model.parameters()).numel()}]


def draw(study):
    numbers = study.measurement("gini").groupby("model").gini.mean()
    figure = Figure()
    figure.subplots().bar(numbers.index, numbers)
    return figure, numbers
"""


def test_a_study_of_the_users_own_parts(empty, monkeypatch):
    (empty / "own.yaml").write_text(STUDY)
    (empty / "my_parts.py").write_text(PARTS)
    as_folders(pictures(per_class=12), empty / "my flowers")
    for shape, texture in zip(CATEGORIES, [*CATEGORIES][::-1], strict=True):
        (empty / "stimuli" / shape).mkdir(parents=True)
        Image.new("RGB", (224, 224), (20 * len(shape), 0, 0)).save(empty / f"stimuli/{shape}/{shape}1-{texture}1.png")

    targets = "comparison", "table_flowers", "mine", "fig06_flowers", "fig27_flowers", "compare_size"
    outcome = empty.snakemake(*targets, "--cores", "2", study="own.yaml")
    assert (outcome.jobs["pack"], outcome.jobs["fetch"], outcome.jobs["train"]) == (1, 1, 3)
    assert empty.snakemake(*targets, "-n", study="own.yaml").jobs == {}
    asking = empty.snakemake("measure_where", "-n", "--config", "device=cuda", study="own.yaml")
    assert asking.jobs["my_where"] == 3 and asking.text.count("gpu=1") == 3

    folder = empty / "results/own"
    table = (folder / "tables/table_flowers.md").read_text()
    assert "on flowers" in table and "4 epochs" in table and "Paper" not in table and "ImageNet" not in table
    assert "Borrowed is my_parts:borrowed, which was trained elsewhere" in table.replace("\\", "")
    assert list(pd.read_csv(folder / "comparison.csv").baseline) == ["Mine"]
    assert set(pd.read_csv(folder / "figures/flowers/fig27.csv").model) == {"Borrowed"}

    study = divnorm.open_study(folder)
    size, (row,) = study.measurement("size"), pd.read_csv(folder / "comparisons/flowers/size.csv").itertuples()
    assert list(size.model) == ["DivisiveResNet", "Mine"]
    assert (row.kind, row.difference, row.n) == ("first", size.weights[0] - size.weights[1], 1)
    assert list(study.runs.seed) == [4, 4, 0] and set(study.runs.status) == {"learned"}
    mine = study.history.query("model == 'Mine'").dropna(axis=1, how="all")
    assert mine.block2_my_parts_Norm_gain.nunique() == 5 and set(mine.block1_lam) == {10} and "block3_lam" not in mine
    gini = study.measurement("gini")
    assert gini.groupby("model").layer.max().to_dict() == {"Mine": 7, "DivisiveResNet": 17, "Borrowed": 1}
    drawn = pd.read_csv(folder / "figures/mine.csv").set_index("model").gini
    assert drawn.to_dict() == pytest.approx(gini.groupby("model").gini.mean().to_dict())

    # Outside the workflow, from the source images, the numbers are the same.
    monkeypatch.syspath_prepend(empty.folder)
    for model, seed in (("DivisiveResNet", 4), ("Borrowed", 0)):
        direct = divnorm.measure(study.load(model, seed), "gini", images=empty / "my flowers", size=224, count=4)
        assert list(direct.gini) == pytest.approx(list(gini[gini.model == model].gini), rel=1e-5)
