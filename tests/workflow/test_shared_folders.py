"""What a shared file system brings: a source that others touch, colleagues, other clocks and killed jobs."""

import os
import shutil
import subprocess
import time

import pytest

from divnorm.results.leftovers import discard_leftovers

RULE_WITHOUT_A_CHECK = """
rule mine:
    input: study.runs("cifar100")
    output: touch("mine.txt")
"""


def test_a_changed_source_is_compared_once_by_a_job_and_nothing_is_trained_again(finished):
    (finished / "my images/README.txt").write_text("Unpacked by the admins.")
    receipts, runs = list(finished.folder.glob(".snakemake/divnorm/*/cifar100/*.packed")), finished.run_files()
    with (finished / "Snakefile").open("a") as snakefile:
        snakefile.write(RULE_WITHOUT_A_CHECK)
    assert "train_all --until pack" in finished.snakemake("mine", fails=True).text
    assert receipts and all(receipt.exists() for receipt in receipts), "a running workflow needs them"
    assert "without `partial`" in finished.snakemake("table2", "--config", "partial=true", fails=True).text
    assert finished.snakemake("table2").jobs == {"pack": 1, "table": 1}
    assert finished.snakemake("table2", "fig06", "-n").jobs == {} and finished.run_files() == runs


@pytest.mark.skipif(os.geteuid() or not shutil.which("setpriv"), reason="needs root to play a second user")
def test_a_colleague_whose_clock_is_behind_redraws_a_figure_and_clears_what_a_kill_left(finished):
    """Root without its powers is the colleague, and has only the group's rights."""
    finished.snakemake("fig06", "-n")  # the links now lead into this copy
    (run,) = finished.folder.glob("results/runs/*/Batch-*/seed0")
    (run / "resume.safetensors").touch()
    (figure := finished / "results/tiny/figures/fig06.csv").write_text("damaged")
    later = time.time() + 3600
    for link in filter(os.path.islink, finished.folder.glob(".snakemake/divnorm/*/cifar100/**/*.csv")):
        os.utime(link, (later, later), follow_symlinks=False)
    subprocess.run(["chmod", "-R", "g+rwX", finished.folder], check=True)
    subprocess.run(["chown", "-hR", f"61001:{os.getgid()}", finished.folder], check=True)
    finished.prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert finished.snakemake("fig06", umask=0o002).jobs == {"figure": 1}
    assert "mean" in figure.read_text() and not (run / "resume.safetensors").exists()


def test_only_our_own_leftovers_of_a_finished_run_are_discarded(tmp_path):
    ours = ["started.json", "resume.safetensors", "resume-previous.damaged", ".resume.safetensors.dd9b0409.tmp"]
    others = ["model.safetensors", "resume.pdf", ".notes.tmp"]
    for name in ours + others:
        (tmp_path / name).touch()
    discard_leftovers(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {*ours, *others}
    (tmp_path / "run.json").touch()
    discard_leftovers(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"run.json", *others}
