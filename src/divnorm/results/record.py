"""A run's folder and what it says about itself. Light enough for the Snakefile and the figures."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from divnorm.errors import UserError
from divnorm.files import checksum, read_versioned, short_hash, write_json
from divnorm.results.input_spec import InputSpec
from divnorm.results.layer_probe import LayerProbe, agree, layers_in, original_layers
from divnorm.spec.recipe import Recipe

FORMAT_VERSION = 1
FINISHED, STARTED, LOCK = "run.json", "started.json", ".lock"
HISTORY, PREDICTIONS, MEASUREMENTS = "history.csv", "predictions.csv", "measurements"
CLEAN, AUGMENTED = "validation_accuracy", "validation_accuracy_augmented"  # in run.json and history.csv
RESTORE = "Restore it from a copy, or move its folder away to train the run again."
Status = Literal["learned", "failed_to_learn", "diverged"]


class DataFacts(BaseModel):
    fingerprint: str
    source: str | None = None  # a hash of the path that the images were packed from
    generated: bool
    classes: list[str]
    mean: list[float]
    std: list[float]
    training_images: int
    validation_images: int


class Start(BaseModel):
    """What is fixed when a run begins."""

    format_version: int = FORMAT_VERSION
    model: str
    seed: int
    settings: Recipe
    data: DataFacts
    layer_code: str | None = None  # a hash of the user's own normalizations
    layer_probe: LayerProbe | None = None  # of our layers
    precision: str
    divisive_path: str | None = None
    hardware: dict[str, Any]
    versions: dict[str, str]
    commit: str | None = None
    started: str

    @property
    def layers(self) -> LayerProbe:
        """Its probe. A run that was stored without a probe counts as having the layers of release 0.2.0."""
        if self.layer_probe is not None:
            return self.layer_probe
        names = layers_in(self.settings.network)
        return {name: numbers for name, numbers in original_layers()["probe"].items() if name in names}

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(classes=self.data.classes, mean=self.data.mean, std=self.data.std)


class Parent(BaseModel):
    """Of the run that a lesion was made from."""

    weights: str | None  # their checksum; a run that diverged has none
    arithmetic: str


class Record(Start):
    """run.json. It is written last, so a run is finished exactly when it exists."""

    status: Status
    epochs_completed: int
    validation_accuracy: float | None = None
    validation_accuracy_augmented: float | None = None
    training_accuracy: float | None = None
    resumed_on: list[dict[str, Any]] = []
    seconds: float
    finished: str
    # Runs that were stored before these were kept have none of them.
    files: dict[str, str] = {}  # the checksum of each
    probe: list[float] | None = None  # the outputs on a fixed input, of a network that has parts from elsewhere
    likeness_to_initial_filters: float | None = None  # a correlation, of the first layer's weights
    pretrained: InputSpec | None = None
    parent: Parent | None = None
    augmented_draws: int | None = None  # how many the augmented accuracy is the mean of; one if this is absent

    @property
    def devices(self) -> str:
        """The kinds that it trained on: "CPU", "GPU" or both."""
        kinds = {"GPU" if each["device"] == "cuda" else "CPU" for each in (self.hardware, *self.resumed_on)}
        return " and ".join(sorted(kinds))

    @property
    def arithmetic(self) -> str:
        """That trained its weights."""
        return self.parent.arithmetic if self.parent else f"{self.precision} on a {self.devices}"

    @property
    def input_spec(self) -> InputSpec:
        return self.pretrained or super().input_spec


StartOrRecord = TypeVar("StartOrRecord", bound=Start)


def is_finished(folder: Path) -> bool:
    return (folder / FINISHED).exists()


def read_record(folder: Path) -> Record:
    if not is_finished(folder):
        raise UserError(f"{folder} holds no finished run: it has no {FINISHED}.")
    return _read(Record, folder / FINISHED)


def read_start(folder: Path) -> Start | None:
    """For a finished or half-finished run; None for one that has not begun."""
    try:
        if not is_finished(folder):
            return _read(Start, folder / STARTED)
    except FileNotFoundError:
        pass  # not begun, or finished just now
    return read_record(folder) if is_finished(folder) else None


def status_of(folder: Path) -> tuple[str, Record | None]:
    """A `Status` and the record, or else `unfinished` or `not_started`. Stops if the folder holds another run."""
    if not (start := read_start(folder)):
        return "not_started", None
    check_place(folder, start)
    return (start.status, start) if isinstance(start, Record) else ("unfinished", None)


def check_place(folder: Path, start: Start) -> None:
    """A study finds its runs by their folders' names, but only the record says what a run is."""
    key, seed = start.settings.key, f"seed{start.seed}"
    if folder.name != seed or not folder.parent.name.endswith(f"-{key}"):
        home = folder.parents[2] / start.settings.data.name / f"{start.model.partition(' (')[0]}-{key}" / seed
        raise UserError(
            f"{folder} holds another run than its name says: seed {start.seed} of {start.model}. Move the folder to "
            f"{home}. If it is a copy of that run, move it away instead, since a copy is not a new seed."
        )


def check_alike(runs: Mapping[Path, Start], same_layer_code: Collection[str]) -> None:
    """The runs of a data set must have seen the same images, and all runs must have the same layers."""
    first_on: dict[str, Path] = {}
    first_of: dict[str, Path] = {}
    first_with: dict[str, Path] = {}
    for folder, start in runs.items():
        other = first_on.setdefault(start.settings.data.name, folder)
        check_fingerprint(folder, start.data.fingerprint, other, runs[other].data.fingerprint)
        for other in dict.fromkeys(first_with.setdefault(name, folder) for name in start.layers):
            check_layer_probe(folder, start, runs[other].layers, f"those of {other}")
        if start.layer_code and start.layer_code not in same_layer_code:
            other = first_of.setdefault(start.settings.key, folder)
            check_layer_code(folder, start.layer_code, str(other), runs[other].layer_code)
    _check_lesions_share_weights({folder: run for folder, run in runs.items() if isinstance(run, Record)})


def _check_lesions_share_weights(runs: Mapping[Path, Record]) -> None:
    """With their parent, if it is among the runs, and with each other."""
    if not (lesions := {folder: run for folder, run in runs.items() if run.parent}):
        return
    known = {
        (run.settings.key, run.seed): (folder, run.files.get(weights_name()))
        for folder, run in runs.items()
        if run.files and not run.parent
    }
    for folder, run in lesions.items():
        assert run.parent
        other, weights = known.setdefault((run.settings.as_trained.key, run.seed), (folder, run.parent.weights))
        if weights != run.parent.weights:
            raise _lesion_of_other_weights(folder, f"was not made from the same trained weights as {other}")


def check_parent(folder: Path, lesion: Parent, parent: Path, checksum_of: Callable[[Path], str] = checksum) -> None:
    """Stop unless the lesion in `folder` was made from the run in `parent`. Training again can give other weights."""
    if not is_finished(parent):
        raise _lesion_of_other_weights(folder, f"was made from a run that is no longer in {parent}")
    record = read_record(parent)
    can_tell = record.files or record.status == "diverged" or (parent / weights_name()).exists()
    if can_tell and weights_checksum(parent, record, checksum_of) != lesion.weights:
        raise _lesion_of_other_weights(folder, f"was made from other weights than those of {parent}")


def _lesion_of_other_weights(folder: Path, problem: str) -> UserError:
    return UserError(
        f"The lesion {folder} {problem}. Nothing was changed. Put back the run that it was made from, or move all of "
        "that run's lesions away to have them made again."
    )


def weights_checksum(folder: Path, record: Record, checksum_of: Callable[[Path], str] = checksum) -> str | None:
    weights = folder / weights_name()
    return record.files.get(weights.name) or (checksum_of(weights) if weights.exists() else None)


def check_layer_probe(folder: Path, start: Start, probe: LayerProbe, whose: str = "today's") -> None:
    for name, numbers in start.layers.items():
        if name in probe and not agree(numbers, probe[name]):
            raise UserError(
                f"{folder} was trained with a layer whose outputs or gradients differ from {whose}: the code of "
                f"`{name}` in divnorm/nn/ was edited. Nothing was changed. To keep the run, go back to the code that "
                "trained it. To train with the edited layer, set another results_dir."
            )


def check_layer_code(folder: Path, trained_with: str, other: str, code: str | None) -> None:
    if trained_with != code:
        raise UserError(
            f"{folder} was trained with other code of your layer, network or lesion than {other}. Nothing was changed. "
            f"To keep the run, undo the edit. To train with the new code, move the old runs out of {folder.parent}. If "
            f"the edit changes no result, add `same_layer_code: ['{trained_with}']` to the study."
        )


def _read(kind: type[StartOrRecord], path: Path) -> StartOrRecord:
    content = read_versioned(path, FORMAT_VERSION)
    if (stated := content.pop("checksum", None)) and stated != short_hash(content):
        raise UserError(f"{path} has been changed or damaged since it was written. {RESTORE}")
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise UserError(
            f"Cannot make sense of {where} in {path}. If a later release wrote the file, upgrade divnorm."
        ) from error


def write_record(folder: Path, record: Record) -> None:
    content = record.model_dump(mode="json")
    write_json(folder / FINISHED, content | {"checksum": short_hash(content)})


def check_file(folder: Path, record: Record, name: str, checksum_of: Callable[[Path], str] = checksum) -> None:
    """Stop if a file of a finished run is not what training wrote."""
    path = folder / name
    if not path.exists():
        raise UserError(f"{path} is missing. {RESTORE}")
    # Without a checksum, a table that was cut short still shows in its number of lines.
    rows = {HISTORY: record.epochs_completed + 1, PREDICTIONS: record.data.validation_images}
    if name in record.files:
        whole = checksum_of(path) == record.files[name]
    else:
        whole = name not in rows or path.read_bytes().count(b"\n") == 1 + rows[name]
    if not whole:
        raise UserError(f"{path} is not the file that training wrote: it is damaged, or was replaced. {RESTORE}")


def check_not_orphaned(folder: Path) -> None:
    """Training would overwrite a finished run that has lost its record."""
    has_results = (folder / PREDICTIONS).exists() or (folder / weights_name()).exists()
    if has_results and not (folder / STARTED).exists() and not is_finished(folder):
        raise UserError(f"{folder / FINISHED} is missing, but the run's other files are there. {RESTORE}")


def weights_name(epoch: int | None = None) -> str:
    return "model.safetensors" if epoch is None else f"epoch{epoch:03d}.safetensors"


def check_fingerprint(folder: Path, trained_on: str, other: Path, fingerprint: str) -> None:
    """Stop if the run in `folder` saw other images than `other`, a packed data set or another run."""
    if trained_on != fingerprint:
        raise UserError(
            f"{folder} was trained on other images than {other} (fingerprint {trained_on[:12]}, not "
            f"{fingerprint[:12]}). Nothing was changed. To go on with the old images, point `sources` at them and "
            f"delete the packed data set. To train on the new images, move {folder.parents[1]} away."
        )
