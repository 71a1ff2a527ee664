"""What a user sees while the workflow runs."""

import re
import time

import pytest
from helpers import study

from divnorm import __version__
from divnorm.gpu_locks import claim_gpu
from divnorm.results.plan import Plan
from divnorm.workflow import display, groups
from divnorm.workflow.display import Display
from divnorm.workflow.internals import Output, StartedJob
from divnorm.workflow.job_news import FollowedLog

STAMP = "2026-01-02 03:04:05 "
SNAKEFILE = f"""
from divnorm.workflow.study_files import StudyFiles

study = StudyFiles(workflow, config, release="{__version__}")

rule word:
    output: "{{word}}.txt"
    log: "{{word}}.log"
    shell: "echo '{STAMP}Waiting for another process, which is busy.' > {{log}}; test {{wildcards.word}} != bad"
           " && touch {{output}}"

rule lazy:
    output: "never"
    shell: "true"
"""


def without_times(text):
    return re.sub(r"^\d\d:\d\d:\d\d | \(\d+ s\)$|, in \d+ s", "", text, flags=re.MULTILINE).splitlines()


def write(file, *messages):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as log:
        log.writelines(f"{STAMP}{message}\n" for message in messages)


def epoch(number, epochs, seconds=2):
    return f"epoch {number}/{epochs}: loss 1.000, training 5.00%, validation 4.00%, {seconds} s"


def test_a_job_takes_a_line_and_a_failure_and_the_log_file_keep_the_details(empty):
    (empty / "Snakefile").write_text(SNAKEFILE)
    outcome = empty.snakemake("good.txt", "bad.txt", "never", "--cores", "1", "--latency-wait", "0", fails=True)
    lines = without_times(outcome.text)
    assert [line for line in lines if "good" in line] == [
        "word good: Waiting for another process, which is busy.",
        "[1/3] word good: good.txt",
    ]
    assert {"Error in rule word:", "    wildcards: word=bad", "Failed: word bad. Its log is bad.log."} <= set(lines)
    assert "Jobs done: 1 of 3. The results are in results/tiny/." in lines and "\x1b" not in outcome.text
    assert {"localrule lazy:", "Failed: lazy."} <= set(lines)
    assert outcome.jobs == {"word": 2, "lazy": 1} and "Snakemake version" in outcome.log

    idle = empty.snakemake("good.txt").text.splitlines()
    assert len(idle) <= 6 and idle[-1].startswith("Nothing to be done")

    asked = empty.snakemake("other.txt", "--printshellcmds").text
    assert "wildcards: word=other" in asked and "[1/1]" not in asked and asked.count("word other: Waiting") == 1


def test_a_log_gives_each_new_and_whole_line_once_also_after_it_was_replaced(tmp_path):
    file = tmp_path / "log"
    write(file, "resuming at epoch 2, step 0")
    log = FollowedLog(file, of_training=True)
    write(file, "Batch on cifar100, seed 0: float32, {'device': 'cpu'}", "failed to learn", "Error: it prints this")
    with file.open("a") as partly:
        partly.write(f"Traceback\n{STAMP}lesi")
        partly.flush()
        assert (log.news(), log.news()) == (["failed to learn"], [])
        partly.write("oned\n")
    assert log.news() == ["lesioned"]
    file.unlink()
    assert log.news() == []
    write(file, *(again := [f"a retry's line {number}" for number in range(20)]))
    assert log.news() == again


@pytest.mark.parametrize(
    ("epochs", "seconds", "shown"),
    [(3, 2, [1, 2, 3]), (90, 2, [1, *range(9, 91, 9)]), (90, 600, list(range(1, 91)))],
)
def test_short_epochs_are_thinned_out(tmp_path, epochs, seconds, shown):
    log = FollowedLog(tmp_path / "log", of_training=True)
    write(tmp_path / "log", *(epoch(number, epochs, seconds) for number in range(1, epochs + 1)))
    assert log.news() == [epoch(number, epochs, seconds) for number in shown]


def test_runs_that_train_together_report_while_their_job_runs(tmp_path, monkeypatch, capsys):
    plan = Plan(study(results_dir=str(tmp_path)))
    first, second, *_ = plan.runs.values()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr(display, "POLL_SECONDS_ON_A_CLUSTER", 0.01)
    groups._announce([[first, second]])
    shown = Display(plan, Output.BRIEF)
    shown.begin(2, None, runs_here=False)
    jobs = [
        StartedJob(number, "train", {"run": run.id}, [".snakemake/divnorm/a.trained"], [], is_local=False)
        for number, run in enumerate((first, second))
    ]
    shown.start(jobs[0])
    shown.submit([0], "77")
    for run in (first, second):
        write(plan.training_log(run.id), "Slow path: no compiler", epoch(1, 1), "learned")
    text, deadline = "", time.monotonic() + 30
    while text.count("epoch") < 2 and time.monotonic() < deadline:
        text += capsys.readouterr().err
        time.sleep(0.01)
    assert text.count(epoch(1, 1)) == 2
    shown.finish(0)
    shown.start(jobs[1])
    shown.finish(1)
    shown.end()
    lines = without_times(text + capsys.readouterr().err)
    assert lines[:2] == ["Jobs to run: 2.", f"submitted as job 77: train {first.label}"]
    assert [line.partition(": ")[2] for line in lines[2:5]].count("Slow path: no compiler") == 1
    assert {f"{run.label}: {epoch(1, 1)}" for run in (first, second)} < set(lines[2:5])
    assert lines[5:-1] == [f"[1/2] train {first.label}", f"[2/2] train {second.label}"]


def test_a_job_says_once_that_it_waits_for_a_gpu(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("divnorm.gpu_locks._held", held := [])
    claim_gpu(["only"])
    pauses = iter([lambda: None, lambda: None, held[0].release])
    monkeypatch.setattr("time.sleep", lambda _: next(pauses)())
    assert claim_gpu(["only"]) == 0
    assert caplog.messages == ["Waiting for another process, which is using the GPU."]
