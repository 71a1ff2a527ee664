"""The benchmarks of the layer and of training."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from divnorm.bench import tasks
from divnorm.bench.result import BenchmarkResult, Ratio
from divnorm.bench.timing import Task, Timing, time_in_turns
from divnorm.data.pack import pack
from divnorm.data.shapes import CLASSES
from divnorm.nn.architecture import LAYOUTS, convolutions, network_size
from divnorm.spec.fields import PaperPart
from divnorm.spec.recipe import Recipe
from divnorm.spec.resolve import recipe
from divnorm.spec.study import Study

GENERATED = {"cifar100": "shapes32", "imagenet": "shapes224"}
VARIANTS: dict[str, dict[str, Any]] = {
    "exponent 1.5": {"exponent": 1.5},
    **{pool: {"pool": pool} for pool in ("ring", "sheet", "cube", "all", "learned")},
    "surround 5": {"surround": 5},
}


@dataclass(frozen=True)
class TrainingBenchmarks:
    machine: tasks.Machine
    precision: str
    repeats: int
    network: PaperPart
    batch_size: int
    widths: tuple[float, ...]  # the first is that of the comparisons with the direct form
    direct: bool = True  # whether steps are compared with it

    def layer(self) -> Iterator[BenchmarkResult]:
        blocks = convolutions(LAYOUTS[self.network], self.widths[0], 3)
        shapes = [(self.batch_size, block.channels, block.size, block.size) for block in blocks]
        builders = {
            kind: partial(tasks.layers, self.machine, kind, shapes) for kind in ("fused", "banded", "batch", "direct")
        }
        times = self._time(builders)
        fused, direct = times["fused"], times["direct"]
        kept = fused.facts["kept_bytes"] / direct.facts["kept_bytes"]
        ratios = [
            Ratio("direct over fused", direct.median / fused.median),
            Ratio("memory kept for backward, fused over direct", kept),
            Ratio("fused over batch norm", fused.median / times["batch"].median),
        ]
        yield BenchmarkResult(
            self._title("The five layers, forward and backward", self.widths[0], "float32"), times, ratios
        )

        count, channels, height, width = shapes[-1]
        fused_on = partial(tasks.layers, self.machine, "fused")
        times = self._time(
            {
                "λ = 10": partial(fused_on, shapes[-1:]),
                "λ = 100": partial(fused_on, shapes[-1:], 100.0),
                "10 x channels": partial(fused_on, [(count, 10 * channels, height, width)]),
            }
        )
        usual, far, wide = (each.median / each.facts["activations"] for each in times.values())
        ratios = [
            Ratio("λ = 100 over λ = 10", far / usual),
            Ratio("per activation, at 10 times the channels", wide / usual),
        ]
        yield BenchmarkResult(self._title("The fifth layer, fused", self.widths[0], "float32"), times, ratios)

    def variants(self) -> Iterator[BenchmarkResult]:
        blocks = convolutions(LAYOUTS[self.network], self.widths[0], 3)
        shapes = [(self.batch_size, block.channels, block.size, block.size) for block in blocks]
        banded = partial(tasks.layers, self.machine, "banded", shapes)
        times = self._time({"banded": banded} | {name: partial(banded, **each) for name, each in VARIANTS.items()})
        ratios = [Ratio(f"{name} over banded", times[name].median / times["banded"].median) for name in VARIANTS]
        yield BenchmarkResult(
            self._title("The five layers' variants, forward and backward", self.widths[0], "float32"), times, ratios
        )

    def steps(self) -> Iterator[BenchmarkResult]:
        for width in self.widths:
            plain, divisive = self._recipe("Batch", width), self._recipe("DivisiveBatch", width)
            builders: dict[str, Callable[..., Task]] = {
                "Batch": partial(tasks.step, self.machine, plain, self.precision),
                "DivisiveBatch": partial(tasks.step, self.machine, divisive, self.precision, "fused"),
                "matrix product": partial(tasks.matrix_product, self.machine, self.precision),
            }
            if self.machine.device == "cuda":
                builders["DivisiveBatch, no graph"] = partial(builders["DivisiveBatch"], cuda_graph=False)
            if width == self.widths[0] and self.direct:
                builders["DivisiveBatch, direct"] = partial(tasks.direct_step, self.machine, divisive)
                if self.precision != "float32":
                    builders["DivisiveBatch, float32"] = partial(tasks.step, self.machine, divisive, "float32", "fused")
            times = self._time(builders)
            title = self._title("A step of training", width, self.precision)
            yield BenchmarkResult(title, times, list(self._step_ratios(times, width)))

    def _step_ratios(self, times: dict[str, Timing], width: float) -> Iterator[Ratio]:
        ours, batch, product = (times[name] for name in ("DivisiveBatch", "Batch", "matrix product"))
        yield Ratio("DivisiveBatch over Batch", ours.median / batch.median)
        layout = LAYOUTS[self.network]
        first, forward = convolutions(layout, width, 3)[0].flops, network_size(layout, width, 3, layout.classes).flops
        flops = self.batch_size * (3 * forward - first)  # the images need no gradient
        share = flops / batch.median / (product.facts["flops"] / product.median)
        yield Ratio("Batch's arithmetic over the matrix product's rate", share)
        if eager := times.get("DivisiveBatch, no graph"):
            yield Ratio("without a CUDA graph over with one", eager.median / ours.median)
        if direct := times.get("DivisiveBatch, direct"):
            in_float32 = times.get("DivisiveBatch, float32", ours)
            yield Ratio("direct over ours in float32", direct.median / in_float32.median)
            if in_float32 is not ours:
                yield Ratio("direct over ours in bfloat16", direct.median / ours.median)

    def counts(self) -> Iterator[BenchmarkResult]:
        """In a small network, which has as many operations, and in which a CPU takes the same way as a GPU."""
        if self.network != "cifar100":
            return
        small = replace(self, batch_size=8)
        recipes = [small._recipe(model, 0.05) for model in ("Batch", "DivisiveBatch")]
        with tempfile.TemporaryDirectory() as folder:
            pack(recipes[0].data, None, packed := Path(folder, "packed"))
            (augmentation, batch), (_, divisive) = (
                tasks.launches(self.machine, each, self.precision, packed) for each in recipes
            )
        counts = [
            Ratio("augmentation", augmentation),
            Ratio("step of Batch", batch),
            Ratio("step of DivisiveBatch", divisive),
            Ratio("DivisiveBatch less Batch", divisive - batch),
        ]
        yield BenchmarkResult(
            f"Operations, without views and allocations: cifar100 network, {self.precision}", {}, counts
        )

    def epoch(self) -> Iterator[BenchmarkResult]:
        steps = 100 if self.machine.device == "cuda" else 4
        for width in self.widths:
            settings = self._recipe("DivisiveBatch", width, images=steps * self.batch_size)
            with tempfile.TemporaryDirectory() as folder:
                packed = Path(folder, "packed")
                pack(settings.data, None, packed, threads=self.machine.threads)
                shared = (self.machine, settings, self.precision, packed)
                times = self._time(
                    {
                        "real": partial(tasks.epoch, *shared, Path(folder)),
                        "bare": partial(tasks.bare_epoch, *shared, validate=True),
                        "bare, no validation": partial(tasks.bare_epoch, *shared, validate=False),
                    }
                )
            real, bare, training = (each.median for each in times.values())
            ratios = [
                Ratio("real over bare", real / bare),
                Ratio("the same if validation counts as overhead", real / training),
            ]
            what = f"An epoch of DivisiveBatch, {steps} steps on generated images"
            yield BenchmarkResult(self._title(what, width, self.precision), times, ratios)

    def _recipe(self, model: str, width: float, images: int = 0) -> Recipe:
        """With no learning, so that every repeat does the same work."""
        paper = recipe(Study.model_validate({"datasets": GENERATED}), model, self.network)
        changes = {
            "network": paper.network.model_copy(update={"width": width}),
            "data": paper.data.model_copy(update={"per_class": max(4, images // len(CLASSES))}),
        }
        return paper.model_copy(update=changes | {"epochs": 1, "batch_size": self.batch_size, "learning_rate": 0.0})

    def _time(self, builders: Mapping[str, Callable[[], Task]]) -> dict[str, Timing]:
        return time_in_turns(builders, self.repeats, self.machine.threads)

    def _title(self, what: str, width: float, precision: str) -> str:
        return f"{what}: {self.network} network, width {width:g}, batch {self.batch_size}, {precision}"
