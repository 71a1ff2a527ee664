"""What a study drew of a data set that it now leaves out. No rule would touch it, so it would pass for current."""

from pathlib import Path

from divnorm.results.output import read_output_record, record_path
from divnorm.results.plan import Plan
from divnorm.spec.fields import PARTS

FOLDER = "left-out"


def outputs(plan: Plan) -> list[Path]:
    parts = [part for part in (*PARTS, *plan.study.datasets.own) if not plan.study.dataset_in(part)]
    folders = ("tables", "figures", "measurements") if parts else ()
    files = sorted(file for folder in folders for file in (plan.outputs / folder).rglob("[!.]*.*"))

    def is_left_out(file: Path) -> bool:
        labels = read_output_record(file).get("params", {}).get("labels", {})
        return labels.get("part") in parts and bool(labels["runs"])

    return list(filter(is_left_out, files))


def set_aside(plan: Plan) -> None:
    files = outputs(plan)
    for file in [*files, *set(map(record_path, files))]:
        target = plan.outputs / FOLDER / file.relative_to(plan.outputs)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
