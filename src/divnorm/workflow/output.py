"""What all of a study's own outputs share: a stamp, an origin, and one job that makes them."""

import zlib
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from divnorm.files import short_hash
from divnorm.workflow.plan import Plan
from divnorm.workflow.stamps import has_origin, recording


class Output(ABC):
    plan: Plan
    name: str  # its path in the study's folder, less the suffix

    @property
    @abstractmethod
    def outputs(self) -> list[Path]: ...

    @abstractmethod
    def inputs(self) -> list[Path]:
        """What Snakemake must bring about first."""

    @abstractmethod
    def sources(self) -> list[Path]:
        """The files whose content it depends on."""

    @abstractmethod
    def code_and_settings(self) -> dict[str, Any]:
        """A hash of each."""

    @abstractmethod
    def make(self) -> None: ...

    @property
    def stamp(self) -> Path:
        return self.plan.outputs / "stamps" / f"{self.name}.json"

    @cached_property
    def wanted(self) -> dict[str, Any]:
        return self.code_and_settings()

    def is_current(self) -> bool:
        """Snakemake alone would miss a run that was deleted, or replaced by one with older file times."""
        return has_origin(self._origin_file, self._origin())

    def making(self) -> AbstractContextManager[None]:
        return recording(self._origin_file, self._origin())

    @property
    def _origin_file(self) -> Path:
        return self.stamp.with_suffix(".origin.json")

    def _origin(self) -> dict[str, Any]:
        return self.wanted | {"results": short_hash([checksum(file) for file in self.sources()])}


def checksum(file: Path) -> int | None:
    return zlib.crc32(file.read_bytes()) if file.exists() else None
