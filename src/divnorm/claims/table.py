"""Every claim of the paper, with its statistic and the range that it expects. Never change one to get a verdict.

Where a claim makes several comparisons, its statistic is the one that is least favourable to it. Where the paper says
"tends to" or "generally", the statistic is their mean.
"""

from dataclasses import replace

from divnorm.claims import filters, manifolds, robustness, sparsity
from divnorm.claims.accuracy import (
    BY_EPOCH,
    CIFAR,
    IMAGENET,
    LARGEST_BETA,
    LEARNED,
    gain_from,
    late_movement,
    movement,
    order_kept,
)
from divnorm.claims.claim import Claim, Quantity, Statistic, differences, each, minus, on_average, percent_more
from divnorm.claims.evidence import (
    BATCH,
    CANONICAL,
    COMBINED,
    D_BATCH,
    D_GROUP,
    D_LAYER,
    DIVISIVE,
    FOUR,
    GROUP,
    LAYER,
    LRN,
    NONORM,
    ON_CIFAR,
)
from divnorm.claims.manifolds import EARLY, INTERIOR, LAST, at_relus
from divnorm.claims.robustness import under
from divnorm.claims.verdict import NO_VERDICT, ClaimedRange
from divnorm.spec.published import EIGHT

MORE, LESS = ClaimedRange(low=0), ClaimedRange(high=0)
NORMALIZED, WITH_DIVISIVE = (DIVISIVE, BATCH, D_BATCH), (DIVISIVE, *COMBINED)

ACCURACY = "difference in validation accuracy, points"
AUGMENTED = "difference in accuracy on augmented validation images, points"
MOVED = "largest change, % of the initial value; median block, mean cell and model"
LATE = "change after epoch 20, % of the whole range; median block, mean cell and model"
POWER = "change in the share of the first layer's power, %"
MEDIAN, SKEW = "difference in median circular variance", "difference in the skew of circular variance"
NEAR = "difference in correlation at distances 1 to 3; mean of blocks 1 to 4"
ANYWHERE = "difference in correlation; mean of the blocks and of 3 bands of distance"
GINI, ACTIVE = "difference in Gini index", "probability of activation, %"
ATTACKED = "difference in accuracy under attack, as % of each model's clean accuracy"
BIAS, SHARE = "difference in shape bias, points", "difference in the share of all decisions, points"
K_CANCELS = "Batch, group and layer norm cancel k, so this row gives only its number."
HOLDS_UNTRAINED = "Untrained networks satisfy this too, so it says nothing about learning."
HOLDS_SHUFFLED = "This also holds when the models' names are shuffled, so it does not tell the models apart."


def _within(margin: float, of: float = 0) -> ClaimedRange:
    return ClaimedRange(of - margin, of + margin)


# fmt: off
CLAIMS = [
    Claim("A1a", "On CIFAR-100, divisive normalization helps NoNorm", AUGMENTED, differences(CIFAR, (DIVISIVE, NONORM)),
          MORE, 0.66, primary=True),
    Claim("A1b", "On CIFAR-100, divisive normalization helps Batch", AUGMENTED, differences(CIFAR, (D_BATCH, BATCH)),
          MORE, 0.92, primary=True),
    Claim("A1c", "On CIFAR-100, divisive normalization helps Group", AUGMENTED, differences(CIFAR, (D_GROUP, GROUP)),
          MORE, 1.20, primary=True),
    Claim("A2", "On CIFAR-100, divisive normalization hurts Layer", AUGMENTED, differences(CIFAR, (D_LAYER, LAYER)),
          LESS, -1.88, primary=True),
    Claim("A3a", "On ImageNet, divisive normalization helps NoNorm", ACCURACY,
          differences(IMAGENET, (DIVISIVE, NONORM)), MORE, 2.90),
    Claim("A3b", "On ImageNet, divisive normalization helps Batch", ACCURACY, differences(IMAGENET, (D_BATCH, BATCH)),
          MORE, 1.75, primary=True),
    Claim("A3c", "On ImageNet, divisive normalization helps Group", ACCURACY, differences(IMAGENET, (D_GROUP, GROUP)),
          MORE, 1.78),
    Claim("A3d", "On ImageNet, divisive normalization helps Layer", ACCURACY, differences(IMAGENET, (D_LAYER, LAYER)),
          MORE, 0.23),
    Claim("A4a", "DivisiveBatch is the best model on CIFAR-100", AUGMENTED, minus(CIFAR, [D_BATCH], EIGHT), MORE, 0.92,
          aside="The paper has DivisiveBatch at 54.88%."),
    Claim("A4b", "DivisiveBatch is the best model on ImageNet", ACCURACY, minus(IMAGENET, [D_BATCH], [*EIGHT, LRN]),
          MORE, 0.98, aside="The paper has DivisiveBatch at 61.33%."),
    Claim("A5a", "On ImageNet, LRN helps NoNorm", ACCURACY, differences(IMAGENET, (LRN, NONORM)), MORE, 1.06),
    Claim("A5b", "Divisive normalization helps more than LRN", ACCURACY, differences(IMAGENET, (DIVISIVE, LRN)), MORE,
          1.84),
    Claim("A6a", "On CIFAR-100, batch norm helps Divisive", AUGMENTED, differences(CIFAR, (D_BATCH, DIVISIVE)), MORE,
          4.77),
    Claim("A6b", "On CIFAR-100, group norm helps Divisive", AUGMENTED, differences(CIFAR, (D_GROUP, DIVISIVE)), MORE,
          2.64),
    Claim("A6c", "On CIFAR-100, DivisiveLayer ties with Divisive", AUGMENTED, differences(CIFAR, (D_LAYER, DIVISIVE)),
          _within(1), 0.07, aside=HOLDS_SHUFFLED),
    Claim("A6d", "On ImageNet, batch norm helps Divisive", ACCURACY, differences(IMAGENET, (D_BATCH, DIVISIVE)), MORE,
          1.94),
    Claim("A6e", "On ImageNet, group norm helps Divisive", ACCURACY, differences(IMAGENET, (D_GROUP, DIVISIVE)), MORE,
          0.96),
    Claim("A6f", "On ImageNet, layer norm helps Divisive", ACCURACY, differences(IMAGENET, (D_LAYER, DIVISIVE)), MORE,
          0.71),
    Claim("A7", "On CIFAR-100, the order of the models is stable across epochs",
          "rank correlation with the last epoch; mean epoch",
          Statistic(BY_EPOCH, EIGHT, order_kept, is_correlation=True), ClaimedRange(0.5),
          aside=f"{HOLDS_UNTRAINED} {HOLDS_SHUFFLED}"),
    Claim("A8a", "On CIFAR-100, batch norm helps NoNorm", AUGMENTED, differences(CIFAR, (BATCH, NONORM)), MORE, 4.51),
    Claim("A8b", "On CIFAR-100, group norm helps NoNorm", AUGMENTED, differences(CIFAR, (GROUP, NONORM)), MORE, 2.10),
    Claim("A8c", "On CIFAR-100, layer norm helps NoNorm", AUGMENTED, differences(CIFAR, (LAYER, NONORM)), MORE, 2.61),
    Claim("A8d", "On ImageNet, batch norm helps NoNorm", ACCURACY, differences(IMAGENET, (BATCH, NONORM)), MORE, 3.09),
    Claim("A8e", "On ImageNet, group norm helps NoNorm", ACCURACY, differences(IMAGENET, (GROUP, NONORM)), MORE, 2.08),
    Claim("A8f", "On ImageNet, layer norm helps NoNorm", ACCURACY, differences(IMAGENET, (LAYER, NONORM)), MORE, 3.38),

    Claim("S1", "Over the sweep, Divisive learns less often than the combined models",
          "difference in the share of cells that learn, points", on_average(minus(LEARNED, [DIVISIVE], COMBINED)), LESS,
          aside="The sweep starts Divisive's α at the paper's 0.1. Elsewhere it starts at 1."),
    Claim("S2a", "A larger initial λ helps DivisiveGroup", ACCURACY, each(gain_from("lam"), D_GROUP), MORE),
    Claim("S2b", "A larger initial λ helps DivisiveLayer", ACCURACY, each(gain_from("lam"), D_LAYER), MORE),
    Claim("S2c", "The initial λ matters little to DivisiveBatch", ACCURACY, each(gain_from("lam"), D_BATCH),
          _within(1)),
    Claim("S2d", "A larger initial k helps DivisiveGroup", ACCURACY, each(gain_from("k"), D_GROUP), NO_VERDICT,
          aside=K_CANCELS),
    Claim("S3a", "In the combined models, λ stays near its initial value", MOVED,
          on_average(each(movement("lam"), *COMBINED)), ClaimedRange(high=25)),
    Claim("S3b", "In the combined models, k stays near its initial value", MOVED,
          on_average(each(movement("k"), *COMBINED)), NO_VERDICT, aside=K_CANCELS),
    Claim("S3c", "In the combined models, α moves", MOVED, on_average(each(movement("alpha"), *COMBINED)),
          ClaimedRange(25)),
    Claim("S3d", "In the combined models, β moves", MOVED, on_average(each(movement("beta"), *COMBINED)),
          ClaimedRange(25)),
    Claim("S3e", "In the combined models, α settles by about epoch 20", LATE,
          on_average(each(late_movement("alpha"), *COMBINED)), ClaimedRange(high=25)),
    Claim("S3f", "In the combined models, β settles by about epoch 20", LATE,
          on_average(each(late_movement("beta"), *COMBINED)), ClaimedRange(high=25)),
    Claim("S3g", "In the combined models, β stays below 2", "the largest β that was seen, so without an error",
          each(LARGEST_BETA, *COMBINED), ClaimedRange(high=2), aside=HOLDS_UNTRAINED),

    Claim("F1a", "Divisive has more long-wavelength power than NoNorm", f"{POWER}; rings 0 and 1",
          percent_more(filters.power(0, 1), DIVISIVE, NONORM), MORE),
    Claim("F1b", "DivisiveLayer has more long-wavelength power than Layer", f"{POWER}; rings 0 and 1",
          percent_more(filters.power(0, 1), D_LAYER, LAYER), MORE),
    Claim("F1c", "DivisiveBatch has more mid-wavelength power than Batch", f"{POWER}; rings 2 and 3",
          percent_more(filters.power(2, 3), D_BATCH, BATCH), MORE),
    Claim("F1d", "DivisiveGroup has more mid-wavelength power than Group", f"{POWER}; rings 2 and 3",
          percent_more(filters.power(2, 3), D_GROUP, GROUP), MORE),
    Claim("F2a", "Divisive normalization lowers the circular variance of Batch's filters", MEDIAN,
          differences(filters.MEDIAN_VARIANCE, (D_BATCH, BATCH)), LESS, -0.032, aside="The paper has KS p = 0.000197."),
    Claim("F2b", "Divisive normalization lowers the circular variance of Group's filters", MEDIAN,
          differences(filters.MEDIAN_VARIANCE, (D_GROUP, GROUP)), LESS, -0.033, aside="The paper has KS p = 0.012."),
    Claim("F2c", "Divisive normalization leaves the circular variance of NoNorm's filters alone", MEDIAN,
          differences(filters.MEDIAN_VARIANCE, (DIVISIVE, NONORM)), _within(0.03),
          aside=f"The paper has KS p = 0.151. {HOLDS_SHUFFLED}"),
    Claim("F2d", "Divisive normalization leaves the circular variance of Layer's filters alone", MEDIAN,
          differences(filters.MEDIAN_VARIANCE, (D_LAYER, LAYER)), _within(0.03), aside=HOLDS_SHUFFLED),
    Claim("F2e", "Divisive normalization raises the skew of Batch's circular variances", SKEW,
          differences(filters.SKEW_OF_VARIANCE, (D_BATCH, BATCH)), MORE, 0.256),
    Claim("F2f", "Divisive normalization raises the skew of Group's circular variances", SKEW,
          differences(filters.SKEW_OF_VARIANCE, (D_GROUP, GROUP)), MORE, 0.393),
    Claim("F3a", "Neighbouring filters are less correlated in Divisive than in NoNorm", NEAR,
          on_average(differences(filters.NEIGHBOURS, (DIVISIVE, NONORM))), LESS),
    Claim("F3b", "Neighbouring filters are less correlated in DivisiveBatch than in Batch", NEAR,
          on_average(differences(filters.NEIGHBOURS, (D_BATCH, BATCH))), LESS),
    Claim("F3c", "Neighbouring filters are less correlated in DivisiveGroup than in Group", NEAR,
          on_average(differences(filters.NEIGHBOURS, (D_GROUP, GROUP))), LESS),
    Claim("F3d", "Neighbouring filters are less correlated in DivisiveLayer than in Layer", NEAR,
          on_average(differences(filters.NEIGHBOURS, (D_LAYER, LAYER))), LESS),
    Claim("F4a", "Over all distances, filters are less correlated in DivisiveBatch than in Batch", ANYWHERE,
          on_average(differences(filters.ALL_DISTANCES, (D_BATCH, BATCH))), LESS),
    Claim("F4b", "Over all distances, filters are less correlated in DivisiveGroup than in Group", ANYWHERE,
          on_average(differences(filters.ALL_DISTANCES, (D_GROUP, GROUP))), LESS),
    Claim("F4c", "Over all distances, filters are less correlated in DivisiveLayer than in Layer", ANYWHERE,
          on_average(differences(filters.ALL_DISTANCES, (D_LAYER, LAYER))), LESS),

    Claim("M1a", "Early on, Divisive, Batch and DivisiveBatch tend to have a lower capacity than NoNorm",
          "difference in capacity, ReLUs 1 to 3; mean model",
          on_average(minus(at_relus("capacity", EARLY), NORMALIZED, [NONORM])), LESS, aside=HOLDS_UNTRAINED),
    Claim("M1b", "Early on, Divisive, Batch and DivisiveBatch tend to have a higher dimension than NoNorm",
          "difference in dimension, ReLUs 1 to 3; mean model",
          on_average(minus(at_relus("dimension", EARLY), NORMALIZED, [NONORM])), MORE, aside=HOLDS_UNTRAINED),
    Claim("M1c", "Early on, Divisive, Batch and DivisiveBatch tend to have a larger radius than NoNorm",
          "difference in radius, ReLUs 1 to 3; mean model",
          on_average(minus(at_relus("radius", EARLY), NORMALIZED, [NONORM])), MORE),
    Claim("M2a", "In the last layers, Divisive and DivisiveBatch have a higher capacity than Batch",
          "difference in capacity, ReLUs 6 and 7", minus(at_relus("capacity", LAST), [DIVISIVE, D_BATCH], [BATCH]),
          MORE),
    Claim("M2b", "In the last layers, Batch has a higher capacity than NoNorm", "difference in capacity, ReLUs 6 and 7",
          differences(at_relus("capacity", LAST), (BATCH, NONORM)), MORE),
    Claim("M2c", "In the last layers, Divisive and DivisiveBatch have a smaller radius than Batch",
          "difference in radius, ReLUs 6 and 7", minus(at_relus("radius", LAST), [DIVISIVE, D_BATCH], [BATCH]), LESS),
    Claim("M2d", "In the last layers, Batch has a smaller radius than NoNorm", "difference in radius, ReLUs 6 and 7",
          differences(at_relus("radius", LAST), (BATCH, NONORM)), LESS),
    Claim("M2e", "In the last layers, Divisive and DivisiveBatch have a lower dimension than Batch",
          "difference in dimension, ReLUs 6 and 7", minus(at_relus("dimension", LAST), [DIVISIVE, D_BATCH], [BATCH]),
          LESS),
    Claim("M2f", "In the last layers, Batch has a lower dimension than NoNorm",
          "difference in dimension, ReLUs 6 and 7", differences(at_relus("dimension", LAST), (BATCH, NONORM)), LESS),
    Claim("M3a", "The gap between mean-field and simulated capacity",
          "mean-field less simulated capacity, % of the simulated; mean ReLU and model",
          on_average(each(manifolds.GAP_TO_SIMULATION, *FOUR)), NO_VERDICT,
          aside="The paper does not say that the two are close, so this row gives only its number."),
    Claim("M3b", "Mean-field capacity rises with simulated capacity", "correlation over a model's ReLUs",
          replace(each(manifolds.AGREEMENT_WITH_SIMULATION, *FOUR), is_correlation=True), MORE),
    Claim("M4a", "At interior ReLUs, the centres of Divisive, Batch and DivisiveBatch tend to correlate more than "
          "NoNorm's", "difference in centre correlation, ReLUs 2 to 5; mean model",
          on_average(minus(at_relus("correlation", INTERIOR), NORMALIZED, [NONORM])), MORE),
    Claim("M4b", "In the last layers, NoNorm's centres correlate least",
          "difference in centre correlation, ReLUs 6 and 7", minus(at_relus("correlation", LAST), [NONORM], NORMALIZED),
          LESS),
    Claim("M5", "In the combined models, a divisive step tends to lower capacity or leave it unchanged",
          "change in capacity, %; mean block and model", on_average(each(manifolds.DIVISIVE_STEP, *COMBINED)),
          ClaimedRange(high=5), aside=HOLDS_UNTRAINED),
    Claim("M6", "In the last layers, the more accurate models have the higher capacity",
          "correlation of accuracy with capacity at ReLUs 6 and 7, over NoNorm, Divisive, Batch and DivisiveBatch",
          Statistic(manifolds.CAPACITY_AND_ACCURACY, FOUR, manifolds.correlation_over_models, is_correlation=True),
          MORE, aside=HOLDS_SHUFFLED),

    Claim("G1a", "Each divisive step raises the Gini index", GINI, each(sparsity.step("divisive"), *WITH_DIVISIVE),
          MORE, aside=HOLDS_UNTRAINED),
    Claim("G1b", "Each canonical step lowers the Gini index", GINI,
          each(sparsity.step("batch", "group", "layer"), *CANONICAL, *COMBINED), LESS, aside=HOLDS_UNTRAINED),
    Claim("G2a", "In the last layer, Divisive and the combined models are generally sparser than NoNorm",
          f"{GINI}; mean pair", on_average(minus(sparsity.LAST_GINI, WITH_DIVISIVE, [NONORM])), MORE),
    Claim("G2b", "In the last layer, the canonical models are generally sparser than Divisive", f"{GINI}; mean pair",
          on_average(minus(sparsity.LAST_GINI, CANONICAL, [DIVISIVE])), MORE),
    Claim("G2c", "In the last layer, Batch and Group are generally sparser than their combined models",
          f"{GINI}; mean pair", on_average(differences(sparsity.LAST_GINI, (BATCH, D_BATCH), (GROUP, D_GROUP))), MORE),
    Claim("G2d", "In the last layer, DivisiveLayer is as sparse as Layer", GINI,
          differences(sparsity.LAST_GINI, (D_LAYER, LAYER)), _within(0.02),
          aside=f"{HOLDS_UNTRAINED} {HOLDS_SHUFFLED}"),
    Claim("G2e", "About 30% of NoNorm's last layer is active", ACTIVE, each(sparsity.ACTIVE, NONORM), _within(5, of=30),
          30),
    Claim("G2f", "About 20% is generally active in Divisive, DivisiveBatch and DivisiveGroup", f"{ACTIVE}; mean model",
          on_average(each(sparsity.ACTIVE, DIVISIVE, D_BATCH, D_GROUP)), _within(5, of=20), 20),
    Claim("G2g", "About 10% is active in the canonical models", ACTIVE,
          each(sparsity.ACTIVE, *CANONICAL), _within(5, of=10), 10),
    Claim("G3a", "In each of blocks 1 to 4, NoNorm ends sparser than the canonical and combined models", GINI,
          minus(sparsity.after_normalizations(1, 2, 3, 4), [NONORM], [*CANONICAL, *COMBINED]), MORE,
          aside=HOLDS_UNTRAINED),
    Claim("G3b", "In each of blocks 1 to 4, Divisive ends sparser than the canonical and combined models", GINI,
          minus(sparsity.after_normalizations(1, 2, 3, 4), [DIVISIVE], [*CANONICAL, *COMBINED]), MORE,
          aside=HOLDS_UNTRAINED),

    Claim("R1a", "Divisive, DivisiveBatch and DivisiveLayer resist the strongest noise best", ATTACKED,
          minus(under("noise", "strongest"), [DIVISIVE, D_BATCH, D_LAYER], [NONORM, *CANONICAL, D_GROUP]), MORE),
    Claim("R1b", "DivisiveGroup resists moderate noise best", ATTACKED,
          minus(under("noise", "moderate"), [D_GROUP], EIGHT), MORE),
    Claim("R2a", "Under PGD, the models with divisive normalization tend to do worse than NoNorm",
          f"{ATTACKED}; mean pair", on_average(minus(under("pgd", "all"), WITH_DIVISIVE, [NONORM])), LESS),
    Claim("R2b", "Under FGSM, Divisive, DivisiveBatch and DivisiveLayer generally do worse than NoNorm",
          f"{ATTACKED}; mean pair", on_average(minus(under("fgsm", "all"), [DIVISIVE, D_BATCH, D_LAYER], [NONORM])),
          LESS),
    Claim("R2c", "Under weak FGSM, DivisiveGroup does worse than NoNorm", ATTACKED,
          differences(under("fgsm", "weak"), (D_GROUP, NONORM)), LESS),
    Claim("R2d", "Under strong FGSM, DivisiveGroup does better than NoNorm", ATTACKED,
          differences(under("fgsm", "strong"), (D_GROUP, NONORM)), MORE),
    Claim("R2e", "Layer resists PGD best", ATTACKED, minus(under("pgd", "all"), [LAYER], EIGHT), MORE),
    Claim("R2f", "Layer resists weak FGSM best", ATTACKED, minus(under("fgsm", "weak"), [LAYER], EIGHT), MORE),
    Claim("R2g", "Batch resists strong FGSM best", ATTACKED, minus(under("fgsm", "strong"), [BATCH], EIGHT), MORE),

    Claim("B1a", "Divisive normalization raises the shape bias of NoNorm", BIAS,
          differences(robustness.SHAPE_BIAS, (DIVISIVE, NONORM)), MORE),
    Claim("B1b", "Divisive normalization raises the shape bias of Batch", BIAS,
          differences(robustness.SHAPE_BIAS, (D_BATCH, BATCH)), MORE),
    Claim("B1c", "Batch has more shape bias than NoNorm", BIAS, differences(robustness.SHAPE_BIAS, (BATCH, NONORM)),
          MORE),
    Claim("B2a", "Divisive makes more decisions for neither cue than NoNorm", SHARE,
          differences(robustness.FOR_NEITHER, (DIVISIVE, NONORM)), MORE, 5.7),
    Claim("B2b", "DivisiveBatch makes more decisions for neither cue than Batch", SHARE,
          differences(robustness.FOR_NEITHER, (D_BATCH, BATCH)), MORE, 8.92),
    Claim("B2c", "Divisive chooses the shape no more often than NoNorm", SHARE,
          differences(robustness.FOR_SHAPE, (DIVISIVE, NONORM)), ClaimedRange(high=1)),
    Claim("B2d", "DivisiveBatch chooses the shape no more often than Batch", SHARE,
          differences(robustness.FOR_SHAPE, (D_BATCH, BATCH)), ClaimedRange(high=1)),
]
# fmt: on


def _quantity_on_cifar(quantity: Quantity) -> Quantity:
    beside = quantity.beside and quantity.beside._replace(quantity=_quantity_on_cifar(quantity.beside.quantity))
    return replace(quantity, evidence=ON_CIFAR[quantity.evidence], beside=beside)


def _on_cifar(claim: Claim) -> Claim:
    repeated = claim.measured_as(_quantity_on_cifar(claim.statistic.quantity))
    return replace(repeated, id=f"{claim.id}-cifar", text=f"{claim.text} (on CIFAR-100)")


CLAIMS += [_on_cifar(claim) for claim in CLAIMS if claim.statistic.quantity.evidence in ON_CIFAR]
