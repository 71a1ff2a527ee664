"""What each of a study's sources holds, in a line."""

from divnorm.data.layouts.listing import some
from divnorm.errors import UserError
from divnorm.results.manifest import read_manifest
from divnorm.results.plan import Plan
from divnorm.spec.datasets import size_in_words
from divnorm.workflow.costs import GUESSED_SIZE
from divnorm.workflow.preflight import survey_of


def describe(plan: Plan, name: str) -> str:
    dataset = plan.datasets[name].dataset
    if manifest := read_manifest(plan.packed(name)):
        counts = (split.images for split in manifest.splits.values())
        return f"packed in {plan.packed(name)}. {_contents(plan, name, manifest.classes, *counts)}"
    if dataset.generated:
        return "will be generated."
    if download := plan.download(name):
        return f"{plan.archive(name)}, downloaded from {download.url} if need be."
    if not plan.source(name):
        return "no source is set."
    try:
        found = survey_of(plan, name)
    except (UserError, OSError):
        return "its source cannot be used."
    contents = _contents(plan, name, found.classes, found.training_images, found.validation_images)
    guess = (
        f" Until it is packed, the estimates assume {GUESSED_SIZE[1]:,} training images."
        if not dataset.full_size
        else ""
    )
    return f"{found.layout} in {found.place}. {contents}{guess}"


def _contents(plan: Plan, name: str, classes: list[str] | None, train: int | None, validation: int | None) -> str:
    dataset, size = plan.datasets[name].dataset, (classes and len(classes), train, validation)
    nouns = f"classes ({some(classes)})" if classes else "classes", "training images", "validation images"
    known = [f"{count:,} {noun}" for count, noun in zip(size, nouns, strict=True) if count]
    unknown = [noun for count, noun in zip(size, nouns, strict=True) if not count]
    sentences = [f"{', '.join(known)}."] if known else []
    if unknown:
        sentences.append(f"Packing will count the {' and '.join(unknown)}, which takes too long here.")
    if (whole := dataset.full_size) and any(count and count != usual for count, usual in zip(size, whole, strict=True)):
        sentences.append(f"The complete {dataset.title} has {size_in_words(whole)}.")
    return " ".join(sentences)
