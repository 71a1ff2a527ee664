"""What a row needs to earn a verdict: it must have been able to come out otherwise, for the right reason."""

from collections.abc import Iterable, Iterator
from typing import Any

from divnorm.claims.claim import Claim
from divnorm.claims.evaluate import Finding
from divnorm.claims.sources import SOURCES
from divnorm.results.plan import Plan
from divnorm.results.reader import Results
from divnorm.spec.datasets import DATASETS
from divnorm.spec.recipe import Recipe

ENOUGH_SEEDS = 3
ABOUT_FILTERS = ("spectra", "correlation")  # sources
# What a model is, as against how it was trained.
_OF_THE_MODEL = {"norms", "divisive", "groups", "channels_per_group", "lrn_beta", "lrn_blocks"}


def unmet_conditions(claim: Claim, results: Results, finding: Finding) -> Iterator[str]:
    """Each as a sentence."""
    request, statistic = results.request, claim.statistic
    if request.generated:
        yield "Generated data gives no verdict."
        return
    data, papers = next(iter(results.records.values())).data, DATASETS[request.part]
    if request.dataset != papers.title:
        yield f"No verdict: it is measured on {request.dataset}, which says nothing of {papers.title}."
    elif (len(data.classes), data.training_images, data.validation_images) != papers.full_size:
        yield f"No verdict: these images are not the standard {papers.title}."
    if finding.seeds < ENOUGH_SEEDS:
        yield f"No verdict: it rests on fewer than {ENOUGH_SEEDS} trainings of a model."
    if statistic.compares_models and (unlike := _unlike_settings(claim, results)):
        yield f"No verdict: the models that it compares were trained differently ({', '.join(unlike)})."
    if statistic.quantity.source in ABOUT_FILTERS:
        yield from results.barely_trained(statistic.models)


def can_decide(claim: Claim, plan: Plan) -> bool:
    """As far as the settings tell. Runs may yet fail, and filters stay untrained."""
    source, statistic = SOURCES[claim.statistic.quantity.source], claim.statistic
    runs = [[run for run in plan.select(source) if run.recipe.network.norms == norms] for norms in statistic.models]
    return (
        plan.study.dataset_in(source.part) == source.part
        and all(len({run.seed for run in own}) >= ENOUGH_SEEDS for own in runs)
        and not (statistic.compares_models and _differences([own[0].recipe for own in runs]))
    )


def _unlike_settings(claim: Claim, results: Results) -> list[str]:
    names = {norms: name for name, norms in reversed(results.norms.items()) if norms in claim.statistic.models}
    recipes = {
        run.model: results.records[run.id].settings for run in results.request.runs if run.model in names.values()
    }
    return _differences(recipes.values())


def _differences(recipes: Iterable[Recipe]) -> list[str]:
    first, *others = map(_training_of, recipes)
    return [name for name in first if any(other[name] != first[name] for other in others)]


def _training_of(recipe: Recipe) -> dict[str, Any]:
    settings = recipe.model_dump(exclude={"network", "divisive_weight_decay", "calibrate", "clip_norm"})
    stabilizer = {"the stabilizer": (recipe.calibrate, recipe.clip_norm)}
    return stabilizer | settings | recipe.network.model_dump(exclude=_OF_THE_MODEL)
