"""What a study's runs were trained on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from divnorm.results.notes import counted, listed
from divnorm.results.record import Record


def hardware_rows(records: Collection[Record]) -> Iterator[dict[str, Any]]:
    groups = defaultdict(list)
    for record in records:
        hardware = record.hardware
        where = (
            f"{hardware['name']}, threads: {hardware['threads']}" if hardware["device"] == "cpu" else hardware["name"]
        )
        groups[record.settings.data.dataset.title, where, record.precision].append(record)
    for (dataset, where, precision), runs in groups.items():
        yield {
            "dataset": dataset,
            "hardware": where,
            "precision": precision,
            "runs": len(runs),
            "epochs": sum(run.epochs_completed for run in runs),
            "hours": sum(run.seconds for run in runs) / 3600,
            "versions": sorted({f"divnorm {run.versions['divnorm']}, torch {run.versions['torch']}" for run in runs}),
        }


def trained_unlike(records: Collection[Record]) -> str:
    """One caveat for the whole study. Each claim and figure has a sentence of its own, for only its models."""
    trained = [record for record in records if record.settings.epochs]
    ways = Counter(record.arithmetic for record in trained).most_common()
    clauses = [f"{counted(count, 'run')} trained in {way}" for way, count in ways[:1]]
    clauses += [
        f"{_by_seed([each for each in trained if each.arithmetic == way])} trained in {way}" for way, _ in ways[1:]
    ]
    return (
        f"The runs were not all trained alike. {'; '.join(clauses)}. A difference between two models includes any "
        "effect of this."
    )


def _by_seed(records: Collection[Record]) -> str:
    seeds = defaultdict(set)
    for record in records:
        seeds[record.model].add(record.seed)
    models = defaultdict(list)
    for model, own in seeds.items():
        models[tuple(map(str, sorted(own)))].append(model)
    return ", and ".join(f"{listed(names)} (seed{'s' * (len(own) > 1)} {listed(own)})" for own, names in models.items())
