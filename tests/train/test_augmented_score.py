"""The paper's score: accuracy on validation images that are cropped and flipped as in training."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import as_pickles
from PIL import Image
from torchvision import transforms

from divnorm import load_model
from divnorm.data.loader import Batches
from divnorm.data.pack import pack
from divnorm.results.record import AUGMENTED, read_record
from divnorm.spec.datasets import DataSpec
from divnorm.train.execute import train
from divnorm.train.trainer import Trainer

CPU = {"device": "cpu", "threads": 1}


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """A class shows only in a patch of its colour, so crops that miss the patch cost accuracy."""
    rng, folder, splits = np.random.default_rng(0), tmp_path_factory.mktemp("patches"), {}
    for split, count in (("train", 60), ("test", 100)):
        labels = np.repeat(np.arange(4), count)
        images = rng.integers(0, 56, (len(labels), 32, 32, 3))
        images[:, :12, 8:24] += np.array([[200, 0, 0], [0, 200, 0], [0, 0, 200], [200, 200, 0]])[labels][:, None, None]
        splits[split] = images.astype(np.uint8), labels
    pack(DataSpec(name="cifar100"), as_pickles(splits, folder / "source"), folder / "packed")
    return folder / "packed"


def test_the_score_is_that_of_torchvisions_transforms(small_run, patches):
    train(run := small_run("Batch", epochs=4, drop_every=3), patches, **CPU)
    record, model = read_record(run.folder), load_model(run.folder)
    data = Batches(patches, "validation", torch.device("cpu")).packed
    crop_and_flip = [transforms.RandomResizedCrop(32), transforms.RandomHorizontalFlip()]
    transform = transforms.Compose([*crop_and_flip, transforms.ToTensor(), transforms.Normalize(model.mean, model.std)])
    torch.manual_seed(0)
    with torch.no_grad():
        draws = [torch.stack([transform(Image.fromarray(each)) for each in data.all_pixels()]) for _ in range(10)]
        expected = 100 * np.mean([model(images).argmax(1).numpy() == data.labels for images in draws])
    error = np.sqrt(2 * expected * (100 - expected) / (10 * len(data)))
    assert record.augmented_draws == 10
    assert record.validation_accuracy_augmented == pytest.approx(expected, abs=3 * error)
    assert record.validation_accuracy - expected > 6 * error  # or clean images would pass too


def test_each_epoch_has_the_first_draw_and_the_end_has_the_mean_of_ten(small_run, patches):
    train(run := small_run("Batch"), patches, **CPU)
    trainer = Trainer(run.recipe, run.seed, Batches(patches, "train", torch.device("cpu")), "float32")
    trainer.model = load_model(run.folder)
    draws = [trainer.score(Batches(patches, "validation", torch.device("cpu")), draw).accuracy for draw in range(10)]
    column = pd.read_csv(run.folder / "history.csv")[AUGMENTED]
    assert column.notna().tolist() == [False, True, True, True] and column[3] == draws[0]
    assert len(set(draws)) > 3 and read_record(run.folder).validation_accuracy_augmented == pytest.approx(
        np.mean(draws)
    )


def test_the_draws_are_the_same_for_every_model_seed_and_batch_size(small_run, packed):
    def seen(run, draw):
        data, validation = (Batches(packed, split, torch.device("cpu")) for split in ("train", "validation"))
        trainer, images = Trainer(run.recipe, run.seed, data, "float32"), []
        trainer.model.register_forward_pre_hook(lambda _model, inputs: images.append(inputs[0]))
        trainer.score(validation, draw)
        return torch.cat(images)

    first = seen(small_run("NoNorm"), 0)
    assert torch.equal(first, seen(small_run("DivisiveBatch", seed=3, batch_size=7), 0))
    assert not torch.equal(first, seen(small_run("NoNorm"), 1))
