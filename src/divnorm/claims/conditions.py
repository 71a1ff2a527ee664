"""What a row needs to earn a verdict: it must have been able to come out otherwise, for the right reason."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from divnorm.claims.claim import Claim, Statistic
from divnorm.claims.evaluate import Finding
from divnorm.claims.sources import EVIDENCE
from divnorm.results.notes import barely_trained
from divnorm.results.plan import Plan
from divnorm.results.reader import Results
from divnorm.spec.datasets import DATASETS
from divnorm.spec.families import Norms
from divnorm.spec.recipe import Recipe

ENOUGH_SEEDS = 3
# What a model is, as against how it was trained.
_OF_THE_MODEL = {"norms", "divisive", "groups", "channels_per_group", "lrn_beta", "lrn_blocks"}


def unmet_conditions(claim: Claim, results: Results, finding: Finding) -> Iterator[str]:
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
    if finding.seeds < ENOUGH_SEEDS:
        yield f"No verdict: it rests on fewer than {ENOUGH_SEEDS} trainings of a model."
    recipes = {run.norms: results.records[run.id].settings for run in reversed(inputs.runs)}
    if unlike := _unlike_settings(statistic, recipes):
        yield f"No verdict: the models that it compares were trained differently ({', '.join(unlike)})."
    if results.is_of_weights:
        yield from barely_trained(results, [run.model for run in inputs.runs if run.norms in statistic.models])


def can_decide(claim: Claim, plan: Plan) -> bool:
    """As far as the settings tell. Runs may yet fail, and filters stay untrained."""
    source = EVIDENCE[claim.statistic.quantity.source]
    runs = plan.select(source)
    recipes = {run.norms: run.recipe for run in reversed(runs)}
    statistic = claim.statistic
    seeds = [{run.seed for run in runs if run.norms == model} for model in statistic.models]
    return (
        plan.study.dataset_in(source.part) == source.part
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
