"""What a table or figure is made from."""

from typing import Any

from pydantic import BaseModel


class RunRef(BaseModel):
    id: str  # relative, so that moving the results redraws nothing
    model: str
    norms: tuple[str, ...]
    seed: int


class MeasurementRef(BaseModel):
    file: str  # in each run's folder
    settings: dict[str, Any]


class Request(BaseModel):
    study: str
    target: str
    function: str
    planned_runs: int | None  # set if `runs` are only those that are ready so far
    dataset: str
    role: str
    generated: bool
    full_size: tuple[int, int, int] | None
    runs: list[RunRef]
    added_models: list[str]  # all of the study's own, so that each looks the same in every figure
    measurements: dict[str, MeasurementRef]
    options: dict[str, str]
