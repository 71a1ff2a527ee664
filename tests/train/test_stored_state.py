"""Damage to what training reads is noticed, also where the file keeps its size and still opens."""

import shutil

import pytest
from helpers import ROOT

from divnorm.data.packed import PackedSplit
from divnorm.errors import UserError
from divnorm.nn.divisive import DivisiveNorm
from divnorm.train.execute import train
from divnorm.train.trainer import Trainer

OPTIONS = {"device": "cpu", "threads": 1, "save_every_seconds": 0}


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    assert content != path.read_bytes()
    path.write_bytes(content)


def train_until_step(number, run, packed):
    real, steps = Trainer.step, iter(range(number))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Trainer, "step", lambda *arguments: (next(steps), real(*arguments)))
        train(run, packed, **OPTIONS)


@pytest.mark.parametrize("first_release", [False, True])
def test_zeros_in_a_shard(first_release, packed, tmp_path):
    copy = shutil.copytree(
        ROOT / "tests/reference/stored/version1/packed-raw" if first_release else packed, tmp_path / "p"
    )
    zero_the_middle(copy / "train-00000.arrow")
    with pytest.raises(UserError, match=r"\.arrow is missing or damaged"):
        PackedSplit(copy, "train").all_pixels()


def test_zeros_in_a_resume_file_cost_one_save_and_change_no_weight(small_run, packed):
    whole, run = small_run(), small_run(results="damaged")
    train(whole, packed, **OPTIONS)
    train_until_step(9, run, packed)
    zero_the_middle(run.folder / "resume.safetensors")
    train(run, packed, **OPTIONS)
    assert (run.folder / "model.safetensors").read_bytes() == (whole.folder / "model.safetensors").read_bytes()


def test_a_run_is_not_resumed_through_an_edited_layer(small_run, packed, monkeypatch):
    train_until_step(2, run := small_run(), packed)
    saved = (run.folder / "resume.safetensors").read_bytes()
    real = DivisiveNorm.forward
    monkeypatch.setattr(DivisiveNorm, "forward", lambda layer, a: real(layer, a.relu().sqrt()))
    with pytest.raises(UserError, match="the code of `divisive`"):
        train(run, packed, **OPTIONS)
    assert (run.folder / "resume.safetensors").read_bytes() == saved
