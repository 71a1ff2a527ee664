"""What a benchmark found, as a table or as JSON."""

from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Console
from rich.table import Table

from divnorm.bench.timing import Timing


@dataclass(frozen=True)
class Ratio:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.value >= self.at_least
        return None if self.at_most is None else self.value <= self.at_most

    def __str__(self) -> str:
        target = f"at least {self.at_least}" if self.at_most is None else f"at most {self.at_most}"
        verdict = "" if self.met is None else f"  (target: {target}; {'met' if self.met else 'MISSED'})"
        return f"{self.name}: {self.value:{'d' if isinstance(self.value, int) else '#.3g'}}{verdict}"


@dataclass(frozen=True)
class BenchmarkResult:
    title: str
    timings: dict[str, Timing]
    ratios: list[Ratio]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"ratios": [asdict(ratio) | {"met": ratio.met} for ratio in self.ratios]}

    def show(self, console: Console) -> None:
        table = Table("", box=None)
        for header in ("median ms", "fastest", "slowest", "peak MB"):
            table.add_column(header, justify="right")
        for name, timing in self.timings.items():
            times = (f"{1000 * seconds:,.1f}" for seconds in (timing.median, timing.fastest, timing.slowest))
            table.add_row(name, *times, f"{timing.peak_bytes / 1e6:,.0f}")
        tables = [table] if self.timings else []
        console.print(f"\n{self.title}", *tables, *(f" {ratio}" for ratio in self.ratios), sep="\n")
