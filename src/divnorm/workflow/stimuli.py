"""Which cue-conflict stimuli a run is shown."""

from functools import cache
from pathlib import Path

from divnorm.data.stimuli import PUBLISHED, identity
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.results.run import Run

NAME = "cue_conflict"


def location(plan: Plan, run: Run) -> Path | None:
    """No other real data set than ImageNet has classes in all of their categories."""
    return plan.source(NAME) or plan.archive(NAME) if run.dataset == "imagenet" else None


def are_downloaded(plan: Plan, run: Run) -> bool:
    return bool(location(plan, run) and plan.download(NAME))


@cache
def settings(plan: Plan, dataset: str) -> dict[str, str | None]:
    source = plan.source(NAME)
    if dataset != "imagenet":
        return {"stimuli": None}
    try:
        return {"stimuli": identity(source) if source else plan.study.downloads.cue_conflict.md5 or PUBLISHED}
    except (UserError, OSError):
        return {"stimuli": "unreadable"}  # an error only if a job needs them; see guards.check_stimuli
