"""The sentences that say which runs a table or figure rests on, and what a reader should know about them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from divnorm.nn.architecture import BUILT_IN_NETWORKS
from divnorm.results.inputs import RunRef
from divnorm.results.reader import Results

SYNTHETIC = "SYNTHETIC DATA: a test of the workflow, which says nothing about the paper."
TRAINED_ALIKE = "trained with the same precision and device"  # the report knows such notes by these words
UNTRAINED_ABOVE = 0.99
PAPERS_STEPS = {"cifar100": 90 * 391, "imagenet": 90 * 10_010}  # in batches of 128
# The names of the models that a sentence is about. None is all.
Among = Collection[str] | None


def warnings_of(results: Results) -> list[str]:
    """What must not be overlooked. Figures show these in red."""
    warnings = [SYNTHETIC] if results.inputs.generated else []
    if (planned := results.inputs.planned_runs) not in (None, len(results.records)):
        warnings.append(f"PARTIAL: from the {len(results.records)} of {planned} runs that are ready so far.")
    if left_out := results.inputs.without_weights:
        models = ", ".join(f"{count} of {model}" for model, count in left_out.items())
        warnings.append(
            f"LEFT OUT: {counted(sum(left_out.values()), 'run')} with neither this measurement nor the weights to make "
            f"it ({models})."
        )
    return [*warnings, *(barely_trained(results) if results.is_of_weights else ())]


def notes_of(results: Results, *, failed_count: bool = False) -> list[str]:
    """With `failed_count`, the runs that failed to learn are among the numbers, and only diverged ones are missing."""
    trained = [record for record in results.records.values() if record.settings.epochs]
    learned = f"{sum(record.status == 'learned' for record in trained)} of {len(trained)} runs learned."
    return [
        f"Study “{results.inputs.study}”: {_scale(results)}.",
        *(
            [learned]
            if trained or not (results.pretrained or results.lesions or results.inputs.without_weights)
            else []
        ),
        *(f"{model} is {results.traits[model].network}, which was trained elsewhere." for model in results.pretrained),
        *about_lesions(results),
        *failures(results, failed_count=failed_count),
        *stabilized(results),
        *mixed_arithmetic(results),
        *older_code(results),
    ]


def about_lesions(results: Results) -> Iterator[str]:
    if results.lesions:
        yield "A lesion edits a trained network and estimates any batch norm's statistics again. Nothing is retrained."
    for model in results.lesions:
        if count := _overflows(results, model):
            yield (
                f"The outputs of {model} are not finite for some images in {counted(count, 'run')}. Those images count "
                "as wrong, and such a run has an accuracy but no measurement."
            )


def _overflows(results: Results, model: str) -> int:
    """Only a lesion can diverge and still have an accuracy."""
    records = [results.records[run.id] for run in results.inputs.runs if run.model == model]
    return sum(record.status == "diverged" and record.validation_accuracy is not None for record in records)


def failures(results: Results, among: Among = None, *, failed_count: bool = False) -> Iterator[str]:
    used = ("learned", "failed_to_learn") if failed_count else ("learned",)
    for model in (model for model in results.traits if among is None or model in among):
        if failed_count and _overflows(results, model):
            continue
        counts = results.statuses(model)
        if lost := [f"{count} {status.replace('_', ' ')}" for status, count in counts.items() if status not in used]:
            left = sum(counts[status] for status in used)
            outcome = f"has {left} of {counts.total()} runs" if left else "is missing"
            yield f"{model} {outcome}: {', '.join(lost)}."


def stabilized(results: Results, among: Among = None) -> Iterator[str]:
    """The stabilizer changes the paper's recipe, which no reader should miss."""
    recipes = {run.model: results.records[run.id].settings for run in _chosen(results.inputs.runs, among)}
    by_means = defaultdict(list)
    for model, recipe in recipes.items():
        means = {"calibrated initial weights": recipe.calibrate, "clipped gradients": recipe.clip_norm}
        if recipe.is_stabilized:
            by_means[" and ".join(name for name in means if means[name])].append(model)
    if clauses := [f"{', '.join(models)} had {means}" for means, models in by_means.items()]:
        yield f"Unlike in the paper, {'; '.join(clauses)}."


def mixed_arithmetic(results: Results, among: Among = None) -> Iterator[str]:
    """Models are compared within a seed, so a difference between them includes any effect of their arithmetic."""
    seeds_by_clause = defaultdict(list)
    for seed in results.seeds_trained_unlike(among):
        models = defaultdict(list)
        for run in _chosen(results.learned, among):
            if run.seed == seed and not run.traits.pretrained:
                models[results.records[run.id].arithmetic].append(run.model)
        *few, most = sorted(models, key=lambda way: len(models[way]))
        names = {way: listed(list(dict.fromkeys(models[way]))) for way in few}
        names[most] = "the others" if len(models[most]) > 1 else models[most][0]
        seeds_by_clause[", and ".join(f"{names[way]} in {way}" for way in names)].append(str(seed))
    if clauses := [
        f"on seed{'s' * (len(seeds) > 1)} {listed(seeds)}, {clause}" for clause, seeds in seeds_by_clause.items()
    ]:
        yield f"Not all were {TRAINED_ALIKE}: {'; '.join(clauses)}."


def older_code(results: Results) -> Iterator[str]:
    for name, wanted in results.inputs.measurements.items():
        codes = [
            {results.code_that_measured(run, file) for file in results.files(run, name).values()}
            for run in results.learned
        ]
        if older := sum(own != {wanted.code} for own in codes):
            yield (
                f"The code of {name} has changed since it measured {counted(older, 'run')}, which cannot be "
                "measured again without the weights."
            )


def barely_trained(results: Results, among: Among = None) -> Iterator[str]:
    """A sentence if the first layer's filters may still be their initial noise."""
    records = [results.records[run.id] for run in _chosen(results.learned, among) if not run.traits.pretrained]
    likeness = [record.likeness_to_initial_filters for record in records]
    if (most := max(filter(None, likeness), default=0)) > UNTRAINED_ABOVE:
        yield f"The filters are barely trained: the first layer's correlate at up to {most:.4f} with their start."
    elif None in likeness:  # not recorded; only the paper's own length of training is known to be enough
        settings, images = records[0].settings.as_trained, records[0].data.training_images
        steps = settings.epochs * settings.steps_per_epoch(images)
        if steps < (papers := PAPERS_STEPS[settings.network.layout]):
            yield f"The filters may be barely trained, after {steps:,} steps of the paper's {papers:,}."


def about_training_accuracy(results: Results) -> Iterator[str]:
    trained = [record for record in results.records.values() if not record.pretrained]
    if any(record.settings.training_accuracy == "running" for record in trained):
        yield "Training accuracy is the mean over an epoch's steps, with dropout and augmentation."


def disjoint_samples(results: Results) -> int:
    """How many of the first manifold samples share no image, in a class of average size."""
    settings, data = results.inputs.measurements["manifolds_relu"].settings, next(iter(results.records.values())).data
    return int(min(settings["samples"], max(1, data.training_images // len(data.classes) // settings["images"])))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """
    >>> listed(["5"]), listed(["5", "6", "7"])
    ('5', '5, 6 and 7')
    """
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def title_of(target: str) -> str:
    """
    >>> title_of("fig06"), title_of("table2"), title_of("mine")
    ('Figure 6', 'Table 2', 'mine')
    """
    return re.sub(r"^fig0*(?=\d+$)", "Figure ", re.sub(r"^table(?=\d+$)", "Table ", target))


def _chosen(runs: list[RunRef], among: Among) -> list[RunRef]:
    return [run for run in runs if among is None or run.model in among]


def _scale(results: Results) -> str:
    inputs = results.inputs
    if not results.records:
        return inputs.dataset
    data = next(iter(results.records.values())).data
    size = len(data.classes), data.training_images, data.validation_images
    standard = "" if inputs.full_size in (None, size) else "NOT the standard set: "
    about = f"{inputs.dataset} ({standard}{size[0]:,} classes, {size[1]:,} training and {size[2]:,} validation images)"
    if not (recipes := [record.settings.as_trained for record in results.records.values() if not record.pretrained]):
        return about
    trained = [model for model in results.traits if model not in results.pretrained]
    seeds = [len({run.seed for run in inputs.runs if run.model == model}) for model in trained]
    widths = [each.network.width for each in recipes if each.network.network in BUILT_IN_NETWORKS]
    width = f"width {_lower_end(widths)}{max(widths):g}, " if widths else ""
    epochs = [each.epochs for each in recipes]
    length = _lower_end(epochs) + counted(max(epochs), "epoch")
    return f"{about}, {width}{length}, {_lower_end([*seeds, results.seeds])}{counted(results.seeds, 'seed')}"


def _lower_end(values: Collection[float]) -> str:
    return f"{min(values):g} to " if min(values) < max(values) else ""
