"""Writes docs/findings.md and the README's answer, from the templates beside this file and from results/recorded/.

A template states what its words assume with `holds`. So new results stop this script until the words are true again.
"""

import re
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from divnorm.files import write_text
from divnorm.results.paired import mean_differences, paired_by_seed
from divnorm.spec.published import PUBLISHED
from divnorm.studies import OpenStudy, open_study

ROOT = Path(__file__).resolve().parent.parent
RECORDED = ROOT / "results/recorded"
AUGMENTED, CLEAN = "validation_accuracy_augmented", "accuracy"
BASE_MODELS = {"NoNorm": (), "Batch": ("batch",)}
README_ANSWER = re.compile(r"(?<=<!-- tools/findings.py -->\n).*?(?=<!-- end -->)", re.DOTALL)


def generated_files(numbers: dict[str, Any]) -> dict[Path, str]:
    pages = Environment(loader=FileSystemLoader(ROOT / "tools/templates"), undefined=StrictUndefined)
    pages.keep_trailing_newline = pages.trim_blocks = True
    pages.filters.update(number=number, interval=interval)
    pages.globals.update(holds=holds, **numbers)
    answer = pages.get_template("answer.md.jinja").render()
    before, after = README_ANSWER.split((ROOT / "README.md").read_text(encoding="utf-8"))
    return {
        ROOT / "README.md": before + answer + after,
        ROOT / "docs/findings.md": pages.get_template("findings.md.jinja").render(),
    }


def recorded_numbers() -> dict[str, Any]:
    names = "long", "batch-pairs", "full-width", "code-recipe", "lesions", "full-width-lesions"
    long, pairs, full, code, lesions, wide = (open_study(RECORDED / name) for name in names)
    both = pd.concat([long.runs, pairs.runs])
    early = pairs.history.query("epoch == 12").rename(columns={"validation_accuracy": CLEAN})
    recipes = {"paper": published_base_accuracies(), "text": base_accuracies(full), "code": base_accuracies(code)}
    return {
        "answer": pd.read_csv(RECORDED / "long/answer.csv"),
        "claims": long.claims.set_index("id"),
        "full_claims": full.claims.set_index("id"),
        "full": beside_the_paper(full),
        "full_seeds": full.runs.seed.nunique(),
        "recipes": recipes,
        "distance": {name: root_mean_square(table - recipes["paper"]) for name, table in recipes.items()},
        "batch_planned": difference(long.runs, "DivisiveBatch", "Batch", CLEAN),
        "batch_five": difference(pairs.runs, "DivisiveBatch", "Batch", CLEAN),
        "batch_all": difference(both, "DivisiveBatch", "Batch", AUGMENTED),
        "batch_early": difference(early, "DivisiveBatch", "Batch", CLEAN),
        "alpha_over_text": difference(long.runs, "DivisiveBatchAlpha1", "DivisiveBatch", AUGMENTED),
        "alpha_over_batch": difference(long.runs, "DivisiveBatchAlpha1", "Batch", AUGMENTED),
        "gratings": compared("gratings").query("contrasts == 'strong'"),
        "corruptions": compared("corruptions").query("quantity == 'relative'"),
        "intact": lesions.runs.query("model == 'Intact'")[CLEAN],
        "lesioned": {model: difference(lesions.runs, model, "Intact", CLEAN) for model in set(lesions.runs.model)},
        "steps": sparsity_by_step(lesions),
        "wide": wide.runs.set_index("model"),
    }


def beside_the_paper(study: OpenStudy) -> pd.DataFrame:
    """Each model's mean validation accuracies, and the paper's."""
    norms = (tuple(study.records[run].settings.network.norms) for run in study.runs.run)
    runs = study.runs.assign(paper=[PUBLISHED["cifar100"][each].validation for each in norms])
    return runs.groupby("model").agg(augmented=(AUGMENTED, "mean"), clean=(CLEAN, "mean"), paper=("paper", "first"))


def base_accuracies(study: OpenStudy) -> pd.DataFrame:
    """The accuracies by which results/recorded/table2/PLAN.md judges a recipe."""
    runs = study.runs.query("seed == 0").set_index("model").loc[list(BASE_MODELS)]
    return pd.DataFrame({"training": runs.training_accuracy, "augmented": runs[AUGMENTED]})


def published_base_accuracies() -> pd.DataFrame:
    rows = [PUBLISHED["cifar100"][norms] for norms in BASE_MODELS.values()]
    return pd.DataFrame([(row.training, row.validation) for row in rows], list(BASE_MODELS), ["training", "augmented"])


def root_mean_square(table: pd.DataFrame) -> float:
    return float((table.to_numpy() ** 2).mean() ** 0.5)


def difference(runs: pd.DataFrame, model: str, baseline: str, score: str) -> pd.Series:
    seeds = paired_by_seed(runs.assign(quantity=score, value=runs[score]), [], (model, baseline))
    return mean_differences(seeds, []).rename(columns={"difference": "estimate", "n": "seeds"}).iloc[0]


def sparsity_by_step(lesions: OpenStudy) -> pd.DataFrame:
    """What squaring and dividing each add to the Gini index, by block and seed. A lesioned block only squares."""
    gini = lesions.measurement("gini").pivot(index=["layer", "seed"], columns=["model", "kind"], values="gini")
    squared = pd.concat(gini.loc[[block], (f"NoPool{block}", "divisive")] for block in range(1, 6))
    intact = gini["Intact"].loc[squared.index]
    return pd.DataFrame({"squaring": squared - intact.relu, "dividing": intact.divisive - squared})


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
    for path, text in generated_files(recorded_numbers()).items():
        write_text(path, text)
