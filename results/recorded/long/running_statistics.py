"""Validation accuracy of an unfinished run's saves, with batch norm's statistics as saved and as estimated afresh.

Usage: python running_statistics.py PACKED_CIFAR100 SAVE... > running_statistics.csv
A save is a folder with a copy of a run's started.json and resume.safetensors.
"""

import sys
from itertools import islice
from pathlib import Path

import pandas as pd
import torch
from torch.optim.swa_utils import update_bn

from divnorm.data.loader import Batches
from divnorm.results.record import read_start
from divnorm.train.resume import restore_state
from divnorm.train.trainer import Trainer

TRAINING_BATCHES = 100


def accuracies(packed: Path, save: Path) -> dict[str, object]:
    start = read_start(save)
    assert start, f"{save} has no started.json"
    training, validation = (Batches(packed, split, torch.device("cpu")) for split in ("train", "validation"))
    trainer = Trainer(start.settings, start.seed, training, start.precision)
    position = restore_state(save, trainer.state(), print)
    assert position, f"{save} has no resume.safetensors"
    as_saved = trainer.score(validation).accuracy
    with torch.autocast("cpu", torch.bfloat16, enabled=start.precision == "bfloat16"):
        update_bn(islice(trainer.feed(position.epoch), TRAINING_BATCHES), trainer.model)
    which = {"model": start.model, "seed": start.seed, "epoch": position.epoch, "step": position.step}
    return which | {"as_saved": as_saved, "afresh": trainer.score(validation).accuracy}


if __name__ == "__main__":
    packed, *saves = map(Path, sys.argv[1:])
    torch.set_num_threads(1)
    pd.DataFrame(accuracies(packed, save) for save in saves).to_csv(sys.stdout, index=False)
