"""The studies in results/recorded/, which is laid out like the results of an archive. Run this in the checkout.

A study is named by its file, results/recorded/*/NAME.yaml, or else it is a built-in study.
"""

import argparse
import gzip
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from divnorm.archive.privacy import check_names_no_site
from divnorm.archive.results import RESULTS, copy, run_files
from divnorm.errors import UserError
from divnorm.files import write_json
from divnorm.results.listing import RUNS, STUDY, read_measurement_list
from divnorm.results.plan import Plan
from divnorm.results.record import FINISHED, HISTORY, MEASUREMENTS, PREDICTIONS, is_finished
from divnorm.spec.load import load_study
from divnorm.workflow.internals import jobs_of_a_dry_run

RECORDED, REDRAWN = RESULTS / "recorded", RESULTS / "redrawn"
ALWAYS_KEPT = "claims.csv", "answer.csv"
OUTPUTS = "comparison.*", "figures/**/*.*", "tables/*.*", "comparisons/**/*.*", "measurements/**/*.*"


def redraw(name: str, targets: Sequence[str] = ()) -> None:
    """From a copy, so that the recorded runs, which have no weights, do not stand in for runs of your own."""
    if not (RECORDED / name / STUDY).exists():
        known = ", ".join(sorted(file.parent.name for file in RECORDED.glob(f"*/{STUDY}")))
        raise UserError(f"The study {name} is not recorded. The recorded studies are {known}.")
    plan = _plan(name, REDRAWN, partial=read_measurement_list(RECORDED / name).get("partial", False))
    shutil.copytree(RECORDED / "runs", REDRAWN / "runs", dirs_exist_ok=True)
    _snakemake(name, plan, ["all_figures", *targets, *(str(plan.outputs / each) for each in _kept(name))])
    print(f"The report of the recorded study {name} is ready: {plan.outputs / 'report.html'}")


def record(name: str, source: Path | None = None, keep: Sequence[str] = ()) -> None:
    """Adds the study's finished runs from the results folder `source`, and draws its recorded outputs anew."""
    with tempfile.TemporaryDirectory() as scratch:
        drawn, ready = Path(scratch, "drawn"), Path(scratch, "ready")
        _gather_runs(name, source, drawn)
        plan = _plan(name, drawn)
        if any(job["wildcards"] for job in jobs_of_a_dry_run("all_figures", *_arguments(name, plan))):
            print("Some runs or measurements are missing, so the study is recorded as partial.")
            plan = _plan(name, drawn, partial=True)
        kept = _kept(name) | {each: each for each in (*ALWAYS_KEPT, *keep)}
        _snakemake(name, plan, [str(plan.outputs / each) for each in kept])

        for file in (*run_files(plan.folder), plan.folder / RUNS):
            copy(file, drawn, ready / RESULTS)
        folder = ready / RESULTS / name
        write_json(folder / STUDY, read_measurement_list(plan.folder) | {"partial": plan.study.partial})
        for output, stored in kept.items():
            content = (plan.outputs / output).read_bytes()
            (folder / stored).parent.mkdir(parents=True, exist_ok=True)
            (folder / stored).write_bytes(content if stored == output else gzip.compress(content, mtime=0))
        check_names_no_site(ready, _plan(name, source or RECORDED).study, [Path(scratch)])
        shutil.copytree(ready / RESULTS, RECORDED, dirs_exist_ok=True)
    size = sum(file.stat().st_size for file in RECORDED.rglob("*") if file.is_file())
    print(f"Recorded {name} in {RECORDED / name}. All recorded studies take {size / 1e6:.1f} MB.")


def _gather_runs(name: str, source: Path | None, results_dir: Path) -> None:
    """A recorded file is never replaced, since other studies may rest on it."""
    recorded = {(run.recipe.key, run.seed): run for run in _plan(name, RECORDED).runs.values()}
    new = [run for run in _plan(name, source).runs.values() if is_finished(run.folder)] if source else []
    old = [run for run in recorded.values() if is_finished(run.folder)]
    if not (new if source else old):
        raise UserError(f"{source or RECORDED} holds no finished run of {name}. Name its results folder with --from.")
    for run in (*new, *old):
        target = results_dir / "runs" / recorded[run.recipe.key, run.seed].id
        if is_finished(target) and (target / FINISHED).read_bytes() != (run.folder / FINISHED).read_bytes():
            raise UserError(f"{run.folder} is recorded, and {source} has another training of it. Remove one of them.")
        for pattern in (FINISHED, HISTORY, PREDICTIONS, f"{MEASUREMENTS}/[!.]*.*"):
            for file in run.folder.glob(pattern):
                copy(file, run.folder, target)


def _kept(name: str) -> dict[str, str]:
    """The outputs that are recorded, each with the name that it is stored under."""
    stored = [file.relative_to(RECORDED / name) for each in OUTPUTS for file in (RECORDED / name).glob(each)]
    return {str(file).removesuffix(".gz"): str(file) for file in sorted(stored) if not file.name.startswith(".")}


def _settings(name: str, results_dir: Path, partial: bool) -> list[str]:
    study = next(RECORDED.glob(f"*/{name}.yaml"), name)
    places = f"results_dir={results_dir}", f"data_dir={results_dir}/data", "sources={cifar100: null, imagenette: null}"
    return [f"study={study}", *places, *["partial=true"] * partial]


def _plan(name: str, results_dir: Path, *, partial: bool = False) -> Plan:
    study = load_study(Path("config"), (), _settings(name, results_dir, partial))
    if study.name != name:
        raise UserError(f"The study is named {study.name}, and its file {name}.yaml. Give both the same name.")
    return Plan(study)


def _arguments(name: str, plan: Plan) -> list[str]:
    return ["--config", *_settings(name, plan.study.results_dir, plan.study.partial)]


def _snakemake(name: str, plan: Plan, targets: Sequence[str]) -> None:
    if subprocess.run([sys.executable, "-m", "snakemake", *targets, *_arguments(name, plan)]).returncode:
        raise UserError(f"Snakemake could not draw {name}. {RECORDED} is as it was.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    drawing = commands.add_parser("redraw", help=f"draw a recorded study in {REDRAWN}")
    drawing.add_argument("name")
    drawing.add_argument("targets", nargs="*", help="further targets besides all_figures")
    drawing.set_defaults(command=redraw)
    recording = commands.add_parser("record", help="add a study's runs, and renew its recorded outputs")
    recording.add_argument("name")
    recording.add_argument("--from", dest="source", type=Path, help="the results folder with the new runs")
    recording.add_argument("--keep", nargs="+", default=(), help="further outputs to record, such as figures/why.png")
    recording.set_defaults(command=record)
    arguments = vars(parser.parse_args())
    try:
        arguments.pop("command")(**arguments)
    except UserError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
