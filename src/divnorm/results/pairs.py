"""Which of a study's models the target `comparison` sets against each other."""

from collections.abc import Iterator
from itertools import product

from divnorm.errors import UserError, suggestion
from divnorm.results.plan import Plan
from divnorm.results.run import Run
from divnorm.spec.models import Model
from divnorm.spec.study import Study


def pairs_on(plan: Plan, dataset: str) -> list[tuple[str, str]]:
    """Under `vary`, a pair of plain names stands for one pair under each combination."""
    models = {run.model: run for run in (*plan.main_runs[dataset], *plan.control_runs[dataset])}

    def named(name: str) -> list[Run]:
        return [run for run in models.values() if name.lower() in (run.model.lower(), run.plain_name.lower())]

    pairs = []
    for first, second in plan.study.compare or _with_and_without_divisive(plan.study):
        candidates = list(product(named(first), named(second)))
        pairs += [(one.model, other.model) for one, other in candidates if len(candidates) == 1 or _alike(one, other)]
    return [(first, second) for first, second in dict.fromkeys(pairs) if first != second]


def check_names(plan: Plan) -> None:
    """A model that `only_models` leaves out is known, and its pairs are left out with it."""
    study = plan.study
    runs = [run for each in (*plan.main_runs.values(), *plan.control_runs.values()) for run in each]
    known = dict.fromkeys([*study.models, *(run.model for run in runs)])
    for name in (name for pair in study.compare for name in pair):
        if name.lower() not in map(str.lower, known):
            raise UserError(f"compare: there is no model {name!r}. {suggestion(name, known)}")


def _alike(one: Run, other: Run) -> bool:
    return all(other.varied.get(name, value) == value for name, value in one.varied.items())


def _with_and_without_divisive(study: Study) -> Iterator[tuple[str, str]]:
    models = {name: study.model(name) for name in study.models}
    for name, model in models.items():
        base = Model(model.network, tuple(norm for norm in model.norms if norm.name != "divisive"))
        yield from ((name, other) for other in models if models[other] == base != model)
