"""A study's results in a notebook. Only `load` needs torch, and nothing needs Snakemake."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from divnorm.errors import UserError, suggestion
from divnorm.files import checksum
from divnorm.results.frames import Frames, Listed
from divnorm.results.listing import RUNS, group_of, read_measurement_list, read_run_list
from divnorm.results.measurement import at_epoch, read_origin, todays_hash, weights_of
from divnorm.results.output import read_output_record
from divnorm.results.record import MEASUREMENTS, Record

if TYPE_CHECKING:
    import torch


def open_study(folder: str | os.PathLike[str], *, sweep: bool = False) -> "OpenStudy":
    """The study whose outputs are in `folder`, such as "results/laptop".

    The sweep's runs have the names of the study's models, so they are left out unless `sweep` is set.
    """
    folder = Path(folder).expanduser().absolute()
    if not (folder / RUNS).is_file():
        studies = [path.parent.name for home in (folder, folder.parent) for path in sorted(home.glob(f"*/{RUNS}"))]
        advice = suggestion(folder.name, studies) if studies else "Run its workflow first."
        raise UserError(f"{folder} is not the folder of a study: it has no {RUNS}. {advice}")
    return OpenStudy(Path(os.path.normpath(folder)), sweep)


class OpenStudy(Frames):
    """`runs`, `history`, `claims` and `measurement(name)` are DataFrames. Open the study again to see new results."""

    def __init__(self, folder: Path, sweep: bool) -> None:
        self.folder = folder
        rows = [row for row in read_run_list(folder) if sweep or row["sweep_only"] == "False"]
        super().__init__([Listed(folder.parent / row["folder"], _labels(row, sweep)) for row in rows])

    def __repr__(self) -> str:
        return f"<study {self.folder.name}: {len(self._records)} of {len(self._listed)} runs finished>"

    @cached_property
    def claims(self) -> pd.DataFrame:
        if not (file := self.folder / "claims.csv").exists():
            raise UserError(f"There is no {file}. Make it with `snakemake claims`.")
        record = read_output_record(file)
        stored = dict(zip([file], record.get("outputs", {}).values(), strict=False))
        for source, digest in record.get("sources", {}).items():  # the study may have been moved since
            if "/runs/" in source:
                stored[self.folder.parent / "runs" / source.rpartition("/runs/")[2]] = digest
        if changed := [path for path, digest in stored.items() if path.exists() and checksum(path) != digest]:
            raise UserError(f"{changed[0]} has changed since the claims were judged. Run `snakemake claims` again.")
        return pd.read_csv(file, keep_default_na=False, na_values=[""])

    def load(
        self, model: str, seed: int = 0, *, dataset: str | None = None, epoch: int | None = None
    ) -> "torch.nn.Module":
        """A run's network, as `load_model` gives it. By default it is that of the study's first data set."""
        from divnorm.models import load_model

        runs = [run for run in self._listed if not run.labels.get("sweep_only")]
        for column, wanted in (("model", model), ("dataset", dataset), ("seed", seed)):
            known = list(dict.fromkeys(str(run.labels[column]) for run in runs))
            if not (runs := [run for run in runs if wanted is None or str(run.labels[column]) == str(wanted)]):
                raise UserError(f"The study has no such run, with the {column} {wanted!r}. It has: {'; '.join(known)}.")
        return load_model(runs[0].folder, epoch=epoch)

    def _files(self, name: str) -> list[tuple[Listed, Path]]:
        listing, found, outdated, older = read_measurement_list(self.folder), [], 0, 0
        for run, record in self._learned():
            for file, code in self._stored(name, run, record, listing):
                if code is None or todays_hash(code) == read_origin(file, record).code:
                    found.append((run, file))
                elif weights_of(file).exists():
                    outdated += 1
                else:
                    found.append((run, file))
                    older += 1
        advice = f"Run `snakemake measure_{name}` for this study."
        if not found:
            names = dict.fromkeys(each for group in (listing or {}).get("measurements", {}).values() for each in group)
            is_known = name in names or not names
            raise UserError(
                f"No run that learned has a current {name}. {advice if is_known else suggestion(name, names)}"
            )
        if outdated:
            warnings.warn(f"{outdated} files of {name} are out of date, and left out. {advice}", stacklevel=3)
        if older:
            warnings.warn(f"{older} files of {name} were made by older code, and their weights are gone.", stacklevel=3)
        return found

    def _stored(self, name: str, run: Listed, record: Record, listing: Any) -> Iterator[tuple[Path, str | None]]:
        """Each file, with the hash of the code that should have made it. Runs also hold other studies' files."""
        if listing is not None:
            wanted = listing["measurements"].get(group_of(run.labels["dataset"], bool(record.pretrained)), {}).get(name)
        elif len(known := self._stored_files(name, run.labels["dataset"])) > 1:
            raise UserError(
                f"The runs have {name} under several settings. Run the study's workflow once, to say which."
            )
        else:
            wanted = {"file": known[0], "code": None} if known else None
        if wanted:
            epochs = (*(listing["keep_epochs"] if listing else ()), None)
            files = [run.folder / at_epoch(wanted["file"], epoch) for epoch in epochs]
            yield from ((file, wanted["code"]) for file in files if file.with_suffix(".json").exists())

    def _stored_files(self, name: str, dataset: str) -> list[str]:
        folders = [run.folder for run in self._listed if run.labels["dataset"] == dataset]
        files = (file for folder in folders for file in folder.glob(f"{MEASUREMENTS}/{name}-{'?' * 10}.csv"))
        return sorted({f"{MEASUREMENTS}/{file.name}" for file in files})


def _labels(row: dict[str, str], sweep: bool) -> dict[str, Any]:
    labels: dict[str, Any] = {"dataset": row["dataset"], "model": row["model"], "seed": int(row["seed"])}
    labels |= {"run": row["folder"].removeprefix("runs/"), "synthetic": row["synthetic"] == "True"}
    for setting in (name for name in row if "." in name and row[name]):
        labels[setting] = row[setting]
        with suppress(ValueError):
            labels[setting] = json.loads(row[setting])
    return labels | ({"sweep_only": row["sweep_only"] == "True"} if sweep else {})
