"""The few deviations from the paper that can change a result, in words."""

from collections.abc import Iterator

from divnorm.results.notes import counted, listed
from divnorm.results.plan import Plan, Run
from divnorm.spec.datasets import DATASETS
from divnorm.spec.fields import PARTS
from divnorm.spec.study import Study

PAPERS_ALPHA = 0.1
# Settings of training that have a sentence of their own, or that only say how a run is scored or computed.
_NOT_OTHER = {"epochs", "precision", "training_accuracy", "validation_resize"}


def main_deviations(plan: Plan) -> list[str]:
    study, found = plan.study, []
    for part in PARTS:
        papers = DATASETS[part].title
        if not (dataset := study.dataset_in(part)):
            found.append(f"{papers} is left out, so no claim about it gets a verdict.")
            continue
        title = plan.datasets[dataset].dataset.title
        found += [f"In place of {papers}, the study uses {title}."] * (dataset != part)
        if sizes := list(_sizes(study, part, _trained(plan.main_runs[dataset]))):
            found.append(f"On {title}, {listed(sizes)}.")
    runs = _trained([run for own in plan.main_runs.values() for run in own])
    return [*found, *_sweep(plan), *_training(study, runs)]


def _trained(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.recipe.epochs]


def _sizes(study: Study, part: str, runs: list[Run]) -> Iterator[str]:
    paper = Study()
    if (widths := sorted({run.recipe.network.width for run in runs})) not in ([], [paper.network.width[part]]):
        yield f"each layer has {' or '.join(f'{width:g}' for width in widths)} times the paper's number of channels"
    if (epochs := sorted({run.recipe.epochs for run in runs})) not in ([], [paper.training.epochs[part]]):
        lengths = " or ".join([*map(str, epochs[:-1]), counted(epochs[-1], "epoch")])
        yield f"training lasts {lengths} instead of {paper.training.epochs[part]}"
    if (seeds := len(study.seeds_in(part))) < (papers := len(paper.seeds_in(part))):
        yield f"each model is trained with {counted(seeds, 'seed')} instead of {papers}"


def _sweep(plan: Plan) -> Iterator[str]:
    here, papers = (len(sweep.models) * len(sweep.lam) * len(sweep.k) for sweep in (plan.study.sweep, Study().sweep))
    if not plan.sweep_runs:
        yield "The sweep over the initial λ and k is left out."
    elif here < papers:
        yield f"The sweep over the initial λ and k has {counted(here, 'cell')} instead of {papers}."


def _training(study: Study, runs: list[Run]) -> Iterator[str]:
    alone = [run.recipe.network for run in runs if run.traits.marked == ("divisive",) and run.name == "Divisive"]
    if alphas := sorted({block["alpha"] for network in alone for block in network.divisive or ()} - {PAPERS_ALPHA}):
        yield (
            f"The model Divisive starts α at {' or '.join(f'{alpha:g}' for alpha in alphas)}. From the paper's "
            f"{PAPERS_ALPHA}, it did not learn in our trials."
        )
    if stabilized := list(dict.fromkeys(run.model for run in runs if run.recipe.is_stabilized)):
        yield f"Unlike in the paper, training {listed(stabilized)} uses rescaled initial weights or clipped gradients."
    if any(run.recipe.network.divisive for run in runs):
        yield "The divisive layer keeps λ, α, β and k from turning negative. The paper gives no such bounds."
    if not runs:
        return
    if any(run.recipe.network.conv_init == "he" for run in runs):
        yield (
            "The convolutions start from He's weights, as the paper's text says, but the authors' code does otherwise. "
            "To reproduce the paper's accuracies, run the study authors-code, which follows their code. It came nearer "
            "to those accuracies when we trained NoNorm and Batch both ways, on CIFAR-100 with one seed."
        )
    if study.network.linear_init != "he":
        yield "The fully connected layers start from PyTorch's default weights, where the paper has He's."
    likes, usual = {run.recipe.network.layout for run in runs}, Study().training.model_dump()
    changed = [
        name.replace("_", " ").replace("drop every", "schedule of the learning rate")
        for name, value in study.training.model_dump(exclude=_NOT_OTHER).items()
        if (
            any(value[part] != usual[name][part] for part in likes) if isinstance(value, dict) else value != usual[name]
        )
    ]
    if changed:
        yield f"This study also changes these settings of training: {listed(changed)}."
    yield "The paper does not give its momentum, its weight decay or how it crops images, so these are our choices."
