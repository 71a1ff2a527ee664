"""What each table and figure shows. Its own notes say from how many runs, and at what scale."""

_FAMILIES = ("batch", "group", "layer")
_COMBINED = ("DivisiveBatch", "DivisiveGroup", "DivisiveLayer")
_MANIFOLDS = "Mean-field capacity, radius, dimension and centre correlation of the class manifolds"


def _numbered(first: int, text: str, *subjects: str) -> dict[str, str]:
    return {f"fig{number:02d}": text.format(subject) for number, subject in enumerate(subjects, first)}


CAPTIONS = {
    "table1": "Final top-1 accuracy (%) of the networks for photographs, beside the paper's on ImageNet.",
    "table2": "Final top-1 accuracy (%) of the networks for small images, beside the paper's on CIFAR-100.",
    "fig01": "Validation and training accuracy by epoch.",
    "fig02": "Fourier power of the first layer's filters by spatial frequency, for each colour and family of models.",
    **_numbered(3, "The first filters of {}, one colour channel at a time.", "Divisive", "NoNorm"),
    "fig05": f"{_MANIFOLDS}, at each ReLU.",
    "fig06": "Sparsity, as the Gini index, after each operation. Marks show the normalization steps.",
    **_numbered(7, "Validation accuracy of {} from each pair of initial λ and k.", *_COMBINED),
    **_numbered(
        10, "How λ, α, β and k change during training in each block of {}; λ and k relative to their start.", *_COMBINED
    ),
    **_numbered(
        13, _MANIFOLDS + ", after each convolution, ReLU and normalization, for the {} norm family.", *_FAMILIES
    ),
    "fig16": "Capacity by mean-field theory against capacity by simulation.",
    **_numbered(17, "How often the units of each layer are active, for the {} norm family.", *_FAMILIES),
    **_numbered(20, "The first filters of {}, in colour.", "Divisive", "NoNorm", "DivisiveBatch", "Batch"),
    **_numbered(
        24,
        "Accuracy against the size of the perturbation, under {}.",
        "projected gradient descent (PGD)",
        "one step along the gradient (FGSM)",
        "Gaussian noise",
    ),
    "fig27": "Decisions for the shape rather than the texture, on images in which the two conflict.",
    **_numbered(28, "Correlation of filters by their distance along the channels, for the {} norm family.", *_FAMILIES),
    "fig31": "Circular variance of the first layer's filters. Lower values mean sharper tuning to one orientation.",
}
