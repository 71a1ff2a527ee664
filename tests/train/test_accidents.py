"""kill -9 and a full disk."""

import multiprocessing
import random
import resource
import time

import pytest
from accidents import job, results
from helpers import as_folders, pictures, study

from divnorm.errors import UserError
from divnorm.gpu_locks import claim_gpu
from divnorm.results.manifest import read_manifest
from divnorm.results.record import is_finished
from divnorm.train.execute import train
from divnorm.train.trainer import Trainer

STEPS = ("pack", "train", "measure")
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["divnorm.train.execute", "divnorm.measure.gini", "divnorm.workflow.job", "divnorm.data.pack"]
)


def run(step, settings, kill_after=None):
    """Returns how long the job worked."""
    begun = processes.Event()
    process = processes.Process(target=job, args=(step, settings.model_dump_json(), begun))
    process.start()
    begun.wait(120)
    start = time.monotonic()
    process.join(kill_after)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return time.monotonic() - start


def test_kills_at_random_moments_leave_nothing_that_passes_for_complete(tmp_path):
    source = as_folders(pictures(per_class=24), tmp_path / "source")

    def settings(name):
        return study(
            "laptop",
            datasets={"imagenet": None},
            only_models=["DivisiveBatch"],
            seeds=1,
            device="cpu",
            network={"width": 0.05},
            training={"epochs": 2, "batch_size": 16, "precision": "float32"},
            save_every_seconds=0,
            sources={"cifar100": source},
            data_dir=tmp_path / name / "data",
            results_dir=tmp_path / name / "results",
        )

    # The first time may include compiling the kernels, which would put most kills after the end.
    seconds = {step: min(run(step, settings(name)) for name in ("whole", "again")) for step in STEPS}
    whole, rng, cut_short = results(settings("whole")), random.Random(0), 0
    assert None not in whole.values()
    for trial in range(4):
        for step in STEPS:
            for _ in range(1 if step == "measure" else 2):  # 20 kills in all
                run(step, settings(f"trial{trial}"), kill_after=rng.uniform(0, 0.8 * seconds[step]))
                found = results(settings(f"trial{trial}"))[step]
                assert found in (None, whole[step])
                cut_short += found is None
            run(step, settings(f"trial{trial}"))
        assert results(settings(f"trial{trial}")) == whole
    assert cut_short >= 5


def test_a_full_disk_is_named_and_leaves_the_last_good_state(small_run, packed, monkeypatch):
    whole, run, options = (
        small_run(),
        small_run(results="full"),
        {"device": "cpu", "threads": 1, "save_every_seconds": 0},
    )
    train(whole, packed, **options)
    limits, real_step, steps = resource.getrlimit(resource.RLIMIT_FSIZE), Trainer.step, []

    def step(self, epoch, number, *batch):
        steps.append((epoch, number))
        if len(steps) == 9:  # from here on no large file can be written
            resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
        real_step(self, epoch, number, *batch)

    monkeypatch.setattr(Trainer, "step", step)
    try:
        with pytest.raises(UserError, match=r"Cannot write .*resume\.safetensors: the disk or your quota is full"):
            train(run, packed, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not is_finished(run.folder) and not list(run.folder.glob("*.tmp")) and read_manifest(packed)
    train(run, packed, **options)
    assert len(steps) == 3 * 6 + 1  # only the step whose save failed is taken again
    assert (run.folder / "model.safetensors").read_bytes() == (whole.folder / "model.safetensors").read_bytes()


def test_jobs_on_one_machine_take_different_gpus(tmp_path):
    names = [f"{tmp_path.parent.name}-{time.time_ns()}-{index}" for index in range(2)]
    assert claim_gpu(names) == 0
    with processes.Pool(1) as other:
        assert other.apply(claim_gpu, [names]) == 1
    assert claim_gpu(names) == 1  # free again, since that job has ended
