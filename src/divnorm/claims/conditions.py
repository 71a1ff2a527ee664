"""Whether a row earns a verdict, and whether the study behind it is as large as the paper's."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from divnorm.claims.claim import Claim, Statistic
from divnorm.claims.evaluate import ClaimEstimate
from divnorm.claims.evidence import EVIDENCE
from divnorm.results.notes import barely_trained
from divnorm.results.plan import Plan
from divnorm.results.reader import Results
from divnorm.spec.datasets import DATASETS
from divnorm.spec.families import Norms, Selection
from divnorm.spec.recipe import Recipe
from divnorm.spec.resolve import recipe
from divnorm.spec.study import Study

ENOUGH_SEEDS = 3
# What a model is, as against how it was trained.
_OF_THE_MODEL = {"norms", "divisive", "groups", "channels_per_group", "lrn_beta", "lrn_blocks"}
FULL, REDUCED, GENERATED = "at the paper's scale", "at reduced scale", "SYNTHETIC data"
SIZES = ("images", "classes", "samples", "dimensions", "points", "steps", "probes", "trials")


def unmet_conditions(claim: Claim, results: Results, estimate: ClaimEstimate) -> Iterator[str]:
    """Each as a sentence."""
    inputs, statistic = results.inputs, claim.statistic
    if inputs.generated:
        yield "Generated data gives no verdict."
        return
    data, papers = next(iter(results.records.values())).data, DATASETS[inputs.part]
    if inputs.dataset != papers.title:
        yield f"No verdict: it is measured on {inputs.dataset}, which says nothing of {papers.title}."
    elif (len(data.classes), data.training_images, data.validation_images) != papers.full_size:
        yield f"No verdict: these images are not the standard {papers.title}."
    if estimate.seeds < ENOUGH_SEEDS:
        yield f"No verdict: it rests on fewer than {ENOUGH_SEEDS} trainings of a model."
    recipes = {run.norms: results.records[run.id].settings for run in reversed(inputs.runs)}
    if unlike := _unlike_settings(statistic, recipes):
        yield f"No verdict: the models that it compares were trained differently ({', '.join(unlike)})."
    if results.is_of_weights:
        yield from barely_trained(results, [run.model for run in inputs.runs if run.norms in statistic.models])


def can_decide(claim: Claim, plan: Plan) -> bool:
    """As far as the settings tell. Runs may yet fail, and filters stay untrained."""
    selection = EVIDENCE[claim.statistic.quantity.evidence]
    runs = plan.select(selection)
    recipes = {run.norms: run.recipe for run in reversed(runs)}
    statistic = claim.statistic
    seeds = [{run.seed for run in runs if run.norms == model} for model in statistic.models]
    return (
        plan.study.dataset_in(selection.part) == selection.part
        and min(map(len, seeds)) >= ENOUGH_SEEDS
        and not _unlike_settings(statistic, recipes)
    )


def _unlike_settings(statistic: Statistic, recipes: Mapping[Norms, Recipe]) -> list[str]:
    if not statistic.compares_models:
        return []
    training = {model: _training_of(recipes[model]) for model in statistic.models}
    pairs = statistic.pairs or tuple(pairwise(statistic.models))
    names = training[statistic.models[0]]
    return [name for name in names if any(training[one][name] != training[other][name] for one, other in pairs)]


def _training_of(recipe: Recipe) -> dict[str, Any]:
    settings = recipe.model_dump(exclude={"network", "divisive_weight_decay", "calibrate", "clip_norm"})
    stabilizer = {"the stabilizer": (recipe.calibrate, recipe.clip_norm)}
    return stabilizer | settings | recipe.network.model_dump(exclude=_OF_THE_MODEL)


def scale_of(results: Results, selection: Selection) -> str:
    """Reduced if the data, the network, the schedule, the runs or an analysis are smaller than the paper's."""
    inputs, paper = results.inputs, Study()
    if inputs.generated:
        return GENERATED
    if not results.records or inputs.dataset == "Imagenette":
        return REDUCED
    record, wanted = next(iter(results.records.values())), recipe(paper, "NoNorm", inputs.part)
    data, cells = record.data, len(paper.sweep.lam) * len(paper.sweep.k)
    runs = cells if selection.sweep else paper.repeat_on_cifar if selection.repeat else len(paper.seeds_in(inputs.part))
    smaller = [
        (len(data.classes), data.training_images, data.validation_images) != inputs.full_size,
        record.settings.network.width < wanted.network.width,
        record.settings.epochs < wanted.epochs,
        len(results.records) < runs * len(results.traits),
        *(_is_smaller(name, each.settings, paper) for name, each in inputs.measurements.items()),
    ]
    return REDUCED if any(smaller) else FULL


def _is_smaller(measurement: str, settings: Mapping[str, Any], paper: Study) -> bool:
    """None stands for no limit."""
    usual = paper.analyses.of(measurement)
    return any((settings[name] or math.inf) < (usual[name] or math.inf) for name in SIZES if name in usual)
