"""Whether a study's stored runs have today's layers. It imports torch only once after each edit of our layers."""

import json
from collections.abc import Iterator
from pathlib import Path

from divnorm.errors import UserError
from divnorm.files import write_json
from divnorm.results.layer_probe import LayerProbe, agree, original_layers
from divnorm.results.plan import Plan
from divnorm.results.record import Record, Start, check_layer_code, check_layer_probe, read_start, weights_name
from divnorm.workflow.code_hash import built_in_layers_hash, own_code_hash
from divnorm.workflow.frozen import STATE


def check_layers(plan: Plan) -> None:
    """Stops if a run has another layer than today's: one of ours by its probe, and a user's by its code."""
    runs = _stored(plan)
    _check_users_layers(plan, runs)
    _check_our_layers(runs)


def check_layers_at_start(plan: Plan) -> Iterator[str]:
    """The same, but a copy of a study without any weights may be redrawn. It gets a notice, and can train nothing."""
    runs = _stored(plan)
    _check_users_layers(plan, runs)
    try:
        _check_our_layers(runs)
    except UserError:
        had_weights = any(isinstance(start, Record) and start.status != "diverged" for start in runs.values())
        if not had_weights or any(any(folder.glob("*.safetensors")) for folder in runs):
            raise
        yield (
            "One of divnorm's layers has been edited, but the edit cannot take effect: the study's runs were trained "
            f"with another layer, and have no {weights_name()}. Their stored numbers stay in use. To train with "
            "today's layer, set another results_dir."
        )


def _stored(plan: Plan) -> dict[Path, Start]:
    """A run that has saved nothing begins anew, with whatever layers there are then."""
    starts = {run.folder: read_start(run.folder) for run in plan.runs.values()}
    return {
        folder: start
        for folder, start in starts.items()
        if start and (isinstance(start, Record) or any(folder.glob("resume*.safetensors")))
    }


def _check_users_layers(plan: Plan, runs: dict[Path, Start]) -> None:
    for folder, start in runs.items():
        today = own_code_hash(start.settings.imported)
        if today and start.layer_code and start.layer_code not in plan.study.same_layer_code:
            check_layer_code(folder, start.layer_code, "today's", today)


def _check_our_layers(runs: dict[Path, Start]) -> None:
    if names := {name for start in runs.values() for name in start.layers}:
        today = todays_probe(names)
        for folder, start in runs.items():
            check_layer_probe(folder, start, today)


def has_todays_layers(start: Start) -> bool:
    """Of those that are built in."""
    today = todays_probe(set(start.layers))
    return all(agree(numbers, today[name]) for name, numbers in start.layers.items())


def todays_probe(names: set[str]) -> LayerProbe:
    """Of at least these layers. It is cached under the hash of their code."""
    code, original = built_in_layers_hash(), original_layers()
    cache, known = STATE / "probes" / f"{code}.json", dict(original["probe"]) if code == original["code"] else {}
    known |= json.loads(cache.read_bytes()) if cache.exists() else {}
    if lacking := names - known.keys():
        from divnorm.networks.probe import probe_layers

        write_json(cache, known := known | probe_layers(lacking))
    return known
