"""`divnorm explain`: what an output was made from, by its own record."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from divnorm.errors import UserError
from divnorm.results.measurement import read_origin
from divnorm.results.output import checksums, read_output_record
from divnorm.results.record import FINISHED, Record, read_record, weights_name
from divnorm.workflow.code_hash import Code

DIGITS = 12  # of a checksum


def show(target: str, studies: Path, console: Console) -> bool:
    """`studies` is a study's folder, or a pattern for several. False if the output is out of date."""
    made = read_output_record(_newest(target, studies))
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
    return True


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
    """fig06_imagenet and measure_gini_cifar100 lie in a folder of their data set."""
    found = [folder / home / f".{target}.json" for home in ("figures", "tables", "")]
    for path in folder.glob("*/*/.*.json"):
        name = f"{'measure_' * (path.parents[1].name == 'measurements')}{path.stem[1:]}_"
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
    return (
        f"{folder}: {record.status.replace('_', ' ')}, {record.precision}, by {maker}; "
        f"{name}{'' if (folder / name).exists() else ' is not here'} ({digest})"
    )
