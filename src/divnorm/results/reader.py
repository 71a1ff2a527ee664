"""The runs behind one table or figure, and the words that say what they were."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from divnorm.results.measurement import check_columns, read_origin
from divnorm.results.record import HISTORY, MEASUREMENTS, check_file, check_fingerprint, read_record
from divnorm.results.request import Request, RunRef
from divnorm.spec.recipe import Recipe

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
        self.seeds = len({run.seed for run in request.runs})
        self.learned = [run for run in request.runs if self.records[run.id].status == "learned"]
        for run, previous in zip(request.runs[1:], request.runs, strict=False):
            fingerprint, expected = (self.records[each.id].data.fingerprint for each in (run, previous))
            check_fingerprint(self.folder(run), fingerprint, self.folder(previous), expected)

    def folder(self, run: RunRef) -> Path:
        return self._runs_dir / run.id

    def name_of(self, norms: tuple[str, ...]) -> str | None:
        """If a study has a model under two names, the first counts."""
        return next((name for name, own in self.norms.items() if own == norms), None)

    def statuses(self, model: str) -> Counter[str]:
        return Counter(self.records[run.id].status for run in self.request.runs if run.model == model)

    def histories(self) -> pd.DataFrame:
        """history.csv of each run that learned, with its model and seed."""
        return self._gathered(HISTORY)

    def measured(self, name: str, *, as_text: bool = False) -> pd.DataFrame:
        """A measurement of each run that learned, with its model and seed. `as_text` keeps an id of 007 as it is."""
        return self._gathered(self.request.measurements[name].file, as_text)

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

    def _gathered(self, file: str, as_text: bool = False) -> pd.DataFrame:
        tables = []
        for run in self.learned:
            with suppress(pd.errors.EmptyDataError):
                tables.append(self.read(run, file, as_text).assign(model=run.model, seed=run.seed, run=run.id))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def labelled(self, numbers: pd.DataFrame) -> pd.DataFrame:
        """With columns that say where they come from, so that a CSV file does so by itself."""
        request = self.request
        marks = {"partial": True} if request.planned_runs is not None else {}
        return numbers.assign(study=request.study, dataset=request.dataset, synthetic=request.generated, **marks)

    def warnings(self) -> list[str]:
        warnings = [SYNTHETIC] if self.request.generated else []
        if (planned := self.request.planned_runs) not in (None, len(self.records)):
            warnings.append(f"PARTIAL: from the {len(self.records)} of {planned} runs that are ready so far.")
        return warnings

    def notes(self) -> list[str]:
        learned = f"{len(self.learned)} of {len(self.records)} runs learned."
        return [
            f"Study {self.request.study}: {self._scale()}.",
            learned,
            *self.failures(),
            *self._help(),
            *self.older_code(),
        ]

    def older_code(self) -> Iterator[str]:
        for name, wanted in self.request.measurements.items():
            codes = [read_origin(self.folder(run) / wanted.file, self.records[run.id]).code for run in self.learned]
            if older := sum(code != wanted.code for code in codes):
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
        likeness = [record.likeness_to_initial_filters for record in records]
        if (most := max(filter(None, likeness), default=0)) > UNTRAINED_ABOVE:
            yield f"The filters are barely trained: the first layer's correlate at up to {most:.4f} with their start."
        elif None in likeness:  # an older run; only the paper's own length of training is known to be enough
            settings, images = records[0].settings, records[0].data.training_images
            steps = settings.epochs * settings.steps_per_epoch(images)
            if steps < (papers := PAPERS_STEPS[self.request.part]):
                yield f"The filters may be barely trained, after {steps:,} steps of the paper's {papers:,}."

    def about_training_accuracy(self) -> Iterator[str]:
        if any(record.settings.training_accuracy == "running" for record in self.records.values()):
            yield "Training accuracy is the mean over an epoch's steps, with dropout and augmentation."

    def _scale(self) -> str:
        if not self.records:
            return self.request.dataset
        record = next(iter(self.records.values()))
        size = len(record.data.classes), record.data.training_images, record.data.validation_images
        part = "" if self.request.full_size in (None, size) else "NOT the standard set: "
        fewest = min(len({run.seed for run in self.request.runs if run.model == model}) for model in self.norms)
        return (
            f"{self.request.dataset} ({part}{size[0]:,} classes, "
            f"{size[1]:,} training and {size[2]:,} validation images), "
            f"width {record.settings.network.width:g}, {counted(record.settings.epochs, 'epoch')}, "
            f"{'' if fewest == self.seeds else f'{fewest} to '}{counted(self.seeds, 'seed')}"
        )

    def _help(self) -> Iterator[str]:
        if helped := self.helped():
            yield self.about_help(helped)

    def helped(self) -> dict[str, Recipe]:
        """The models that had the stabilizer: a change to the paper's recipe, which no reader should miss."""
        recipes = {run.model: self.records[run.id].settings for run in self.request.runs}
        return {model: recipe for model, recipe in recipes.items() if recipe.is_stabilized}

    @staticmethod
    def about_help(helped: dict[str, Recipe]) -> str:
        recipe = next(iter(helped.values()))
        means = {"calibrated initial weights": recipe.calibrate, "clipped gradients": recipe.clip_norm}
        return f"Unlike in the paper, {', '.join(helped)} had {' and '.join(name for name in means if means[name])}."

    def failures(self, among: Collection[tuple[str, ...]] | None = None) -> Iterator[str]:
        """Of all models, or of those with these normalizations."""
        for model in (model for model, norms in self.norms.items() if among is None or norms in among):
            counts = self.statuses(model)
            if lost := [
                f"{count} {status.replace('_', ' ')}" for status, count in counts.items() if status != "learned"
            ]:
                outcome = f"has {counts['learned']} of {counts.total()} runs" if counts["learned"] else "is missing"
                yield f"{model} {outcome}: {', '.join(lost)}."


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
