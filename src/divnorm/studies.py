"""A study's results in a notebook. Only `load` needs torch, and nothing needs Snakemake."""

import json
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from divnorm.errors import UserError, suggestion
from divnorm.files import checksum
from divnorm.results.inputs import ListedRun
from divnorm.results.listing import RUNS, group_of, read_measurement_list, read_run_list
from divnorm.results.measurement import at_epoch, todays_hash, weights_of
from divnorm.results.output import read_output_record
from divnorm.results.reader import Reader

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


class OpenStudy(Reader[ListedRun]):
    """`runs`, `history`, `claims` and `measurement(name)` are DataFrames. Open the study again to see new results."""

    def __init__(self, folder: Path, sweep: bool) -> None:
        self.folder, self._listing = folder, read_measurement_list(folder)
        rows = [row for row in read_run_list(folder) if sweep or row["sweep_only"] == "False"]
        self._sweep_only = {_listed(row).id for row in rows if row["sweep_only"] == "True"} if sweep else None
        super().__init__(folder.parent / "runs", list(map(_listed, rows)), self._listing["same_layer_code"])

    def __repr__(self) -> str:
        return f"<study {self.folder.name}: {len(self.records)} of {len(self._listed)} runs finished>"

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

        runs = [run for run in self._listed if run.id not in (self._sweep_only or ())]
        for column, wanted in (("model", model), ("dataset", dataset), ("seed", seed)):
            known = list(dict.fromkeys(str(self._labels(run)[column]) for run in runs))
            if not (runs := [run for run in runs if wanted is None or str(self._labels(run)[column]) == str(wanted)]):
                raise UserError(f"The study has no run with the {column} {wanted!r}. It has: {'; '.join(known)}.")
        return load_model(self.folder_of(runs[0]), epoch=epoch)

    def measurement(self, name: str) -> pd.DataFrame:
        """Its rows for each run that learned and has it. If kept epochs were measured too, `epoch` tells them apart.

        If some were made by other code than the study's and cannot be made again, `older_code` says which runs.
        """
        advice = f"Run `snakemake measure_{name}` for this study."
        files = [(run, file) for run in self.learned for file in self.files(run, name).values()]
        if not files:
            names = dict.fromkeys(each for group in self._listing["measurements"].values() for each in group)
            raise UserError(f"No run that learned has {name}. {advice if name in names else suggestion(name, names)}")
        older = set()
        for run, file in files:
            if self.code_that_measured(run, file) != todays_hash(self._wanted(run, name)["code"], self.records[run.id]):
                if weights_of(path := self.folder_of(run) / file).exists():
                    raise UserError(f"{path} is out of date. {advice}")
                older.add(run.id)
        table = super().measurement(name)
        return table.assign(older_code=table.run.isin(older)) if older else table

    def files(self, run: ListedRun, measurement: str) -> dict[int | None, str]:
        """Those under the study's settings, since a run also holds other studies' files."""
        if not (wanted := self._wanted(run, measurement)):
            return {}
        files = {epoch: at_epoch(wanted["file"], epoch) for epoch in (*self._listing["keep_epochs"], None)}
        return {
            epoch: file for epoch, file in files.items() if (self.folder_of(run) / file).with_suffix(".json").exists()
        }

    def _wanted(self, run: ListedRun, measurement: str) -> dict[str, str]:
        group = group_of(run.id.partition("/")[0], bool(self.records[run.id].pretrained))
        wanted: dict[str, str] = self._listing["measurements"].get(group, {}).get(measurement, {})
        return wanted

    def _labels(self, run: ListedRun) -> dict[str, Any]:
        return super()._labels(run) | ({} if self._sweep_only is None else {"sweep_only": run.id in self._sweep_only})


def _listed(row: dict[str, str]) -> ListedRun:
    varied: dict[str, Any] = {setting: text for setting, text in row.items() if "." in setting and text}
    for setting, text in varied.items():
        with suppress(ValueError):
            varied[setting] = json.loads(text)
    run_id, synthetic = row["folder"].removeprefix("runs/"), row["synthetic"] == "True"
    return ListedRun(id=run_id, model=row["model"], seed=int(row["seed"]), synthetic=synthetic, varied=varied)
