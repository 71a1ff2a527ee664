"""Accuracy against the size of the perturbation, for PGD, FGSM and Gaussian noise."""

from functools import lru_cache, partial

import numpy as np
import pandas as pd
from torch import Tensor

from divnorm.analysis.robustness import Outcome, attack
from divnorm.errors import UserError
from divnorm.measure.network import MeasuredNetwork
from divnorm.measure.standardised import Standardised
from divnorm.tracing.borrowing import UnmeasurableModelError

BATCH_SIZE = 64
# The smallest and largest ε, by image size. The paper gives none.
RANGES = {
    32: {"l2": (0.01, 3), "linf": (0.0003, 0.1), "noise": (1, 64)},
    224: {"l2": (0.03, 10), "linf": (0.0001, 0.03), "noise": (10, 320)},
}


def measure(
    checkpoint: MeasuredNetwork, *, norms: list[str], images: int, points: int, steps: int | None, seed: int
) -> pd.DataFrame:
    """No rows if the model does not know the data set's classes. If it knows more, it chooses among those."""
    data, size, input_spec = checkpoint.data("validation"), checkpoint.side, checkpoint.input_spec
    if not (outputs := input_spec.outputs_for(data.manifest.classes)):
        return pd.DataFrame(columns=["attack", "norm", "epsilon", "accuracy"])
    checkpoint.check_gives_logits()
    is_all = input_spec.classes == data.manifest.classes
    model = Standardised(checkpoint.model, input_spec.mean, input_spec.std, None if is_all else outputs)
    sample = np.random.default_rng(seed).permutation(len(data))[:images]
    table = _conditions(norms, size, points)
    counts = np.zeros((len(table), len(Outcome._fields)), np.int64)
    by_image = [""] * len(table)  # so that models can be compared image by image

    @lru_cache(maxsize=1)
    def batch(start: int) -> tuple[Tensor, Tensor]:
        indices = sample[start : start + BATCH_SIZE]
        return data.plain(indices).contiguous(), data.labels(indices)

    def attacked(start: int, name: str, norm: str, epsilon: float) -> list[list[bool]]:
        batch_seed = int(np.random.SeedSequence([seed, start]).generate_state(1)[0])
        try:
            outcome = attack(model, *batch(start), name=name, norm=norm, epsilon=epsilon, steps=steps, seed=batch_seed)
        except UnmeasurableModelError as error:
            raise UserError(str(error)) from error
        return [flags.tolist() for flags in outcome]

    for start in range(0, len(sample), BATCH_SIZE):
        for row, condition in enumerate(table.itertuples(index=False)):
            correct, *faults = checkpoint.steps.once(f"{start}/{row}", partial(attacked, start, *condition))
            counts[row] += [sum(flags) for flags in (correct, *faults)]
            by_image[row] += "".join("ny"[flag] for flag in correct)

    table["sigma"] = (table.epsilon / np.sqrt(3 * size**2)).where(table.attack == "noise")
    table["images"] = len(sample)
    table[list(Outcome._fields)] = counts
    table["correct"] = table.correct.astype("Int64").where(table.invalid == 0)
    return table.assign(accuracy=100 * table.correct / len(sample), correct_by_image=by_image)


def _conditions(norms: list[str], size: int, points: int) -> pd.DataFrame:
    attacks = [(name, norm) for name in ("pgd", "fgsm") for norm in norms] + [("noise", "l2")]
    rows = [
        (name, norm, float(epsilon))
        for name, norm in attacks
        for epsilon in (0, *np.geomspace(*RANGES[size]["noise" if name == "noise" else norm], points))
    ]
    return pd.DataFrame(rows, columns=["attack", "norm", "epsilon"])
