"""Whether a row earns a verdict, and whether the study behind it is as large as the paper's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from divnorm.claims.claim import Claim
from divnorm.claims.evaluate import ClaimEstimate
from divnorm.claims.evidence import EVIDENCE
from divnorm.results.notes import barely_trained, counted
from divnorm.results.plan import Plan
from divnorm.results.reader import Results
from divnorm.spec.datasets import DATASETS
from divnorm.spec.families import Norms, Selection
from divnorm.spec.recipe import Recipe
from divnorm.spec.resolve import recipe
from divnorm.spec.study import Study

ENOUGH_SEEDS = 3
# Among the names of `Recipe.flat`: what a model is, as against how it was trained, and the stabilizer.
_OF_THE_MODEL = ("norms", "initial_", "divisive_weight_decay", "groups", "channels_per_group", "lrn_")
_STABILIZER = ("calibrate", "clip_norm")
FULL, REDUCED, GENERATED = "at the paper's scale", "at reduced scale", "SYNTHETIC data"
SIZES = ("images", "classes", "samples", "dimensions", "points", "steps", "probes", "trials")


class UnmetCondition(NamedTuple):
    brief: str  # follows the outcome, as in "agrees, on one training"
    sentence: str


def unmet_conditions(
    claim: Claim, results: Results, estimate: ClaimEstimate, all_models: Results
) -> Iterator[UnmetCondition]:
    """A row earns a verdict only if it could have come out otherwise, for the right reason."""
    inputs, models = results.inputs, claim.statistic.models
    if inputs.generated:
        yield UnmetCondition("on generated data", "Generated data gives no verdict.")
        return
    data, papers = next(iter(results.records.values())).data, DATASETS[inputs.part]
    if inputs.dataset != papers.title:
        sentence = f"No verdict: it is measured on {inputs.dataset}, which says nothing of {papers.title}."
        yield UnmetCondition(f"on {inputs.dataset}", sentence)
    elif (len(data.classes), data.training_images, data.validation_images) != papers.full_size:
        yield UnmetCondition("on other images", f"No verdict: these images are not the standard {papers.title}.")
    if estimate.seeds < ENOUGH_SEEDS:
        brief = "on one training" if estimate.seeds == 1 else f"on {estimate.seeds} trainings"
        yield UnmetCondition(brief, f"No verdict: it rests on fewer than {ENOUGH_SEEDS} trainings of a model.")
    recipes = {run.norms: each.records[run.id].settings for each in (all_models, results) for run in each.inputs.runs}
    if others := _other_recipes(models, recipes):
        names = ", ".join(f"{results.name_of(model)} ({', '.join(settings)})" for model, settings in others.items())
        sentence = f"No verdict: trained differently from the study's usual recipe: {names}."
        yield UnmetCondition("with another recipe", sentence)
    if sizes := _other_sizes([recipes[model] for model in models], inputs.part):
        yield UnmetCondition(sizes, f"No verdict: it is measured {sizes}, which is not what the paper trained.")
    if results.is_of_weights:
        for sentence in barely_trained(results, [run.model for run in inputs.runs if run.norms in models]):
            yield UnmetCondition("on barely trained filters", sentence)


def can_decide(claim: Claim, plan: Plan) -> bool:
    """As far as the data sets, the seeds and the recipes tell. Runs may yet fail, and filters stay untrained."""
    selection, models = EVIDENCE[claim.statistic.quantity.evidence], claim.statistic.models
    runs = plan.select(selection)
    recipes = {run.norms: run.recipe for run in (*plan.select(EVIDENCE[selection.part]), *runs)}
    seeds = [{run.seed for run in runs if run.norms == model} for model in models]
    return (
        claim.is_judged
        and selection.is_in(plan.study)
        and plan.study.dataset_in(selection.part) == selection.part
        and min(map(len, seeds)) >= ENOUGH_SEEDS
        and not _other_recipes(models, recipes)
        and not _other_sizes([recipes[model] for model in models], selection.part)
    )


@cache
def _papers_recipe(part: str) -> Recipe:
    return recipe(Study(), "NoNorm", part)


def _other_sizes(recipes: Sequence[Recipe], part: str) -> str:
    """Any width and epochs that are not the paper's. Some effects change their sign with either."""
    papers = _papers_recipe(part)
    widths, lengths = sorted({each.network.width for each in recipes}), sorted({each.epochs for each in recipes})
    sizes = [f"at width {width:g}" for width in widths if width != papers.network.width]
    return " ".join(sizes + [f"after {counted(epochs, 'epoch')}" for epochs in lengths if epochs != papers.epochs])


def _other_recipes(models: Sequence[Norms], recipes: Mapping[Norms, Recipe]) -> dict[Norms, list[str]]:
    """Those that had the stabilizer, or a recipe that no majority of the study's models share; and what differs."""
    found = {}
    for model in models:
        unlike = [names for other in recipes.values() if (names := _training_differences(recipes[model], other))]
        settings = sorted({name for names in unlike for name in names}) if 2 * len(unlike) >= len(recipes) else []
        if recipes[model].is_stabilized:
            settings.append("the stabilizer")
        if settings:
            found[model] = settings
    return found


def _training_differences(one: Recipe, other: Recipe) -> list[str]:
    return [name for name in one.differences_from(other) if not name.startswith(_OF_THE_MODEL + _STABILIZER)]


def scale_of(results: Results, selection: Selection) -> str:
    """Reduced if the data, the network, the schedule, the runs or an analysis are smaller than the paper's."""
    inputs, paper = results.inputs, Study()
    if inputs.generated:
        return GENERATED
    if not results.records or inputs.dataset == "Imagenette":
        return REDUCED
    record, wanted = next(iter(results.records.values())), _papers_recipe(inputs.part)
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
