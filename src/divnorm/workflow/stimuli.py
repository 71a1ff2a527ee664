"""Which cue-conflict stimuli a run is shown."""

from functools import cache
from pathlib import Path

from divnorm.data.stimuli import PUBLISHED, identity
from divnorm.errors import UserError
from divnorm.results.plan import Plan, Run
from divnorm.spec.datasets import BLURRED

NAME = "cue_conflict"
STAND_IN = "archived-stimuli.txt"  # an archive names this file as their source. It holds only their identity.


def location(plan: Plan, run: Run) -> Path | None:
    """For networks whose classes may cover the categories. For a user's own photographs, nothing is downloaded."""
    if run.dataset in ("imagenet", BLURRED) or run.recipe.network.pretrained:
        return plan.source(NAME) or plan.archive(NAME)
    return plan.source(NAME) if run.recipe.data.side and run.recipe.data.dataset.photos else None


def are_downloaded(plan: Plan, run: Run) -> bool:
    return bool(location(plan, run) and plan.download(NAME))


def settings(plan: Plan, run: Run) -> dict[str, str | None]:
    return {"stimuli": _identity(plan) if location(plan, run) else None}


def own_identity(plan: Plan) -> str | None:
    """None if the study's measurements would have the same settings with the stimuli that are downloaded."""
    is_usual = _identity(plan) == PUBLISHED and not (plan.source(NAME) and plan.study.own_datasets)
    return None if is_usual else _identity(plan)


@cache
def _identity(plan: Plan) -> str:
    source = plan.source(NAME)
    try:
        if source and source.name == STAND_IN:
            return source.read_text(encoding="utf-8")
        return identity(source) if source else plan.study.downloads.cue_conflict.md5 or PUBLISHED
    except (UserError, OSError):
        return "unreadable"  # an error only if a job needs them; see preflight.check_stimuli
