"""Top-1 accuracy on the validation images."""

from collections.abc import Iterable

import pandas as pd
import torch
from torch import Tensor

from divnorm.data.images import Images
from divnorm.errors import UserError
from divnorm.measure.network import BATCH_SIZE, MeasuredNetwork


def measure(checkpoint: MeasuredNetwork, *, images: int | None) -> pd.DataFrame:
    """No row if the model does not know the data set's classes. If it knows more, it chooses among those."""
    data = checkpoint.data("validation")
    batches = (("clean", data.plain(each), data.labels(each)) for each in data.in_order(BATCH_SIZE, images))
    return pd.DataFrame({"accuracy": list(accuracies(checkpoint, data, batches).values())})


def accuracies(
    checkpoint: MeasuredNetwork, data: Images, batches: Iterable[tuple[str, Tensor, Tensor]]
) -> dict[str, float]:
    """In percent, by condition. A batch is its condition, its pixels in [0, 1] and its labels in `data`."""
    if not (known := checkpoint.input_spec.outputs_for(data.manifest.classes)):
        return {}
    outputs = torch.tensor(known, device=checkpoint.device)
    verdicts: dict[str, list[Tensor]] = {}
    with torch.no_grad():
        for condition, pixels, labels in batches:
            logits = checkpoint.model(data.standardise(pixels)).index_select(1, outputs)
            # The largest of all passes on any NaN. A logit of minus infinity only rules out its class.
            is_correct, is_finite = logits.argmax(dim=1) == labels, logits.amax(dim=1).isfinite()
            verdicts.setdefault(condition, []).append(torch.stack([is_correct, is_finite]))
    return {condition: _percent(condition, *torch.cat(each, dim=1).cpu()) for condition, each in verdicts.items()}


def _percent(condition: str, is_correct: Tensor, is_finite: Tensor) -> float:
    if invalid := int((~is_finite).sum()):
        raise UserError(f"The model's outputs are not finite for {invalid} of {len(is_finite)} images ({condition}).")
    return 100 * int(is_correct.sum()) / len(is_correct)
