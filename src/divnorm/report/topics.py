"""The report's sections, and the figures that each claim can be seen in."""

from typing import NamedTuple

from divnorm.claims.table import CLAIMS


class Topic(NamedTuple):
    label: str  # in the navigation
    heading: str
    introduction: str = ""
    letter: str = ""  # with which its claims begin


OWN = "Your own"
# By the category of `report(...)` in a rule. Any other category is a topic too, with its own name as the heading.
# fmt: off
TOPICS = {
    "Accuracy": Topic(
        "Accuracy", "Does divisive normalization raise accuracy?",
        "Accuracy is the percentage of held-out images that a network classifies correctly. On CIFAR-100 the paper "
        "scores randomly cropped and flipped (augmented) images, so the claims do too. The result on clean images is "
        "given beside it.", "A"),
    "Sweep": Topic(
        "Parameters", "How do the layer's parameters matter, and how do they change?",
        "The sweep trains one network for each pair of initial λ and k. Such a pair is called a cell.", "S"),
    "Filters": Topic(
        "Filters", "What filters do the networks learn?",
        "The first layer's filters are the network's receptive fields. These measures ask which spatial frequencies "
        "and orientations the filters prefer, and how alike neighbouring filters are.", "F"),
    "Manifolds": Topic(
        "Manifolds", "How separable are the classes in each layer?",
        "A layer's responses to the images of one class form that class's manifold. Capacity is the number of classes "
        "per unit that a linear readout can separate. It rises as the manifolds' radius and dimension fall.", "M"),
    "Sparsity": Topic(
        "Sparsity", "How sparse is the activity?",
        "The Gini index is 0 if all units respond equally to an image, and near 1 if only one unit responds.", "G"),
    "Attacks": Topic(
        "Robustness", "Do the networks withstand noise and adversarial images?",
        "FGSM and PGD change an image in the direction that most misleads the network, in one step or in many. ε is "
        "the size of the change.", "R"),
    "Shape bias": Topic(
        "Shape bias", "Do the networks go by shape or by texture?",
        "Each test image has the shape of one object and the texture of another. Shape bias is the share of decisions "
        "for the shape, among those for either object.", "B"),
    "Beyond the paper": Topic(
        "Beyond the paper", "Beyond the paper",
        "The paper has none of these measurements. They test none of its claims, and get no verdict."),
    "During training": Topic("During training", "How do the measurements change during training?"),
    "Comparisons": Topic(
        "Comparisons", "How do chosen pairs of models differ?",
        "Each difference is the first model's value less the second's, for two networks with the same seed."),
    OWN: Topic("Further figures", "Further tables and figures of this study"),
}
# By the beginning of a claim's id. The longest match counts.
_FIGURES = {
    "A1 A2": "effect", "A3 A4b A5 A6 A8": "table1", "A4a A6a A6b A6c A8a A8b A8c": "table2", "A7": "fig01",
    "S1": "fig07 fig08 fig09", "S2a S2d": "fig08", "S2b": "fig09", "S2c": "fig07", "S3": "fig10 fig11 fig12",
    "F1": "fig02", "F2": "fig31", "F3a F3b F4a": "fig28", "F3c F4b": "fig29", "F3d F4c": "fig30",
    "M": "fig05", "M3": "fig16", "M5": "fig13 fig14 fig15",
    "G": "fig06", "G2e": "fig17", "G2f": "fig17 fig18", "G2g": "fig17 fig18 fig19",
    "R1": "fig26", "R2": "fig25", "R2a R2e": "fig24",
    "B": "fig27",
}
# fmt: on


def _figures_of(claim: str) -> list[str]:
    matches = {
        start: names for starts, names in _FIGURES.items() for start in starts.split() if claim.startswith(start)
    }
    names = matches[max(matches, key=len)].split()
    return [f"{name}_cifar100" for name in names] if claim.endswith("-cifar") else names


FIGURES_OF = {claim.id: _figures_of(claim.id) for claim in CLAIMS}
