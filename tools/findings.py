"""Writes docs/findings.md and the README's answer, from the templates beside this file and from results/recorded/.

A template states what its words assume with `holds`. So new results stop this script until the words are true again.
"""

import re
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from divnorm import open_study
from divnorm.analysis.statistics import mean_with_interval
from divnorm.files import write_text
from divnorm.spec.load import load_study
from divnorm.spec.published import PUBLISHED

ROOT = Path(__file__).resolve().parent.parent
RECORDED = ROOT / "results/recorded"
AUGMENTED, CLEAN = "validation_accuracy_augmented", "accuracy"
README_ANSWER = re.compile(r"(?<=<!-- tools/findings.py -->\n).*?(?=<!-- end -->)", re.DOTALL)


def generated_files() -> dict[Path, str]:
    pages = Environment(loader=FileSystemLoader(ROOT / "tools/templates"), undefined=StrictUndefined)
    pages.keep_trailing_newline = pages.trim_blocks = True
    pages.filters.update(number=number, interval=interval)
    pages.globals.update(holds=holds, **recorded_numbers())
    answer = pages.get_template("answer.md.jinja").render()
    before, after = README_ANSWER.split((ROOT / "README.md").read_text(encoding="utf-8"))
    return {
        ROOT / "README.md": before + answer + after,
        ROOT / "docs/findings.md": pages.get_template("findings.md.jinja").render(),
    }


def recorded_numbers() -> dict[str, Any]:
    long, pairs, full = (open_study(RECORDED / name) for name in ("long", "batch-pairs", "full-width"))
    both = pd.concat([long.runs, pairs.runs])
    early = pairs.history.query("epoch == 12").rename(columns={"validation_accuracy": CLEAN})
    return {
        "answer": pd.read_csv(RECORDED / "long/answer.csv"),
        "claims": long.claims.set_index("id"),
        "full_claims": full.claims.set_index("id"),
        "full": beside_the_paper(full.runs),
        "full_seeds": full.runs.seed.nunique(),
        "batch_planned": difference(long.runs, "DivisiveBatch", "Batch", CLEAN),
        "batch_five": difference(pairs.runs, "DivisiveBatch", "Batch", CLEAN),
        "batch_all": difference(both, "DivisiveBatch", "Batch", AUGMENTED),
        "batch_early": difference(early, "DivisiveBatch", "Batch", CLEAN),
        "alpha_over_text": difference(long.runs, "DivisiveBatchAlpha1", "DivisiveBatch", AUGMENTED),
        "alpha_over_batch": difference(long.runs, "DivisiveBatchAlpha1", "Batch", AUGMENTED),
        "gratings": compared("gratings").query("contrasts == 'strong'"),
        "corruptions": compared("corruptions").query("quantity == 'relative'"),
    }


def beside_the_paper(runs: pd.DataFrame) -> pd.DataFrame:
    """Each model's mean validation accuracies, and the paper's."""
    ours = runs.groupby("model").agg(augmented=(AUGMENTED, "mean"), clean=(CLEAN, "mean"))
    models = load_study(ROOT / "config", [ROOT / "config/paper.yaml"], with_local=False).models
    norms = (tuple(norm.name for norm in models[model].norms) for model in ours.index)
    return ours.assign(paper=[PUBLISHED["cifar100"][each].validation for each in norms])


def difference(runs: pd.DataFrame, model: str, baseline: str, score: str) -> dict[str, float]:
    by_seed = runs.pivot(index="seed", columns="model", values=score)
    differences = (by_seed[model] - by_seed[baseline]).dropna().tolist()
    return dict(zip(("estimate", "low", "high"), mean_with_interval(differences), strict=True), seeds=len(differences))


def compared(measurement: str) -> pd.DataFrame:
    """The differences between the paper's four pairs."""
    table = pd.read_csv(RECORDED / f"long/comparisons/cifar100/{measurement}.csv")
    return table.query("model != 'DivisiveBatchAlpha1'")


def number(value: float, form: str = "+.2f") -> str:
    """
    >>> number(-1.884), number(float("nan"))
    ('−1.88', '')
    """
    return "" if pd.isna(value) else format(value, form).replace("-", "−")


def interval(row: Any, form: str = "+.2f") -> str:
    estimate, low, high = (number(row[column], form) for column in ("estimate", "low", "high"))
    return estimate and f"{estimate} ({low} to {high})"


def holds(*conditions: Any) -> str:
    if not all(conditions):
        raise ValueError("The recorded results contradict a sentence. The traceback names its line in the template.")
    return ""


if __name__ == "__main__":
    for path, text in generated_files().items():
        write_text(path, text)
