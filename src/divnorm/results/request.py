"""What a table or figure is made from."""

from typing import Any

from pydantic import BaseModel

from divnorm.spec.style import Style


class RunRef(BaseModel):
    id: str  # its folder under `<results_dir>/runs`
    model: str
    norms: tuple[str, ...]
    seed: int
    varied: dict[str, Any] = {}  # its values of `vary`
    epochs: list[int] = []  # the kept ones whose measurements are asked for
    files: dict[str, str] = {}  # of the measurements whose settings are its own


class MeasurementRef(BaseModel):
    file: str  # in each run's folder
    settings: dict[str, Any]
    code: str  # the hash of today's code for it


class Request(BaseModel):
    study: str
    target: str
    results_dir: str
    caption: str
    planned_runs: int | None  # set if `runs` are only those that are ready so far
    dataset: str  # its title
    part: str
    generated: bool
    full_size: tuple[int, int, int] | None
    runs: list[RunRef]
    added_models: list[str]  # all of the study's own, so that each looks the same in every figure
    measurements: dict[str, MeasurementRef]
    keep_epochs: list[int] = []  # those that were asked for
    style: Style
    matplotlibrc: str | None  # the checksum of the one in the working folder
