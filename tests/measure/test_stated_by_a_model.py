"""What a model says of its classes, mean and std is used or refused, by `divnorm.measure` and by the workflow alike."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import study
from PIL import Image
from torch import nn
from torch.nn.utils import prune

import divnorm
from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.measure import attacks, gini
from divnorm.measure.checkpoint import Checkpoint
from divnorm.results.plan import Plan
from divnorm.results.record import read_record
from divnorm.spec.datasets import DataSpec
from divnorm.train.execute import train

RGB = ["red", "green", "blue"]  # sorted, they are the other way round
MEAN, STD = [0.8, 0.1, 0.4], [0.5, 0.25, 1.0]


class Colours(nn.Module):
    """Names an image's strongest colour, but only if that was standardised with MEAN and STD."""

    def __init__(self, **attributes):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 1)
        self.conv.load_state_dict(
            {"weight": torch.diag(torch.tensor(STD))[..., None, None], "bias": torch.tensor(MEAN)}
        )
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, images):
        return self.conv(images).mean(dim=(2, 3))


class InItsClass(Colours):
    classes, mean, std = RGB, MEAN, STD

    def train(self, mode=True):
        super().train(mode)

    def forward(self, images):
        return {"scores": super().forward(images), "images": images}


def labelled(names):
    return SimpleNamespace(id2label=dict(enumerate(names)))


def with_buffers():
    model = Colours(classes=RGB)
    model.register_buffer("mean", torch.tensor(MEAN))
    model.register_buffer("std", torch.tensor(STD))
    return model


def pruned():
    model = Colours(classes=RGB, mean=MEAN, std=STD)
    prune.l1_unstructured(model.conv, "weight", 6)  # the zeros
    return model


USED = {
    "pruned": pruned,
    "lists": lambda: Colours(classes=RGB, mean=MEAN, std=STD),
    "arrays": lambda: Colours(classes=np.array(RGB), mean=np.array(MEAN), std=torch.tensor(STD)),
    "in its class": InItsClass,
    "as timm does": lambda: Colours(pretrained_cfg={"label_names": RGB, "mean": MEAN, "std": STD}),
    "as transformers does": lambda: Colours(config=labelled(RGB), mean=MEAN, std=STD),
}
REFUSED = {
    "own computation": with_buffers,
    "in order": lambda: Colours(classes=set(RGB), mean=MEAN, std=STD),
    "2 names": lambda: Colours(classes=RGB[:2], mean=MEAN, std=STD),
    "Each needs three numbers": lambda: Colours(classes=RGB, mean=MEAN),
    r"pixels in \[0, 1\]": lambda: Colours(classes=RGB, mean=[204, 25, 102], std=STD),
    "names its classes": lambda: Colours(backbone=Colours(classes=RGB), mean=MEAN, std=STD),
    "Give the mean|has a mean and std": lambda: Colours(classes=RGB, backbone=Colours(mean=MEAN, std=STD)),
    "Give the mean|image processor": lambda: Colours(config=labelled(RGB)),
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    for split, (channel, name) in product(("train", "val"), enumerate(RGB)):
        (folder / "source" / split / name).mkdir(parents=True)
        colour = tuple(130 if each == channel else 100 for each in range(3))
        Image.new("RGB", (40 + len(split), 40), colour).save(folder / "source" / split / name / "only.png")
    pack(DataSpec(name="colours", side=224, short_side=256, jpeg_quality=95), folder / "source", folder / "packed")
    return folder / "packed"


@pytest.fixture
def stored(images, tmp_path, monkeypatch):
    def stored(make):
        monkeypatch.setattr("own_parts.untrained", make)
        plan = Plan(study(results_dir=tmp_path, data_dir=tmp_path, pretrained={"Mine": "own_parts:untrained"}))
        train(run := plan.main_runs["shapes224"][-1], images, device="cpu", threads=1)
        return Checkpoint(run.folder, images)

    return stored


def labels_and_choices(checkpoint):
    ((batch, labels),) = checkpoint.batches()
    return {"label": labels, "choice": checkpoint.model(batch).argmax(dim=1)}


def clean_accuracy(checkpoint):
    return attacks.measure(checkpoint, norms=[], images=3, points=2, steps=1, seed=0)[:1]


@pytest.mark.parametrize("way", USED)
def test_it_is_used(way, images, stored):
    table = divnorm.measure(USED[way](), labels_and_choices, images=images)
    assert sorted(table.label) == [0, 1, 2] and list(table.choice) == list(table.label)
    assert divnorm.measure(USED[way](), clean_accuracy, images=images).accuracy[0] == 100

    checkpoint = stored(USED[way])
    assert read_record(checkpoint.folder).validation_accuracy == clean_accuracy(checkpoint).accuracy[0] == 100
    assert labels_and_choices(checkpoint)["label"].tolist() == list(table.choice)
    assert gini.measure(checkpoint, signed="abs", images=None).operation.tolist() == ["conv"]
    assert checkpoint.first_filters().sum(axis=(1, 2, 3)).tolist() == STD


@pytest.mark.parametrize("words", REFUSED)
def test_what_is_unclear_is_refused(words, images, stored):
    with pytest.raises(UserError, match=words):
        divnorm.measure(REFUSED[words](), clean_accuracy, images=images)
    with pytest.raises(UserError, match=words):
        stored(REFUSED[words])
    given = {"classes": RGB, "mean": MEAN, "std": STD}
    assert divnorm.measure(REFUSED[words](), clean_accuracy, images=images, **given).accuracy[0] == 100


def test_a_class_that_the_model_lacks_has_a_label_that_is_no_output(images):
    table = divnorm.measure(InItsClass(), labels_and_choices, images=images, classes=["red", "lime", "blue"])
    assert dict(zip(table.choice, table.label, strict=True)) == {0: 0, 1: 3, 2: 2}


def test_two_outputs_of_one_name_are_refused_only_if_the_images_have_that_class(images):
    model = nn.Sequential(Colours(), nn.ConstantPad1d((0, 2), -9))
    options = {"images": images, "mean": MEAN, "std": STD}
    assert divnorm.measure(model, clean_accuracy, classes=[*RGB, "grey", "grey"], **options).accuracy[0] == 100
    with pytest.raises(UserError, match="named 'red'"):
        divnorm.measure(model, clean_accuracy, classes=[*RGB, "grey", "red"], **options)


def test_names_that_transformers_made_up_are_no_names(images):
    model = Colours(config=labelled(["LABEL_0", "LABEL_1", "LABEL_2"]), mean=MEAN, std=STD)
    table = divnorm.measure(model, labels_and_choices, images=images)
    assert list(table.label) == [2 - choice for choice in table.choice]
