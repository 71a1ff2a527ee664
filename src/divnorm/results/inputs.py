"""What a table or figure is made from."""

from typing import Any

from pydantic import BaseModel

from divnorm.spec.families import Norms, Traits
from divnorm.spec.style import Style


class ListedRun(BaseModel):
    id: str  # its folder under `<results_dir>/runs`
    model: str
    seed: int
    synthetic: bool
    varied: dict[str, Any] = {}  # its values of `vary`


class RunRef(ListedRun):
    traits: Traits
    epochs: list[int] = []  # the kept ones whose measurements are asked for
    files: dict[str, str] = {}  # of the measurements whose settings are its own

    @property
    def norms(self) -> Norms:
        return self.traits.norms


class Summary(BaseModel):
    """How a measurement's rows come down to a few numbers a run: the mean of each value, by some columns."""

    value: list[str]
    by: list[str] = []
    where: str | None = None  # a pandas query for the rows that count
    derive: str | None = None  # the import path of a function that first turns one run's rows into others
    about: str = ""


class MeasurementRef(BaseModel):
    file: str  # in each run's folder
    settings: dict[str, Any]
    code: str  # the hash of today's code for it
    of_weights: bool  # it reads no images
    summary: Summary | None


class FigureInputs(BaseModel):
    study: str
    target: str
    results_dir: str
    caption: str
    planned_runs: int | None  # set if `runs` are only those that are ready so far
    without_weights: dict[str, int] = {}  # by model, the runs left out since they can never be measured
    dataset: str  # its title
    part: str
    generated: bool
    full_size: tuple[int, int, int] | None
    runs: list[RunRef]
    added_models: list[str]  # all of the study's own, so that each looks the same in every figure
    measurements: dict[str, MeasurementRef]
    keep_epochs: list[int] = []  # those that were asked for
    same_layer_code: list[str] = []
    style: Style
    matplotlibrc: str | None  # the checksum of the one in the working folder
