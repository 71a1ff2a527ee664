"""What the rules of the first release call. Folders that its `divnorm init` made still have those rules.

No other module uses this one. The rules took the graph from the package, so the two tables stay as they were then.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import typer
from snakemake.io import ancient

from divnorm.claims.sources import SOURCES
from divnorm.files import write_text
from divnorm.report.captions import CAPTIONS
from divnorm.results.manifest import read_manifest
from divnorm.results.output import is_current
from divnorm.results.plan import Plan
from divnorm.results.record import is_finished
from divnorm.results.run import Run
from divnorm.spec.families import FAMILIES, Choice, Selection, all_but_lrn, everything, exactly, family, or_pretrained
from divnorm.spec.fields import PARTS, PaperPart
from divnorm.workflow import costs, job, labels, stimuli
from divnorm.workflow.code_hash import Code
from divnorm.workflow.frozen import frozen_study
from divnorm.workflow.logs import as_job, plain_errors
from divnorm.workflow.receipts import Receipts
from divnorm.workflow.resources import resources
from divnorm.workflow.session import Session
from divnorm.workflow.sources import sources_of


class _Measuring(NamedTuple):
    function: str
    reads: str = "images"
    cost: Callable[..., costs.Cost] = costs.one_pass


class _Drawing(NamedTuple):
    function: str
    selection: Selection
    options: dict[str, str] = {}  # noqa: RUF012 (never changed)


def _figures(first: int, function: str, part: PaperPart, names: str, *models: Choice) -> dict[str, _Drawing]:
    selections = [Selection(part, each, tuple(names.split()), function.startswith("sweep")) for each in models]
    return {f"fig{first + n:02d}": _Drawing(f"figures.{function}", each) for n, each in enumerate(selections)}


_OF_WEIGHTS = "filters", "radial_power", "circular_variance", "correlation", "correlation_by_filter"
_MEASURING = {
    **{name: _Measuring(f"divnorm.measure.{name}:measure", "weights") for name in _OF_WEIGHTS},
    **{name: _Measuring(f"divnorm.measure.{name}:measure") for name in ("gini", "activity")},
    "attacks": _Measuring("divnorm.measure.attacks:measure", cost=costs.attacks),
    "shape_bias": _Measuring("divnorm.measure.shape_bias:measure", "stimuli"),
    "manifolds_relu": _Measuring("divnorm.measure.mean_field:at_relus", cost=costs.manifolds),
    "manifolds_other": _Measuring("divnorm.measure.mean_field:at_other_operations", cost=costs.manifolds),
    "manifolds_simulated": _Measuring("divnorm.measure.simulation:measure", cost=costs.simulation),
}
_FOUR = ("divisive",), (), ("divisive", "batch"), ("batch",)
_FAMILIES, _SWEPT = [family(name) for name in FAMILIES], [exactly(("divisive", name)) for name in FAMILIES]
_ATTACKED = Selection("imagenet", everything, ("attacks",))
_DRAWING = {
    "table1": _Drawing("report.accuracy_table:write", Selection("imagenet")),
    "table2": _Drawing("report.accuracy_table:write", Selection("cifar100")),
    **_figures(1, "learning_curves:by_model", "cifar100", "", everything),
    **_figures(2, "fourier:radial_power", "imagenet", "radial_power", all_but_lrn),
    **_figures(3, "filters:by_channel", "imagenet", "filters", *map(exactly, _FOUR[:2])),
    **_figures(5, "manifolds:at_relus", "imagenet", "manifolds_relu", exactly(*_FOUR)),
    **_figures(6, "sparsity:gini", "cifar100", "gini", all_but_lrn),
    **_figures(7, "sweep:accuracy", "cifar100", "", *_SWEPT),
    **_figures(10, "sweep:parameters", "cifar100", "", *_SWEPT),
    **_figures(13, "manifolds:by_operation", "imagenet", "manifolds_relu manifolds_other", *_FAMILIES),
    **_figures(16, "simulation:compare", "imagenet", "manifolds_relu manifolds_simulated", exactly(*_FOUR)),
    **_figures(17, "activity:distributions", "cifar100", "activity", *_FAMILIES),
    **_figures(20, "filters:in_colour", "imagenet", "filters", *map(exactly, _FOUR)),
    **{
        f"fig{number}": _Drawing("figures.attacks:curves", _ATTACKED, {"attack": name})
        for number, name in enumerate(("pgd", "fgsm", "noise"), 24)
    },
    **_figures(27, "shape_bias:by_category", "imagenet", "shape_bias", or_pretrained(family("batch"))),
    **_figures(28, "correlation:by_distance", "imagenet", "correlation", *_FAMILIES),
    **_figures(31, "orientation:violins", "imagenet", "circular_variance", all_but_lrn),
}
_SUFFIXES = {"tables": ".md .tex .csv", "figures": ".png .pdf .csv", "report": ".html"}
ALL_FIGURES = (*_DRAWING, "claims", "report")


class _Receipts(Receipts):
    """Beside the runs and the packed sets, and there only if those are."""

    def run(self, run_id: str) -> str:
        return f"{self._plan.study.results_dir}/runs/{run_id}/receipt.json"

    def data(self, dataset: str, run: Run | None = None) -> str:
        return f"{self._plan.packed(dataset)}.receipt.json"

    def refresh(self) -> None:
        gone = [self.run(run.id) for run in self._plan.runs.values() if not is_finished(run.folder)]
        gone += [self.data(name) for name in self._plan.datasets if not read_manifest(self._plan.packed(name))]
        for receipt in gone:
            Path(receipt).unlink(missing_ok=True)


class Wiring(Session):
    _RECEIPTS = _Receipts

    def __init__(self, workflow: Any) -> None:
        super().__init__(workflow, workflow.is_main_process and workflow.config_settings.overwrite_config)
        self.study = self._settings()
        self.kinds = _MEASURING | {name: _Measuring(own.function) for name, own in self.study.measurements.items()}
        self.drawings: dict[str, _Drawing] = {}
        self.targets: dict[str, list[str]] = {"claims": ["claims"], "report": ["report"]}
        self._add_targets()
        asked = partial(resources, self.plan, warning=False)
        self.resources = SimpleNamespace(
            pack=partial(asked, costs.packing, gpu=False),
            train=partial(asked, costs.training, gpu=True, warning=True),
            measure=lambda name, kind: asked(kind.cost, gpu=name == "attacks"),
        )

    @property
    def command(self) -> str:
        return self._python("divnorm.workflow.wiring")

    def measurement_names(self) -> list[str]:
        return list(self.kinds)

    def rule_name(self, measurement: str) -> str:
        return f"my_{measurement}" if measurement in self.study.measurements else measurement

    def pack_inputs(self, wildcards: Any) -> list[Path]:
        needed = self.plan.download(wildcards.dataset) and not self._checks.is_packed(wildcards.dataset)
        return [self.plan.archive(wildcards.dataset)] if needed else []

    def train_inputs(self, wildcards: Any) -> list[str]:
        run = self.plan.run_at(wildcards.run)
        with plain_errors():
            return [] if self._checks.record(run) else [self._receipts.data(run.dataset)]

    def measure_inputs(self, name: str, wildcards: Any) -> list[str]:
        run, reads, forced = self.plan.run_at(wildcards.run), self.kinds[name].reads, self._workflow.dag_settings
        wanted = self._measurement(name, run)
        with plain_errors():
            due = self._checks.is_due(run, run.folder / wanted.file, wanted.code)
        needs = [self._receipts.run(run.id)]
        needs += [self._receipts.data(run.dataset)] if reads == "images" else []
        needs += (
            [str(stimuli.location(self.plan, run))]
            if reads == "stimuli" and stimuli.are_downloaded(self.plan, run)
            else []
        )
        needs = [ancient(path) for path in needs if due or forced.forceall or forced.forcerun or Path(path).exists()]
        return [*needs, self._signal(run.folder / wanted.file if due and self._plans else None)]

    def product_inputs(self, name: str) -> dict[str, Any]:
        outputs, inputs, settings = self.outputs(name), self._inputs(name), self._workflow.dag_settings
        forced = {*settings.forcerun, *(settings.targets if settings.forcetargets else ())}
        forced |= set(ALL_FIGURES) if "all_figures" in forced else set()
        with plain_errors():
            stale = (
                self._plans and outputs[0].exists() and not is_current(outputs, self._params(name), sources_of(inputs))
            )
            stale = stale or any(name in self.targets.get(target, ()) for target in forced)
            runs = [run for selection in self._selections(name) for run in self._ready(selection)]
            return {"stamp": self._signal(outputs[0] if stale else None), "results": inputs + self._unconfirmed(runs)}

    def files_of(self, *targets: str) -> list[Path]:
        return [path for target in targets for name in self.targets[target] for path in self.outputs(name)]

    def all_measurements(self) -> list[str]:
        names = ["report", *(name for own in self.study.measurements for name in self.targets[f"measure_{own}"])]
        selections = [each for name in names for each in self._selections(name) if each.measurements]
        return list(dict.fromkeys(path for selection in selections for path in self._files(selection)))

    def receipts(self) -> list[str]:
        return [self._receipts.run(run) for run in self.plan.runs]

    def outputs(self, name: str) -> list[Path]:
        suffixes = _SUFFIXES.get(name.partition("/")[0], ".csv").split()
        return [self.plan.outputs / f"{name}{suffix}" for suffix in suffixes]

    def draw(self, name: str) -> None:
        from divnorm.workflow.draw import draw

        draw(self.outputs(name), self._params(name), sources_of(self._inputs(name)))

    def _add_targets(self) -> None:
        def add(target: str, name: str, drawing: _Drawing, part: str) -> list[str]:
            dataset = self.study.dataset_in(part)
            selection = replace(drawing.selection, part=part)
            self.drawings[name.format(dataset)] = drawing._replace(selection=selection)
            return self.targets.setdefault(target, [name.format(dataset)] if dataset else [])

        for name, drawing in _DRAWING.items():
            add(name, f"{'figures' if name.startswith('fig') else 'tables'}/{name}", drawing, drawing.selection.part)
            for part in PARTS if name.startswith("fig") and not drawing.selection.sweep else ():
                add(f"{name}_{part}", f"figures/{{}}/{name}", drawing, part)
        for name in self.kinds:
            selections = [*SOURCES.values(), *(drawing.selection for drawing in _DRAWING.values())]
            own = self.study.measurements.get(name)
            usual = (
                own.datasets
                if own
                else [each.part for each in selections if name in each.measurements and not each.repeat]
            )
            drawing = _Drawing("report.gather:write", Selection("cifar100", everything, (name,)))
            files = {part: add(f"measure_{name}_{part}", f"measurements/{{}}/{name}", drawing, part) for part in PARTS}
            self.targets[f"measure_{name}"] = [file for part in PARTS if part in usual for file in files[part]]

    def _measurement(self, name: str, run: Run) -> labels.Measurement:
        kind, own = self.kinds[name], self.study.measurements.get(name)
        settings = own.settings if own else self.study.analyses.of(name)
        settings = stimuli.settings(self.plan, run) if kind.reads == "stimuli" else settings
        code = Code(kind.function, ("divnorm.data.images",) if kind.reads == "images" else ())
        return labels.measurement(self.plan, name, code, settings)

    def _selections(self, name: str) -> list[Selection]:
        if name in self.drawings:
            return [self.drawings[name].selection]
        return [*SOURCES.values(), *(drawing.selection for drawing in _DRAWING.values() if name == "report")]

    def _inputs(self, name: str) -> list[str]:
        if name == "report":
            return list(map(str, self.files_of(*ALL_FIGURES[:-1])))
        return list(dict.fromkeys(path for selection in self._selections(name) for path in self._files(selection)))

    def _params(self, name: str) -> dict[str, Any]:
        if name == "claims":
            present = {key: each for key, each in SOURCES.items() if each.is_in(self.study)}
            requests = {key: self._request(key, each) for key, each in present.items()}
            return {"code": str(Code("divnorm.claims.judge:write")), "requests": requests}
        if name == "report":
            runs = [run for selection in self._selections(name) for run in self._ready(selection)]
            contents = labels.contents(self.plan, runs, {key: CAPTIONS[key] for key in _DRAWING if self.targets[key]})
            return {"code": str(Code("divnorm.report.page:write")), "contents": contents}
        function, selection, options = self.drawings[name]
        described = self._request(name.rpartition("/")[2], selection)
        return {"code": str(Code(f"divnorm.{function}")), "labels": described, **options}


def in_job() -> Wiring:
    return Wiring(SimpleNamespace(is_main_process=False))


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.callback()(job.open_log)
app.command()(job.download)


@app.command()
def pack(dataset: str, threads: int = 1) -> None:
    job.pack(dataset, threads)
    write_text(Path(_Receipts(Plan(frozen_study())).data(dataset)), "{}")


@app.command()
def train(run_id: str, threads: int = 1) -> None:
    job.train(run_id, Path(_Receipts(Plan(frozen_study())).run(run_id)), threads)


@app.command()
def measure(name: str, run_id: str, key: str, threads: int = 1) -> None:
    wiring = in_job()
    run = wiring.plan.run_at(run_id)
    code, settings, _ = wiring._measurement(name, run)
    output = run.folder / "measurements" / f"{name}-{key}.csv"
    job.measure(run_id, output, str(code), repr(settings), int(name == "attacks"), threads)


@app.command()
def draw(name: str) -> None:
    in_job().draw(name)


if __name__ == "__main__":
    with as_job():
        app()
