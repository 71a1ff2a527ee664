"""A study's measurements: their settings and files, and whether a stored one is current."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from divnorm.config.study import Study
from divnorm.data.stimuli import PUBLISHED, identity
from divnorm.errors import UserError
from divnorm.files import short_hash
from divnorm.measure.catalog import MEASUREMENTS, Kind
from divnorm.train.record import MEASUREMENTS as FOLDER
from divnorm.train.record import is_finished
from divnorm.train.run import Run
from divnorm.workflow.code_hash import code_hash
from divnorm.workflow.plan import Plan
from divnorm.workflow.stamps import has_origin, recording


@dataclass(frozen=True)
class Measurement:
    """One measurement on one data set. Its settings are in its files' name, so studies cannot mix theirs up."""

    plan: Plan
    dataset: str
    name: str
    kind: Kind

    @cached_property
    def settings(self) -> dict[str, Any]:
        study = self.plan.study
        if self.name in study.measurements:
            return study.measurements[self.name].settings
        if self.kind.reads == "stimuli":
            return {"stimuli": self._stimuli_identity()}
        sections = study.analyses.model_dump()
        return {name: value for section in self.kind.sections for name, value in sections[section].items()}

    @cached_property
    def key(self) -> str:
        return short_hash(self.settings if self.name in MEASUREMENTS else [self.kind.function, self.settings])

    @property
    def file_name(self) -> str:
        return f"{FOLDER}/{self.name}-{self.key}.csv"

    def file(self, run: Run) -> Path:
        return run.folder / self.file_name

    @property
    def stamp(self) -> Path:
        return self.plan.study.results_dir / "stamps" / f"{self.name}-{self.key}.json"

    @property
    def needs_real_stimuli(self) -> bool:
        """No other real data set has classes in all of their categories."""
        return self.kind.reads == "stimuli" and self.dataset == "imagenet"

    @property
    def stimuli(self) -> Path | None:
        return (
            self.plan.source("cue_conflict") or self.plan.archive("cue_conflict") if self.needs_real_stimuli else None
        )

    @property
    def data_inputs(self) -> list[Path]:
        if self.needs_real_stimuli and self.plan.download("cue_conflict"):
            return [self.plan.archive("cue_conflict")]
        return [self.plan.packed_receipt(self.dataset)] if self.kind.reads == "images" else []

    @cached_property
    def origin(self) -> dict[str, Any]:
        code = code_hash(self.kind.function.partition(":")[0], "divnorm.measure.execute")
        return {"function": self.kind.function, "code": code, "settings": self.settings}

    def is_current(self, run: Run) -> bool:
        file = self.file(run)
        return is_finished(run.folder) and file.exists() and has_origin(file.with_suffix(".json"), self.origin)

    def making(self, run: Run) -> AbstractContextManager[None]:
        return recording(self.file(run).with_suffix(".json"), self.origin)

    def _stimuli_identity(self) -> str | None:
        if not self.needs_real_stimuli:
            return None
        source = self.plan.source("cue_conflict")
        try:
            return identity(source) if source else self.plan.study.downloads.cue_conflict.md5 or PUBLISHED
        except (UserError, OSError):
            return "unreadable"  # an error only if a job needs them; see guards.check_stimuli


def kinds_of(study: Study) -> dict[str, Kind]:
    return MEASUREMENTS | {name: Kind(own.function, reads="images") for name, own in study.measurements.items()}


@cache
def measurements_of(plan: Plan, dataset: str) -> dict[str, Measurement]:
    return {name: Measurement(plan, dataset, name, kind) for name, kind in kinds_of(plan.study).items()}
