"""The runs behind one table or figure, and the words that say what they were."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from divnorm.errors import UserError
from divnorm.nn.architecture import BUILT_IN_NETWORKS
from divnorm.results.measurement import at_epoch, check_columns, read_origin
from divnorm.results.record import HISTORY, MEASUREMENTS, check_file, check_fingerprint, read_record
from divnorm.results.request import Request, RunRef
from divnorm.spec.models import PRETRAINED
from divnorm.spec.recipe import Recipe
from divnorm.spec.vary import value_as_text

SYNTHETIC = "SYNTHETIC DATA: a test of the workflow, which says nothing about the paper."
UNTRAINED_ABOVE = 0.99
OF_FILTERS = {"filters", "radial_power", "circular_variance", "correlation", "correlation_by_filter"}
PAPERS_STEPS = {"cifar100": 90 * 391, "imagenet": 90 * 10_010}  # in batches of 128


class Results:
    """Reads CSV and JSON files, and checks each. Numbers come from the runs that learned; notes count the others."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._runs_dir = Path(request.results_dir, "runs")
        self._read: dict[tuple[Path, bool], pd.DataFrame] = {}
        self.records = {run.id: read_record(self.folder(run)) for run in request.runs}
        self.norms = {run.model: run.norms for run in request.runs}
        self.seeds = len({run.seed for run in request.runs if run.model not in self.pretrained}) or 1
        self.learned = [run for run in request.runs if self.records[run.id].status == "learned"]
        for run, previous in zip(request.runs[1:], request.runs, strict=False):
            fingerprint, expected = (self.records[each.id].data.fingerprint for each in (run, previous))
            check_fingerprint(self.folder(run), fingerprint, self.folder(previous), expected)

    @property
    def pretrained(self) -> list[str]:
        return [model for model, norms in self.norms.items() if PRETRAINED in norms]

    def files(self, run: RunRef, measurement: str) -> dict[int | None, str]:
        """By the epochs that were asked for. None is the last."""
        file = run.files.get(measurement, self.request.measurements[measurement].file)
        return {epoch: at_epoch(file, epoch) for epoch in (*run.epochs, None)}

    def folder(self, run: RunRef) -> Path:
        return self._runs_dir / run.id

    def name_of(self, norms: tuple[str, ...]) -> str | None:
        """If a study has a model under two names, the first counts."""
        return next((name for name, own in self.norms.items() if own == norms), None)

    def statuses(self, model: str) -> Counter[str]:
        return Counter(self.records[run.id].status for run in self.request.runs if run.model == model)

    def histories(self) -> pd.DataFrame:
        """history.csv of each run that learned, with its model and seed."""
        return self._gathered(lambda _: HISTORY)

    def measured(self, name: str, *, as_text: bool = False) -> pd.DataFrame:
        """A measurement of each run that learned, with its model and seed. `as_text` keeps an id of 007 as it is."""
        return self._gathered(lambda run: self.files(run, name)[None], as_text)

    def by_epoch(self, name: str) -> pd.DataFrame:
        """The same of the kept epochs and the last, with the column `epoch`."""
        tables = []
        for run in self.learned:
            for epoch, file in self.files(run, name).items():
                with suppress(pd.errors.EmptyDataError):
                    if "epoch" in (table := self.read(run, file)):
                        raise UserError(f"The measurement {name} has a column 'epoch'. Rename it: we add our own.")
                    number = self.records[run.id].epochs_completed if epoch is None else epoch
                    tables.append(table.assign(model=run.model, seed=run.seed, run=run.id, epoch=number))
        return stacked(tables)

    def read(self, run: RunRef, file: str, as_text: bool = False) -> pd.DataFrame:
        """One of a run's CSV files. It is read once, so leave it unchanged."""
        if (path := self.folder(run) / file, as_text) not in self._read:
            if file.startswith(MEASUREMENTS):
                read_origin(path, self.records[run.id])
            else:
                check_file(self.folder(run), self.records[run.id], file)
            table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=str if as_text else None)
            check_columns(list(table.columns), path)
            self._read[path, as_text] = table
        return self._read[path, as_text]

    def _gathered(self, file_of: Callable[[RunRef], str], as_text: bool = False) -> pd.DataFrame:
        tables = []
        for run in self.learned:
            with suppress(pd.errors.EmptyDataError):
                tables.append(self.read(run, file_of(run), as_text).assign(model=run.model, seed=run.seed, run=run.id))
        return stacked(tables)

    def labelled(self, numbers: pd.DataFrame) -> pd.DataFrame:
        """With columns that say where they come from, so that a CSV file does so by itself."""
        request = self.request
        marks: dict[str, object] = {"partial": True} if request.planned_runs is not None else {}
        for setting in dict.fromkeys(name for run in request.runs for name in run.varied if "model" in numbers):
            values = {run.model: value_as_text(run.varied[setting]) for run in request.runs if setting in run.varied}
            marks[setting] = numbers.model.map(values)
        return numbers.assign(study=request.study, dataset=request.dataset, synthetic=request.generated, **marks)

    def warnings(self) -> list[str]:
        warnings = [SYNTHETIC] if self.request.generated else []
        if (planned := self.request.planned_runs) not in (None, len(self.records)):
            warnings.append(f"PARTIAL: from the {len(self.records)} of {planned} runs that are ready so far.")
        return warnings

    def notes(self) -> list[str]:
        trained = [record for record in self.records.values() if not record.pretrained]
        learned = f"{sum(record.status == 'learned' for record in trained)} of {len(trained)} runs learned."
        return [
            f"Study {self.request.study}: {self._scale()}.",
            *([learned] if trained or not self.pretrained else []),
            *self._sources(),
            *self.failures(),
            *self._help(),
            *self.older_code(),
        ]

    def older_code(self) -> Iterator[str]:
        for name, wanted in self.request.measurements.items():
            files = {run.id: map(self.folder(run).joinpath, self.files(run, name).values()) for run in self.learned}
            codes = [{read_origin(file, self.records[run]).code for file in own} for run, own in files.items()]
            if older := sum(own != {wanted.code} for own in codes):
                yield (
                    f"The code of {name} has changed since it measured {counted(older, 'run')}, which cannot be "
                    "measured again without the weights."
                )

    @property
    def is_of_filters(self) -> bool:
        return not OF_FILTERS.isdisjoint(self.request.measurements)

    def barely_trained(self, among: Collection[tuple[str, ...]] | None = None) -> Iterator[str]:
        """A sentence if the first layer's filters, of all models or of these, may still be their initial noise."""
        records = [self.records[run.id] for run in self.learned if among is None or run.norms in among]
        records = [record for record in records if not record.pretrained]
        likeness = [record.likeness_to_initial_filters for record in records]
        if (most := max(filter(None, likeness), default=0)) > UNTRAINED_ABOVE:
            yield f"The filters are barely trained: the first layer's correlate at up to {most:.4f} with their start."
        elif None in likeness:  # an older run; only the paper's own length of training is known to be enough
            settings, images = records[0].settings, records[0].data.training_images
            steps = settings.epochs * settings.steps_per_epoch(images)
            if steps < (papers := PAPERS_STEPS[settings.network.layout]):
                yield f"The filters may be barely trained, after {steps:,} steps of the paper's {papers:,}."

    def about_training_accuracy(self) -> Iterator[str]:
        if any(
            record.settings.training_accuracy == "running" and not record.pretrained for record in self.records.values()
        ):
            yield "Training accuracy is the mean over an epoch's steps, with dropout and augmentation."

    def _scale(self) -> str:
        if not self.records:
            return self.request.dataset
        record = next(iter(self.records.values()))
        size = len(record.data.classes), record.data.training_images, record.data.validation_images
        part = "" if self.request.full_size in (None, size) else "NOT the standard set: "
        about = (
            f"{self.request.dataset} ({part}{size[0]:,} classes, "
            f"{size[1]:,} training and {size[2]:,} validation images)"
        )
        if not (recipes := [record.settings for record in self.records.values() if not record.pretrained]):
            return about
        trained = [model for model in self.norms if model not in self.pretrained]
        seeds = [len({run.seed for run in self.request.runs if run.model == model}) for model in trained]
        widths = [each.network.width for each in recipes if each.network.network in BUILT_IN_NETWORKS]
        width = f"width {_from(widths)}{max(widths):g}, " if widths else ""
        epochs = [each.epochs for each in recipes]
        length = _from(epochs) + counted(max(epochs), "epoch")
        return f"{about}, {width}{length}, {_from([*seeds, self.seeds])}{counted(self.seeds, 'seed')}"

    def _sources(self) -> Iterator[str]:
        for run in self.request.runs:
            if (network := self.records[run.id].settings.network).pretrained:
                yield f"{run.model} is {network.network}, which was trained elsewhere."

    def _help(self) -> Iterator[str]:
        if helped := self.helped():
            yield self.about_help(helped)

    def helped(self) -> dict[str, Recipe]:
        """The models that had the stabilizer: a change to the paper's recipe, which no reader should miss."""
        recipes = {run.model: self.records[run.id].settings for run in self.request.runs}
        return {model: recipe for model, recipe in recipes.items() if recipe.is_stabilized}

    @staticmethod
    def about_help(helped: dict[str, Recipe]) -> str:
        by_means = defaultdict(list)
        for model, recipe in helped.items():
            means = {"calibrated initial weights": recipe.calibrate, "clipped gradients": recipe.clip_norm}
            by_means[" and ".join(name for name in means if means[name])].append(model)
        clauses = [f"{', '.join(models)} had {means}" for means, models in by_means.items()]
        return f"Unlike in the paper, {'; '.join(clauses)}."

    def failures(self, among: Collection[tuple[str, ...]] | None = None) -> Iterator[str]:
        """Of all models, or of those with these normalizations."""
        for model in (model for model, norms in self.norms.items() if among is None or norms in among):
            counts = self.statuses(model)
            if lost := [
                f"{count} {status.replace('_', ' ')}" for status, count in counts.items() if status != "learned"
            ]:
                outcome = f"has {counts['learned']} of {counts.total()} runs" if counts["learned"] else "is missing"
                yield f"{model} {outcome}: {', '.join(lost)}."


def stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """A table without rows has no types, and would turn the others' numbers into objects.

    >>> stacked([pd.DataFrame(columns=["a"]), pd.DataFrame({"a": [0.5]})]).a.dtype.name
    'float64'
    """
    return pd.concat([each for each in tables if len(each)] or tables or [pd.DataFrame()], ignore_index=True)


def _from(values: Collection[float]) -> str:
    return f"{min(values):g} to " if min(values) < max(values) else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def disjoint_samples(results: Results) -> int:
    """How many of the first manifold samples share no image, in a class of average size."""
    settings, data = results.request.measurements["manifolds_relu"].settings, next(iter(results.records.values())).data
    return int(min(settings["samples"], max(1, data.training_images // len(data.classes) // settings["images"])))


def title_of(target: str) -> str:
    """
    >>> title_of("fig06"), title_of("table2"), title_of("mine")
    ('Figure 6', 'Table 2', 'mine')
    """
    return re.sub(r"^fig0*(?=\d+$)", "Figure ", re.sub(r"^table(?=\d+$)", "Table ", target))
