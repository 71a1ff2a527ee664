"""The first things a user meets: the plan, downloads, and messages about bad input."""

import hashlib
import os
import pty
import re
import shlex
from contextlib import suppress

import pytest
import torch
from helpers import as_archive, pictures


def test_the_paper_study_is_planned_without_data(empty):
    outcome = empty.snakemake("-n", "table1", "table2", study=None)
    runs = re.findall(r"wildcards: run=(\w+)/", outcome.text)
    assert (runs.count("cifar100"), runs.count("imagenet"), len(runs)) == (240, 9, 249)
    assert "sources.imagenet is not set" in outcome.text
    assert "Study: paper" in outcome.text and "Study" not in outcome.stdout
    assert not (empty / "data").exists() and not (empty / "results/runs").exists()


def test_without_imagenet_nothing_starts_and_the_advice_works(empty):
    empty.write("config/local.yaml", sources={"cifar100": "my images"})
    outcome = empty.snakemake("table1", "table2", "--config", "study=confirm", "seeds=2", study=None, fails=True)
    assert "ImageNet cannot be downloaded" in outcome.text and outcome.jobs == {}
    assert "study=demo" in outcome.text and "study=laptop" in outcome.text
    advice = shlex.split(re.search(r"run Snakemake with `(.+?)`", outcome.text)[1])
    outcome = empty.snakemake("table1", "table2", "-n", *advice, study=None)
    assert "Study: confirm" in outcome.text and "datasets.imagenet is left out" in outcome.text
    assert outcome.jobs == {"pack": 1, "train": 16, "table": 2}


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_nothing_starts_and_the_smaller_studies_are_named(empty):
    empty.write("config/local.yaml", sources={"cifar100": "my images"})
    outcome = empty.snakemake("table2", study=None, fails=True)
    assert re.search(r"Error: The study paper trains on GPUs.*study=demo.*study=laptop", outcome.text)
    assert outcome.jobs == {}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sources={cifar100: nowhere}", "sources.cifar100: nowhere does not exist"),
        ("sources={cifar100: cut.tar.gz}", "Cannot unpack cut.tar.gz"),
        ("sources={cifar100: config}", "config holds no data set"),
        ("training={epoch: 3}", "--config: unknown setting training.epoch. Did you mean 'epochs'?"),
        ("measurements={mine: {function: 'absent:measure'}}", "Cannot find the Python module 'absent'"),
        ("results_dir=tiny.yaml/results", "tiny.yaml/results"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(setting, message, empty):
    (empty / "cut.tar.gz").write_bytes(as_archive(pictures(), empty / "whole").read_bytes()[:20_000])
    outcome = empty.snakemake("table2", "--config", setting, fails=True)
    (error,) = re.findall(r"^Error: .*", outcome.text, re.MULTILINE)
    assert message in error
    left = [*empty.folder.glob("data/[!.]*"), *empty.folder.glob("data/*/*"), *empty.folder.glob("results/*/tables/*")]
    assert left == [] and empty.run_files() == {}


def test_a_download_is_checked_packed_and_trained_on_with_a_bar(empty, served):
    folder, url = served
    md5 = hashlib.md5(as_archive(pictures(), folder).read_bytes()).hexdigest()

    def study(md5):
        downloads = {"cifar100": {"url": f"{url}/cifar.tar.gz", "md5": md5}}
        empty.write(
            "web.yaml", extends="tiny.yaml", sources={"cifar100": None}, downloads=downloads, only_models="Batch"
        )
        return "web.yaml"

    assert f"MD5 is {md5}" in empty.snakemake("table2", study=study("f" * 32), fails=True).text
    assert [path.suffix for path in empty.folder.glob("data/downloads/*")] == [".lock"]

    screen, terminal = pty.openpty()
    process = empty.start("table2", study=study(md5), stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how Linux says that the other end has closed
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert process.wait() == 0, shown.decode()
    assert "━" in shown.decode() and "seed 0: epoch 3/3: loss" in shown.decode()
    log = next(empty.folder.glob("results/web/logs/train/*/*/*.log")).read_text()
    assert len(re.findall(r"epoch \d/3: loss.*validation [\d.]+%", log)) == 3 and "\x1b" not in log
