"""A model without names has the classes in the order that the data set states, or its user is asked."""

import json

import numpy as np
import pytest
import torch
from helpers import CLASSES, as_parquet, png

import divnorm
from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.spec.datasets import DataSpec

STEP = 20


class ReadsTheGrey(torch.nn.Module):
    """Output n is the largest for an image whose grey is n steps."""

    def __init__(self, outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, images):
        steps = images.mean(dim=(1, 2, 3))[:, None] * 255 / STEP
        return -(steps - torch.arange(self.outputs)).abs()


def grey(number):
    return np.full((32, 32, 3), STEP * number, np.uint8)


def measured(measurement, images, outputs, **options):
    return divnorm.measure(ReadsTheGrey(outputs), measurement, images=images, mean=[0] * 3, std=[1] * 3, **options)


def own_accuracy(checkpoint):
    right = [checkpoint.model(images).argmax(dim=1) == labels for images, labels in checkpoint.batches()]
    return {"accuracy": [100 * torch.cat(right).float().mean().item()]}


def as_classes(folder, names):
    for number, name in enumerate(names):
        (folder / name).mkdir()
        (folder / name / "a.png").write_bytes(png(grey(number)))
    return folder


@pytest.mark.parametrize("measurement", ["accuracy", own_accuracy])
@pytest.mark.parametrize("pattern", ["{}", "class_{}"])
def test_folders_whose_numbers_sort_otherwise_than_their_text_need_names(pattern, measurement, tmp_path):
    images = as_classes(tmp_path, names := [pattern.format(number) for number in range(12)])
    with pytest.raises(UserError, match=r"more than one plausible order.*classes=\["):
        measured(measurement, images, 12)
    assert measured(measurement, images, 12, classes=names).accuracy[0] == 100


def test_padded_numbers_leave_no_doubt(tmp_path):
    assert measured("accuracy", as_classes(tmp_path, [f"{number:02d}" for number in range(12)]), 12).accuracy[0] == 100


def test_a_measurement_without_labels_needs_no_names(tmp_path):
    layers = torch.nn.Conv2d(3, 2, 32), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(2, 12)
    options = {"images": as_classes(tmp_path, map(str, range(12))), "mean": [0] * 3, "std": [1] * 3}
    assert not divnorm.measure(torch.nn.Sequential(*layers), "gini", **options).empty


def test_a_stated_order_is_used_and_survives_packing(tmp_path):
    labels = np.tile(np.arange(len(CLASSES)), 2)
    split = [grey(len(CLASSES) - 1 - label) for label in labels], labels  # the table numbers the classes backwards
    source, packed = as_parquet({"train": split, "test": split}, tmp_path / "source"), tmp_path / "packed"
    pack(DataSpec(name="mine", side=32), source, packed)
    for images in (source, packed):
        assert [measured(each, images, 4).accuracy[0] for each in ("accuracy", own_accuracy)] == [100, 100]

    stored = json.loads((packed / "manifest.json").read_text())
    del stored["classes_in_source_order"]  # as an earlier release packed it
    (packed / "manifest.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match="more than one plausible order"):
        measured("accuracy", packed, 4)
