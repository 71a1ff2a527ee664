"""Which cue-conflict stimuli a run is shown."""

from functools import cache
from pathlib import Path

from divnorm.data.stimuli import PUBLISHED, identity
from divnorm.errors import UserError
from divnorm.results.plan import Plan, Run
from divnorm.spec.datasets import BLURRED

NAME = "cue_conflict"


def location(plan: Plan, run: Run) -> Path | None:
    """For networks whose classes may cover the categories. For a user's own photographs, nothing is downloaded."""
    if run.dataset in ("imagenet", BLURRED) or run.recipe.network.pretrained:
        return plan.source(NAME) or plan.archive(NAME)
    return plan.source(NAME) if run.recipe.data.side and run.recipe.data.dataset.photos else None


def are_downloaded(plan: Plan, run: Run) -> bool:
    return bool(location(plan, run) and plan.download(NAME))


def settings(plan: Plan, run: Run) -> dict[str, str | None]:
    return {"stimuli": _identity(plan) if location(plan, run) else None}


@cache
def _identity(plan: Plan) -> str:
    source = plan.source(NAME)
    try:
        return identity(source) if source else plan.study.downloads.cue_conflict.md5 or PUBLISHED
    except (UserError, OSError):
        return "unreadable"  # an error only if a job needs them; see preflight.check_stimuli
