"""Finding a study's files and combining them.

Later wins: the built-in studies that it extends, config/local.yaml, the user's own files, the command line.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from divnorm.errors import UserError, suggestion
from divnorm.spec.consistency import checked
from divnorm.spec.merge import overlay
from divnorm.spec.site import Site, Sources
from divnorm.spec.study import Study
from divnorm.spec.vary import count_combinations, crossed
from divnorm.spec.yaml_file import read_arguments, read_study_file, read_yaml

BUILT_IN = ("pilot", "paper", "confirm", "laptop", "long", "demo", "authors-code", "why")
ARCHIVED = "archived"  # the study of an unpacked archive, and the default there
MAX_RUNS = 100_000  # the paper's study has a few hundred


class GivenSettings(NamedTuple):
    """What one file, or one entry of --config, sets."""

    origin: str
    settings: dict[str, Any]
    built_in: bool = False


def load_study(
    config_dir: Path,
    files: Sequence[Path] = (),
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
    *,
    with_local: bool = True,
) -> Study:
    """`files` are those of --configfile, and `overrides` those of --config: as settings, or as they were typed."""
    command_line = [dict(overrides)] if isinstance(overrides, Mapping) else read_arguments(overrides or ())
    chosen = None
    for settings in command_line:
        chosen = settings.pop("study", chosen)
    local, local_choice = _local(config_dir / "local.yaml", with_local)
    default = ARCHIVED if is_archive(config_dir) else "paper"
    first = files[0] if files else _locate(str(chosen or local_choice or default), config_dir, Path(), "study")
    in_order = _with_ancestors(first, config_dir, chosen if files else None, ())
    in_order += [GivenSettings(str(path), read_yaml(path)) for path in files[1:]]
    in_order.insert(sum(given.built_in for given in in_order), local)

    # The command line is one source, so its `only_models` also holds for the models that it adds.
    command_line.sort(key=lambda settings: "only_models" in settings)
    study = _combined([*in_order, *(GivenSettings("--config", settings) for settings in command_line)])
    _check_sources(study, local)
    study = checked(study)
    _check_number_of_runs(study)
    crossed(study)  # refuses a bad value under `vary`
    return study


def is_archive(config_dir: Path) -> bool:
    return (config_dir / f"{ARCHIVED}.yaml").exists()


def _combined(in_order: list[GivenSettings]) -> Study:
    """`only_models` chooses among the models that there are where it is set. Those added later are trained too."""
    study, chosen_from = Study(), set[str]()
    for given in in_order:
        study = overlay(study, given.settings, given.origin)
        if "only_models" in given.settings:
            chosen_from = set(study.models)
    if not study.only_models:
        return study
    listed = {name.lower() for name in study.only_models}
    added = [name for name in study.models if name not in chosen_from and name.lower() not in listed]
    return study.model_copy(update={"only_models": [*study.only_models, *added]})


def _check_number_of_runs(study: Study) -> None:
    """Counts each model under every combination of `vary`, also under those that do not affect it."""
    parts, sweep = list(filter(study.dataset_in, study.parts)), study.sweep
    runs = count_combinations(study) * sum(len(study.models_in(part)) * len(study.seeds_in(part)) for part in parts)
    if "cifar100" in parts:
        swept = set(sweep.models) & set(study.models_in("cifar100"))
        runs += len(swept) * len(sweep.lam) * len(sweep.k) * sweep.seeds
    if runs > MAX_RUNS:
        raise UserError(
            f"The study {study.name} has up to {runs:,} runs, which is more than {MAX_RUNS:,}. "
            "Use fewer seeds, models, or values under `vary` and `sweep`."
        )


def _check_sources(study: Study, local: GivenSettings) -> None:
    """The site's file may name the data sets of other studies, unless the name looks like a slip."""
    known = [*Sources.model_fields, *study.datasets.own]
    for name in study.sources.own.keys() - known:
        is_slip = get_close_matches(name, Sources.model_fields, cutoff=0.8) and not name.startswith(tuple(known))
        if is_slip or name not in (local.settings.get("sources") or ()):
            raise UserError(
                f"unknown setting sources.{name}. {suggestion(name, known)} If it is a data set of your own, add it "
                "under `datasets`."
            )


def _local(path: Path, wanted: bool) -> tuple[GivenSettings, Any]:
    settings = read_yaml(path) if wanted and path.exists() else {}
    choice = settings.pop("study", None)
    if misplaced := [key for key in settings if key in Study.model_fields and key not in Site.model_fields]:
        raise UserError(
            f"{path}: {misplaced[0]} belongs in a study file, so move it there. This file is only for your machine's "
            "settings, such as paths."
        )
    return GivenSettings(str(path), settings), choice


def _locate(name: str, config_dir: Path, beside: Path, setting: str) -> Path:
    """A study is named by its file, or by that file's stem in config/."""
    if name.lower() in BUILT_IN and (config_dir / f"{name.lower()}.yaml").exists():
        return config_dir / f"{name.lower()}.yaml"
    for path in (beside / Path(name).expanduser(), beside / f"{name}.yaml", config_dir / f"{name}.yaml"):
        if path.is_file() and path != config_dir / "local.yaml":
            return path
    raise UserError(f"{setting}: {name!r} is neither a study nor a file. {suggestion(name, BUILT_IN)}")


def _with_ancestors(path: Path, config_dir: Path, chosen: Any, children: tuple[Path, ...]) -> list[GivenSettings]:
    if path.resolve() in children:
        loop = " -> ".join(child.name for child in (*children, path))
        raise UserError(f"{path}: extends goes round in a loop: {loop}.")
    settings = read_study_file(path)
    parents = {str(name) for name in (settings.pop("extends", None), settings.pop("study", None), chosen) if name}
    if len(parents) > 1:
        raise UserError(f"{path}: asked to extend both {' and '.join(sorted(parents))}. Name one study.")
    # Without a name of its own, a study would overwrite the outputs of the one it extends.
    settings["name"] = settings.get("name") or _named_after(path)
    built_in = path.stem in (*BUILT_IN, ARCHIVED) and path.resolve() == (config_dir / path.name).resolve()
    given = GivenSettings(str(path), settings, built_in)
    if built_in and path.stem == "paper":
        return [given]
    parent = _locate(parents.pop() if parents else "paper", config_dir, path.parent, f"{path}: extends")
    return [*_with_ancestors(parent, config_dir, None, (*children, path.resolve())), given]


def _named_after(path: Path) -> str:
    return re.sub(r"[^\w.+-]+", "-", unicodedata.normalize("NFC", path.stem)).strip("_.+-")
