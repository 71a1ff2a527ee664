"""`divnorm explain`: what an output was made from, by its own record, and whether it is still current."""

import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from divnorm.errors import UserError
from divnorm.results.measurement import Origin, read_origin
from divnorm.results.output import checksums, read_output_record
from divnorm.results.record import FINISHED, Record, read_record, weights_name
from divnorm.workflow.code_hash import Code
from divnorm.workflow.frozen import ARGUMENTS
from divnorm.workflow.internals import jobs_of_a_dry_run
from divnorm.workflow.layer_check import has_todays_layers

DIGITS = 12  # of a checksum
PREFIXES = {"measurements": "measure_", "comparisons": "compare_"}  # of the targets whose outputs lie in these folders


def show(target: str, study: Path, console: Console, *, or_any_beside: bool) -> bool:
    """`study` is a study's folder. False if the output is out of date."""
    made = read_output_record(output := _newest(target, study.with_name("*") if or_any_beside else study))
    code, stored = Code.parse(made["params"]["code"]), made["outputs"] | made["sources"]
    changed = [path for path, now in checksums(map(Path, stored)).items() if now != stored[path]]
    changed += [f"the code of {code.function}"] if str(code) != made["params"]["code"] else []
    console.print(*made["outputs"], sep="\n")
    console.print(f"Made by {_maker(made['made_by'])}.")
    if changed:
        console.print("\nOUT OF DATE. Run the workflow again. Changed or gone since:", *changed, sep="\n  ")
        return False

    sources = list(map(Path, made["sources"]))
    runs = {path.parent: read_record(path.parent) for path in sources if path.name == FINISHED}
    measured = [path for path in sources if path.suffix == ".csv" and path.parents[1] in runs]
    origins = [read_origin(path, runs[path.parents[1]]) for path in measured]
    sections = {
        "Code": [f"{code.function}, hash {code.hash}"]
        + [f"{each.function}, hash {each.code}, by {_maker(each.made_by)}" for each in origins],
        "Measurement settings": [
            f"{path.stem}: {json.dumps(each.settings)}" for path, each in zip(measured, origins, strict=True)
        ],
        "Data": [_data(record) for record in runs.values()],
        "Training settings": list(_recipes(runs)),
        f"Runs ({len(runs)})": [_run(folder, record) for folder, record in runs.items()],
    }
    for title, lines in sections.items():
        if lines:
            console.print(f"\n{title}", *dict.fromkeys(lines), sep="\n  ")
    problems = [*_work_due(made, is_of_study=output.is_relative_to(study)), *_of_older_code(made["params"], origins)]
    if not all(map(has_todays_layers, runs.values())):
        problems.append("divnorm's layers have been edited since some of these runs were trained.")
    if problems:
        console.print("\nOUT OF DATE", *dict.fromkeys(problems), sep="\n  ")
    return not problems


def _work_due(made: dict[str, Any], *, is_of_study: bool) -> Iterator[str]:
    """Only the workflow knows today's rules, settings and layers, so it is asked what it would do."""
    if (arguments := made.get("arguments")) is None and not is_of_study:
        raise UserError(
            "This output does not record its study, so it cannot be checked. Name the study after the target, as in "
            "`divnorm explain fig06 mine.yaml`."
        )
    output, study = next(iter(made["outputs"])), os.environ[ARGUMENTS] if arguments is None else arguments
    try:
        rules = dict.fromkeys(job["rule"] for job in jobs_of_a_dry_run(output, *shlex.split(study)))
    except UserError as error:
        yield f"The workflow would stop: {error}"
        return
    if rules:
        yield f"`snakemake {shlex.quote(output)} {study}` would run these rules again: {', '.join(rules)}."


def _of_older_code(params: dict[str, Any], origins: list[Origin]) -> Iterator[str]:
    """The workflow has nothing to do about a measurement whose weights are gone."""
    every = [params["labels"]] if "labels" in params else params.get("evidence", {}).values()
    wanted = {measurement["code"] for labels in every for measurement in labels["measurements"].values()}
    for origin in origins:
        if wanted and origin.code not in wanted:
            yield (
                f"Older code of {origin.function} measured some runs. They could not be measured again, since their "
                "weights were gone."
            )


def _newest(target: str, studies: Path) -> Path:
    found = [
        record.with_name(record.name[1:])
        for folder in studies.parent.glob(studies.name)
        for record in _records(target, folder)
        if read_output_record(record.with_name(record.name[1:]))
    ]
    if not found:
        raise UserError(f"There is no record of {target} in {studies}. Make it first, with `snakemake {target}`.")
    return max(found, key=lambda path: path.with_name(f".{path.name}").stat().st_mtime)


def _records(target: str, folder: Path) -> list[Path]:
    """fig06_imagenet, measure_gini_cifar100 and compare_gini_cifar100 lie in a folder of their data set."""
    found = [folder / home / f".{target}.json" for home in ("figures", "tables", "")]
    for path in folder.glob("*/*/.*.json"):
        name = f"{PREFIXES.get(path.parents[1].name, '')}{path.stem[1:]}_"
        if target.startswith(name):
            params = read_output_record(path.with_name(path.name[1:])).get("params", {})
            found += [path] if params.get("labels", {}).get("part") == target.removeprefix(name) else []
    return found


def _maker(made_by: dict[str, Any]) -> str:
    commit = f" at commit {made_by['commit']}" if made_by.get("commit") else ""
    return f"divnorm {made_by.get('version', '(version not recorded)')}{commit}"


def _data(record: Record) -> str:
    data = record.data
    return (
        f"{record.settings.data.dataset.title}{' (SYNTHETIC)' if data.generated else ''}: "
        f"{len(data.classes):,} classes, {data.training_images:,} training and "
        f"{data.validation_images:,} validation images, fingerprint {data.fingerprint[:DIGITS]}"
    )


def _recipes(runs: dict[Path, Record]) -> Iterator[str]:
    """What all runs share, then the rest for each folder."""
    recipes = {}
    for folder, record in runs.items():
        settings = {name: value for name, value in record.settings.flat().items() if not name.startswith("data.")}
        recipes[folder.parent.name] = [
            f"{name}={json.dumps(value)}" for name, value in settings.items() if value is not None
        ]
    shared = [each for each in next(iter(recipes.values()), []) if all(each in other for other in recipes.values())]
    if shared:
        yield f"all: {', '.join(shared)}"
    for name, recipe in recipes.items():
        if own := [each for each in recipe if each not in shared]:
            yield f"{name}: {', '.join(own)}"


def _run(folder: Path, record: Record) -> str:
    name = weights_name()
    digest = f"SHA-256 {record.files[name][:DIGITS]}" if name in record.files else "no checksum recorded"
    maker = _maker({"version": record.versions["divnorm"], "commit": record.commit})
    parent = record.parent and record.parent.weights
    lesion = f"; a lesion of the weights with SHA-256 {parent[:DIGITS]}" if parent else ""
    return (
        f"{folder}: {record.status.replace('_', ' ')}, {record.precision}, by {maker}; "
        f"{name}{'' if (folder / name).exists() else ' is not here'} ({digest}){lesion}"
    )
