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

    def __str__(self) -> str:
        return f"{self.name}: {self.value:{'d' if isinstance(self.value, int) else '#.3g'}}"


@dataclass(frozen=True)
class BenchmarkResult:
    title: str
    timings: dict[str, Timing]
    ratios: list[Ratio]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def show(self, console: Console) -> None:
        table = Table("", box=None)
        for header in ("median ms", "fastest", "slowest", "peak MB"):
            table.add_column(header, justify="right")
        for name, timing in self.timings.items():
            times = (f"{1000 * seconds:,.1f}" for seconds in (timing.median, timing.fastest, timing.slowest))
            table.add_row(name, *times, f"{timing.peak_bytes / 1e6:,.0f}")
        tables = [table] if self.timings else []
        console.print(f"\n{self.title}", *tables, *(f" {ratio}" for ratio in self.ratios), sep="\n")
