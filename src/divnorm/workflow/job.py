"""The commands that rules call. Internal. Each imports only what it needs, since torch takes seconds."""

import ast
import os
import signal
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from divnorm.errors import UserError
from divnorm.files import write_text
from divnorm.results.manifest import read_manifest
from divnorm.results.measurement import at_epoch, check_measurable, epoch_of, weights_of, why_due, write_measurement
from divnorm.results.plan import Plan, Run
from divnorm.results.record import Record, is_finished, read_record, weights_name
from divnorm.train.stopping import Interrupted
from divnorm.workflow import groups, preflight, stimuli
from divnorm.workflow.code_hash import Measurement, own_code_hash
from divnorm.workflow.file_locks import check_locks
from divnorm.workflow.freshness import SOURCES, remembered_checksum, write_link
from divnorm.workflow.frozen import frozen_study, is_forced
from divnorm.workflow.layer_check import check_layers
from divnorm.workflow.logs import OutOfTime, as_job, log, log_handler, log_to

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def open_log(log_file: Annotated[Path, typer.Option("--log")]) -> None:
    log_to(log_file)


@app.command()
def download(dataset: str) -> None:
    from divnorm.data.download import download
    from divnorm.data.stimuli import check_published

    plan = Plan(frozen_study())
    wanted = getattr(plan.study.downloads, dataset)
    log.info("downloading %s", wanted.url)
    check = check_published if dataset == "cue_conflict" and not wanted.md5 else None
    download(wanted.url, wanted.md5, plan.archive(dataset), setting=f"sources.{dataset}", check=check)


@app.command()
def pack(dataset: str, threads: int = 1) -> None:
    """Leaves a packed set as it is, and checks that the source still holds its images."""
    from divnorm.data.pack import pack
    from divnorm.data.source_check import check_source

    plan = Plan(frozen_study())
    source = plan.archive(dataset) if plan.download(dataset) else plan.source(dataset)
    manifest = pack(
        plan.datasets[dataset],
        source,
        plan.packed(dataset),
        threads=threads,
        skip_unreadable=plan.study.packing.skip_unreadable,
    )
    if named := plan.source(dataset):
        check_source(plan.datasets[dataset], named, plan.packed(dataset), SOURCES, threads)
    for split, summary in manifest.splits.items():
        log.info("%s: %d images, whose pixels sum to %d", split, summary.images, summary.pixel_sum)
        for problem in summary.skipped:
            log.warning("skipped: %s", problem)
    preflight.check_complete(plan, manifest)
    preflight.check_fingerprints(plan, dataset)


@app.command()
def fetch(run_id: str) -> None:
    """Brings a pretrained model into its library's cache, where a node without internet finds it."""
    run = Plan(frozen_study()).run_at(run_id)
    if not is_finished(run.folder):
        from divnorm.networks.pretrained import pretrained_network

        pretrained_network(run.recipe.network.network, with_weights=True)


@app.command()
def check_node() -> None:
    """Those of the doctor's checks that would fail every run."""
    from divnorm.workflow.node import Node

    plan = Plan(frozen_study())
    log.info("ok: %s", check_locks(plan.study.results_dir, "results_dir"))
    node = Node(plan)
    for check in (node.device, node.precision, node.save_and_resume):
        log.info("ok: %s", check())


@app.command()
def train(run_id: str, receipt: Path, link_to_log: Path, threads: int = 1) -> None:
    from divnorm.train.execute import Companion, train

    plan = Plan(frozen_study())
    study, run = plan.study, plan.run_at(run_id)
    _link_to(plan.training_log(run_id), link_to_log)
    others = list(map(plan.run_at, groups.companions_of(run_id)))
    check_layers(plan)  # a layer may have been edited while the job was queued
    if manifest := read_manifest(plan.packed(run.dataset)):
        preflight.check_complete(plan, manifest)
    train(
        run,
        plan.packed(run.dataset),
        companions=[
            Companion(each, own_code_hash(each.recipe.imported), log_handler(plan.training_log(each.id)))
            for each in others
        ],
        device=study.device,
        threads=threads,
        keep_epochs=study.keep_epochs,
        save_every_seconds=study.save_every_seconds,
        node_dir=study.node_dir,
        divisive_path=study.divisive_path,
        cuda_graph=study.cuda_graph,
        layer_code=own_code_hash(run.recipe.imported),
    )
    for each in (run, *others):
        if is_finished(each.folder) and (weights := each.folder / weights_name()).exists():
            remembered_checksum(weights)  # here, and not for all runs at once on the login node
    write_text(receipt, str(run.folder))


@app.command()
def measure(run_id: str, receipt: Path, code: str, settings: str, gpus: int = 0, threads: int = 1) -> None:
    """Leaves a current measurement alone unless it is forced, and always one that cannot be made again."""
    plan = Plan(frozen_study())
    run, name = plan.run_at(run_id), receipt.stem.rpartition("-")[0]
    record, wanted = read_record(run.folder), Measurement.of(plan.study, name, code, ast.literal_eval(settings))
    output = run.folder / at_epoch(wanted.file, epoch_of(receipt))
    if output.name != receipt.name:
        raise UserError(
            f"The settings or inputs of {name} have changed since the workflow started. Run the workflow again."
        )
    is_due = why_due(output, record, wanted.code.function, wanted.code.hash, remembered_checksum)
    if is_due or (is_forced(name) and weights_of(output).exists()):
        check_measurable(output, record)
        _measure(plan, run, record, wanted, output, gpus, threads)
    else:
        log.info("measured before; left as it is")
    write_link(receipt, output)


def _measure(plan: Plan, run: Run, record: Record, wanted: Measurement, output: Path, gpus: int, threads: int) -> None:
    from divnorm.measure.checkpoint import Checkpoint
    from divnorm.measure.execute import measure
    from divnorm.measure.steps import Steps

    study, function, code_hash = plan.study, wanted.code.function, wanted.code.hash
    device, images = study.device if gpus else "cpu", plan.packed(run.dataset)
    checkpoint = Checkpoint(run.folder, images, stimuli.location(plan, run), device, threads, study.divisive_path)
    checkpoint.epoch = epoch_of(output)
    origin = [function, code_hash, wanted.settings, record.model_dump(mode="json")]
    checkpoint.steps = Steps(output.with_name(f".{output.stem}.steps.json"), origin, study.save_every_seconds)
    if len(checkpoint.steps):
        log.info("continuing after %d steps", len(checkpoint.steps))
    with _interruptible(checkpoint.steps):
        text = measure(function, checkpoint, wanted.settings)
    write_measurement(output, text, record, function, code_hash, wanted.settings)
    checkpoint.steps.discard()


@contextmanager
def _interruptible(steps: Sized) -> Iterator[None]:
    """A step can outlast the time limit's warning, so the signal ends it at once."""
    job, done_before = os.getpid(), len(steps)

    def stop(*_: object) -> None:
        if os.getpid() != job:  # a worker of a user's pool, which the pool ends in this way
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it can come twice, and must not cut the saving short
        raise Interrupted("the measurement was stopped. Starting it again continues from any steps that it saved.")

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Interrupted:
        if len(steps) > done_before:
            raise
        # Requeued with the same time limit, it might never get further. A retry has more time.
        raise OutOfTime(
            "The measurement was stopped before it could save any progress. If every retry ends at the time limit, "
            "raise slurm.max_minutes or the rule's runtime."
        ) from None
    finally:
        signal.signal(signal.SIGTERM, before)


@app.command()
def link(weights: Path, output: Path) -> None:
    if not weights.exists():
        raise UserError(f"There is no {weights}: the run diverged, or its weights were removed.")
    _link_to(weights, output)


def _link_to(file: Path, path: Path) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(file.resolve(), path.parent.resolve()))


if __name__ == "__main__":
    with as_job():
        app()
