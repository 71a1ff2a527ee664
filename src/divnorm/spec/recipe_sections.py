"""The settings that affect training. The defaults are the paper's study."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from divnorm.nn.architecture import LOWER_BOUNDS
from divnorm.spec.fields import (
    Augmentation,
    Count,
    Init,
    Listed,
    Names,
    Number,
    PerPart,
    Positive,
    Precision,
    Section,
    both,
    per_part,
)

Block = Annotated[Count, Field(le=5)]
FilterSize = Annotated[Count, Field(le=11)]
Lam = Annotated[Number, Field(ge=LOWER_BOUNDS["lam"])]
K = Annotated[Number, Field(ge=LOWER_BOUNDS["k"])]
_FIVE = Field(min_length=5, max_length=5)
LamByBlock = Lam | Annotated[list[Lam], _FIVE]
NumberByBlock = Number | Annotated[list[Number], _FIVE]
KByBlock = K | Annotated[list[K], _FIVE]


class Network(Section):
    width: PerPart[Annotated[Positive, Field(le=8)]] = both(1.0)
    """Multiplies the channels and hidden units, which are rounded to multiples of 4."""
    second_filter: PerPart[FilterSize] = both(3)
    """The size of the second convolution's filters. It must be odd."""
    groups: Count = 4
    """Number of groups in group norm."""
    channels_per_group: Count | None = None
    """If set, group norm has groups of this size instead."""
    conv_init: Init = "he"
    """Initial weights of the convolutions: `he` (normal, fan-in, zero bias) or `pytorch` (its default)."""
    linear_init: Init = "pytorch"
    """Initial weights of the linear layers: `he` or `pytorch`."""
    lrn_beta: Positive = 0.75
    """Exponent of local response normalization."""
    lrn_blocks: list[Block] = Field(default=[1, 2], min_length=1)
    """Blocks that `lrn` is placed in."""


class InitialValues(Section):
    lam: LamByBlock = 10.0
    """Initial λ: one value, or a list with one for each of the five blocks."""
    alpha: NumberByBlock = 0.1
    """Initial α."""
    beta: NumberByBlock = 1.0
    """Initial β."""
    k: KByBlock = 10.0
    """Initial k."""


class Divisive(Section):
    combined: InitialValues = InitialValues()
    """The divisive layer's initial values in models that also have batch, group, layer or instance norm."""
    alone: InitialValues = InitialValues(lam=1.0, alpha=1.0, k=0.5)
    """The initial values in models without batch, group, layer or instance norm. The paper's α is 0.1, from which
    Divisive does not learn."""


class SomeInitialValues(Section):
    lam: LamByBlock | None = None
    alpha: NumberByBlock | None = None
    beta: NumberByBlock | None = None
    k: KByBlock | None = None

    def given(self) -> dict[str, float | list[float]]:
        return self.model_dump(exclude_none=True)


class Placement(Section):
    blocks: (
        Annotated[list[Block], Listed, Field(min_length=1), AfterValidator(lambda each: sorted(set(each)))] | None
    ) = None


class ModelException(Section):
    second_filter: FilterSize | None = None
    divisive: SomeInitialValues | None = None


class Stabilizer(Section):
    calibrate: PerPart[bool] = both(False)
    """Rescale the initial weights so that, on one batch, the outputs have a standard deviation of 3 in the
    convolutions, 1 in the hidden layers and 0.1 in the logits."""
    clip_norm: PerPart[Positive | None] = both(None)
    """Clip the norm of the whole gradient to this value. `null` turns clipping off."""
    without: Names = Field(default=["NoNorm", "LRN"])
    """Models that are trained without the stabilizer."""


class Training(Section):
    epochs: PerPart[Annotated[Count, Field(le=10_000)]] = both(90)
    """Passes over the training images."""
    batch_size: PerPart[Count] = both(128)
    """Images in a step."""
    drop_last: bool = False
    """Leave out the last, partial batch of each epoch."""
    learning_rate: PerPart[Positive] = both(0.01)
    """The initial learning rate of SGD."""
    drop_every: PerPart[Count] = both(30)
    """The learning rate is divided by 10 each time that this many epochs have passed."""
    momentum: Annotated[Number, Field(lt=1)] = 0.9
    """The momentum of SGD."""
    weight_decay: Number = 1e-4
    """The weight decay of every parameter except λ, α, β and k."""
    divisive_weight_decay: Number = 0.0
    """The weight decay of λ, α, β and k."""
    augmentation: PerPart[Augmentation] = both("resized-crop")
    """`resized-crop`, `pad-crop` (shifts of up to an eighth of the side) or `flip`. All three flip."""
    validation_resize: Literal["short-side", "square"] = "short-side"
    """How validation photographs are resized to 256 pixels before the centre crop of 224. `short-side` keeps the aspect
    ratio, and `square` does not."""
    training_accuracy: Literal["running", "after-epoch"] = "running"
    """`running`: the mean over the epoch's steps. `after-epoch`: one more pass, in evaluation mode."""
    precision: Precision = "bfloat16"
    """`float32`, `bfloat16` (autocast), or `auto`: bfloat16 where the hardware has it."""


class Packing(Section):
    short_side: Annotated[Count, Field(ge=32)] | None = 256
    """Photographs are shrunk to this short side when packed. `null` keeps the original files."""
    jpeg_quality: Annotated[Count, Field(le=100)] = 90
    """The JPEG quality of the packed photographs."""
    skip_unreadable: bool = False
    """Leave out images that cannot be read, instead of stopping. The packed data set's `manifest.json` lists them."""
    allow_incomplete: bool = False
    """Train on an ImageNet that does not have the standard number of classes and images."""
    generated_per_class: PerPart[Annotated[Count, Field(ge=4, le=100_000)]] = per_part(400, 80)
    """Training images of each class in generated data. Validation gets a quarter as many."""
