"""The commands that rules call. Internal. Each imports only what it needs, since torch takes seconds."""

import gc
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from divnorm.data.stimuli import check_published
from divnorm.errors import UserError
from divnorm.files import write_json, write_text
from divnorm.train.record import is_finished, read_record
from divnorm.train.stopping import Interrupted
from divnorm.workflow import guards
from divnorm.workflow.code_hash import own_code_hash
from divnorm.workflow.conclusions import conclusions_of
from divnorm.workflow.frozen import frozen_study
from divnorm.workflow.measurements import measurements_of
from divnorm.workflow.plan import RECEIPT, Plan
from divnorm.workflow.products import targets_of
from divnorm.workflow.requeue import requeue_if_warned

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
log = logging.getLogger("divnorm")


@app.callback()
def _open_log(log_file: Annotated[Path, typer.Option("--log")]) -> None:
    handler = logging.FileHandler(log_file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.raiseExceptions = False  # a full disk has its own message
    log.addHandler(handler)
    log.setLevel(logging.INFO)


@app.command()
def download(dataset: str) -> None:
    from divnorm.data.download import download

    plan = Plan(frozen_study())
    wanted = getattr(plan.study.downloads, dataset)
    log.info("downloading %s", wanted.url)
    check = check_published if dataset == "cue_conflict" and not wanted.md5 else None
    download(wanted.url, wanted.md5, plan.archive(dataset), setting=f"sources.{dataset}", check=check)


@app.command()
def pack(dataset: str, threads: int = 1) -> None:
    from divnorm.data.pack import pack

    plan = Plan(frozen_study())
    source = plan.archive(dataset) if plan.download(dataset) else plan.source(dataset)
    manifest = pack(
        plan.datasets[dataset],
        source,
        plan.packed(dataset),
        threads=threads,
        skip_unreadable=plan.study.packing.skip_unreadable,
    )
    for split, summary in manifest.splits.items():
        log.info("%s: %d images, whose pixels sum to %d", split, summary.images, summary.pixel_sum)
        for problem in summary.skipped:
            log.warning("skipped: %s", problem)
    guards.check_complete(plan, manifest)
    guards.check_fingerprints(plan, dataset)
    write_json(plan.packed_receipt(dataset), {"fingerprint": manifest.fingerprint})


@app.command()
def train(run_id: str, threads: int = 1) -> None:
    plan = Plan(frozen_study())
    study, run = plan.study, plan.runs[run_id]
    if is_finished(run.folder):
        log.info("finished before; writing its receipt again")
    else:
        from divnorm.train.execute import train

        train(
            run,
            plan.packed(run.dataset),
            device=study.device,
            threads=threads,
            keep_epochs=study.keep_epochs,
            save_every_seconds=study.save_every_seconds,
            node_dir=study.node_dir,
            divisive_path=study.divisive_path,
            own_code=own_code_hash(run.recipe.network.norms),
        )
    # Snakemake goes by a small file's content, so the receipt of a run that was trained anew must differ.
    write_json(run.folder / RECEIPT, read_record(run.folder).model_dump(include={"status", "finished", "seconds"}))


@app.command()
def measure(name: str, run_id: str, key: str, threads: int = 1) -> None:
    from divnorm.measure.checkpoint import Checkpoint
    from divnorm.measure.execute import measure

    plan = Plan(frozen_study())
    run = plan.runs[run_id]
    measurement = measurements_of(plan, run.dataset)[name]
    if measurement.key != key:
        raise UserError(f"What {name} reads has changed since the workflow started. Run the workflow again.")
    device = plan.study.device if measurement.kind.uses_gpu else "cpu"
    checkpoint = Checkpoint(
        run.folder, plan.packed(run.dataset), measurement.stimuli, device, threads, plan.study.divisive_path
    )
    with measurement.making(run):
        write_text(measurement.file(run), measure(measurement.kind.function, checkpoint, measurement.settings))


@app.command()
def draw(name: str) -> None:
    gc.disable()  # the job lives for seconds, and collecting would take a good part of them
    plan = Plan(frozen_study())
    targets = targets_of(plan)
    outputs = (*conclusions_of(plan, targets), *(product for products in targets.values() for product in products))
    output = next(each for each in outputs if each.name == name)
    with output.making():
        output.make()


def main() -> None:
    try:
        app()
    except (UserError, OSError, Interrupted) as error:
        message = f"{'Interrupted' if isinstance(error, Interrupted) else 'Error'}: {error}"
        print(message, file=sys.stderr, flush=True)
        log.error(message)
        if isinstance(error, Interrupted):
            requeue_if_warned()
        sys.exit(1)
    except Exception as error:
        log.exception("Error: %s: %s", type(error).__name__, error)
        raise
    finally:
        gc.freeze()  # or Python searches torch's objects for garbage on its way out, for over a second


if __name__ == "__main__":
    main()
