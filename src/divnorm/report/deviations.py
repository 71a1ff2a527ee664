"""Where a study departs from the paper, or settles what the paper leaves open. docs/methods.md has the reasons."""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from divnorm.nn.architecture import CANONICAL_NORMS, LOWER_BOUNDS
from divnorm.results.plan import Plan
from divnorm.results.table_files import write_long_table
from divnorm.spec.analyses import SECTIONS_READ, Analyses
from divnorm.spec.fields import PARTS
from divnorm.spec.site import Site
from divnorm.spec.study import Study

SILENT = "not stated"
# What the paper says, for the settings whose default is not simply the paper's. The others are listed once changed.
PAPER = {
    "network.second_filter": "3; the authors' code has 5 in most models",
    "network.groups": "4; the authors' code has groups of 4 channels",
    "network.conv_init": "he; the authors' code has PyTorch's default",
    "network.linear_init": "he",
    "network.lrn_beta": SILENT,
    "network.lrn_blocks": SILENT,
    "divisive.combined.lam": "10; the authors' code has 2 to 20",
    "divisive.combined.alpha": "0.1; the authors' code has 1 with batch or group norm",
    "divisive.combined.beta": "1; the authors' code has 0.5 to 1.5 on ImageNet",
    "divisive.combined.k": "10; the authors' code has 0.5 or 1",
    "divisive.alone.lam": "1; the authors' code has 2 on CIFAR-100 and 20 on ImageNet",
    "divisive.alone.alpha": "0.1; the authors' code has 0.1 on CIFAR-100 and 1 on ImageNet",
    "divisive.alone.beta": "1; the authors' code has 1.5 in one block on ImageNet",
    "divisive.alone.k": "0.5; the authors' code has 1",
    "sweep.alpha_alone": "0.1",
    "training.drop_every": "30 on CIFAR-100; not stated for ImageNet",
    "training.drop_last": SILENT,
    "training.momentum": SILENT,
    "training.weight_decay": SILENT,
    "training.divisive_weight_decay": SILENT,
    "training.augmentation": "resized and flipped",
    "training.validation_resize": "square",
    "training.training_accuracy": SILENT,
    "training.precision": SILENT,
    "packing.short_side": "the original images",
    "packing.jpeg_quality": "the original images",
    "sweep.seeds": SILENT,
    "repeat_on_cifar": "0",
    "analyses.gini.signed": SILENT,
    "analyses.correlation.kind": "called both a correlation and a cosine",
    "analyses.attacks.norms": "L2, under the names of the L∞ attacks",
    "analyses.attacks.images": SILENT,
    "analyses.attacks.points": SILENT,
    "analyses.attacks.steps": SILENT,
}
# Listed once changed too, but their defaults are ours and must not be put in the paper's mouth.
_OURS = (
    "analyses.activity.",
    "analyses.attacks.",
    "analyses.gini.",
    "analyses.manifolds.dimensions",
    "analyses.manifolds.seed",
    "analyses.mean_field.",
    "analyses.simulation.",
    "packing.",
    "stabilizer.",
    "sweep.stabilizer",
)
_NO_EFFECT = {
    *Site.model_fields,
    "name",
    "partial",
    "simulate_on_cifar",
    "keep_epochs",
    "style",
    "sparsity_measure",
    "measurements",
    "figures",
    "compare",
    "pretrained",
}


class Deviation(NamedTuple):
    setting: str
    paper: str
    here: str


BUILT_IN = [
    Deviation("lower bounds of λ, α, β, k", "none", ", ".join(f"{bound:g}" for bound in LOWER_BOUNDS.values())),
    Deviation("validation on CIFAR-100", "with the training transform", "the same, in the mean of ten draws"),
    Deviation("loss", SILENT, "cross-entropy"),
]


def deviations(study: Study, measured: Collection[str] | None = None) -> list[Deviation]:
    """First the settings that differ from those of the `paper` study. None of them is of something that never ran.

    `measured` names the measurements that the study's outputs use, if they are known.
    """
    parts = [part for part in PARTS if any(study.like(own) == part for own in study.parts if study.dataset_in(own))]
    here, usual = (
        dict(_settings(each.model_dump(mode="json", exclude=_NO_EFFECT), parts)) for each in (study, Study())
    )
    changed = [name for name in here if here[name] != usual.get(name)]
    names = dict.fromkeys([*changed, *PAPER])
    paper = {name: SILENT if name.startswith(_OURS) else _text(usual.get(name)) for name in names} | PAPER
    here["analyses.attacks.steps"] = here["analyses.attacks.steps"] or "Foolbox's default"
    rows = [Deviation(name, paper[name], _text(here[name])) for name in names] + BUILT_IN
    unused = tuple(_never_used(Plan(study), measured))
    return [row for row in rows if not row.setting.startswith(unused)]


def _never_used(plan: Plan, measured: Collection[str] | None) -> Iterator[str]:
    """The beginnings of the settings' names."""
    study, datasets = plan.study, [spec.dataset for spec in plan.datasets.values()]
    norms = {run.norms for run in plan.runs.values()}
    divisive = [not set(own).isdisjoint(CANONICAL_NORMS) for own in norms if "divisive" in own]
    is_used = {
        "sweep.": bool(plan.sweep_runs),
        "sweep.alpha_alone": "Divisive" in study.sweep.models,
        "network.lrn_": any("lrn" in own for own in norms),
        "network.groups network.channels_per_group": any("group" in own for own in norms),
        "divisive.combined.": True in divisive,
        "divisive.alone.": False in divisive,
        "training.divisive_weight_decay lower": bool(divisive),
        "packing.short_side packing.jpeg_quality training.validation_resize": any(each.photos for each in datasets),
        "packing.generated_per_class": any(each.generated for each in datasets),
        "repeat_on_cifar validation exceptions.cifar100.": bool(study.dataset_in("cifar100")),
        "exceptions.imagenet.": bool(study.dataset_in("imagenet")),
    }
    yield from (start for starts, used in is_used.items() if not used for start in starts.split())
    if measured is not None:
        read = {section for name in measured for section in SECTIONS_READ.get(name, (name,))}
        yield from (f"analyses.{section}." for section in Analyses.model_fields if section not in read)


def write_latex(path: Path, study: Study, warnings: list[str], measured: Collection[str] | None = None) -> None:
    caption = f"Where the study {study.name} departs from the paper's text or its authors' code, or the text is silent."
    rows = [[row.setting, row.here, row.paper] for row in deviations(study, measured)]
    write_long_table(path, " ".join([*warnings, caption]), {"Setting": 0.36, "This study": 0.26, "Paper": 0.38}, rows)


def _settings(section: dict[str, Any], parts: Sequence[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in sorted(section.items()):
        by_dataset = isinstance(value, dict) and value.keys() >= set(PARTS) and key != "exceptions"
        if by_dataset:  # the paper says nothing of a data set that the study adds
            value = {part: value[part] for part in (PARTS if key == "datasets" else parts)}
        if isinstance(value, dict) and not by_dataset:
            yield from _settings(value, parts, f"{prefix}{key}.")
        elif value is not None or not prefix.startswith("exceptions"):
            yield prefix + key, value


def _text(value: Any) -> str:
    if isinstance(value, dict):
        texts = {key: _text(each) for key, each in value.items()}
        alike = texts.keys() <= set(PARTS) and len(set(texts.values())) == 1
        return next(iter(texts.values())) if alike else ", ".join(f"{key}: {text}" for key, text in texts.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)
