"""answer.csv: what the paper's abstract and its list of contributions say, each with one row of claims.csv."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from divnorm.claims.verdict import CONTRADICTED, INCONCLUSIVE, NOT_TESTED, REPRODUCED, WITHOUT_VERDICT

COLUMNS = ["statement", "paper", "estimate", "low", "high", "outcome", "seeds", "seeds_needed", "figure"]
LEAST_FAVOURABLE_FIRST = [
    *(word for verdict in (CONTRADICTED, INCONCLUSIVE) for word in (verdict, WITHOUT_VERDICT[verdict])),
    NOT_TESTED,
    WITHOUT_VERDICT[REPRODUCED],
    REPRODUCED,
]


class Statement(NamedTuple):
    text: str
    unit: str
    figure: str
    claims: Sequence[str]  # all must hold, so the least favourable is shown


POINTS = "points of accuracy"
# fmt: off
STATEMENTS = [
    Statement("On CIFAR-100, divisive normalization helps a network that has no other normalization", POINTS,
              "effect", ["A1a"]),
    Statement("On CIFAR-100, divisive normalization helps a network with batch norm", POINTS, "effect", ["A1b"]),
    Statement("On CIFAR-100, divisive normalization helps a network with group norm", POINTS, "effect", ["A1c"]),
    Statement("On CIFAR-100, divisive normalization hurts a network with layer norm", POINTS, "effect", ["A2"]),
    Statement("On ImageNet, divisive normalization helps a network with batch norm, group norm or neither", POINTS,
              "table1", ["A3b", "A3c", "A3a"]),
    Statement("On CIFAR-100, the best model has both divisive normalization and batch norm",
              "points ahead of the next best", "table2", ["A4a"]),
    Statement("Divisive normalization gives the first layer's filters more power at long or middle wavelengths",
              "percent more", "fig02", ["F1a", "F1b", "F1c", "F1d"]),
    Statement("In early layers, normalization makes the classes harder to separate",
              "change in manifold capacity", "fig05", ["M1a"]),
    Statement("In the last layers, the classes are easier to separate in the more accurate models",
              "correlation of manifold capacity with accuracy", "fig05", ["M6"]),
    Statement("Each step of divisive normalization makes activity sparser", "change in the Gini index", "fig06",
              ["G1a"]),
    Statement("Each step of batch, group or layer norm makes activity less sparse", "change in the Gini index",
              "fig06", ["G1b"]),
    Statement("In the last layer, divisive normalization makes activity sparser, and the other norms do so more",
              "difference in the Gini index", "fig06", ["G2a", "G2b", "G2c"]),
    Statement("Divisive normalization helps on images with strong noise", "percent of the clean accuracy", "fig26",
              ["R1a"]),
]
# fmt: on


def word_of(outcome: str) -> str:
    """
    >>> word_of("agrees, at width 0.25")
    'agrees'
    """
    return outcome.partition(",")[0]


def answer_table(claims: pd.DataFrame) -> pd.DataFrame:
    by_id = claims.set_index("id")
    shown = [_least_favourable(by_id, statement.claims) for statement in STATEMENTS]
    table = by_id.loc[shown].reset_index()
    texts, figures = zip(*map(_text_and_figure, STATEMENTS, shown), strict=True)
    return table.assign(statement=texts, figure=figures)[COLUMNS]


def claim_behind(statement: str) -> str:
    """
    >>> claim_behind("It helps (points; claim M6-cifar)")
    'M6-cifar'
    """
    return statement.rpartition(" ")[2].removesuffix(")")


def _least_favourable(claims: pd.DataFrame, ids: Sequence[str]) -> str:
    """A claim about ImageNet that has no estimate gives way to its repetition on CIFAR-100, if that has one."""
    estimated = set(claims.index[claims.estimate.notna()])
    ids = [f"{name}-cifar" if name not in estimated and f"{name}-cifar" in estimated else name for name in ids]
    return min(ids, key=lambda name: LEAST_FAVOURABLE_FIRST.index(word_of(claims.outcome[name])))


def _text_and_figure(statement: Statement, claim: str) -> tuple[str, str]:
    if claim.endswith("-cifar"):
        text = f"{statement.text} ({statement.unit}, on CIFAR-100 where the paper has ImageNet; claim {claim})"
        return text, f"{statement.figure}_cifar100"
    return f"{statement.text} ({statement.unit}; claim {claim})", statement.figure
