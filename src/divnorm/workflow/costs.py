"""What each job needs, worked out from its recipe without building a network.

The times are generous guesses. Training that outlasts its limit resumes, and any other job that fails asks for twice
the time and memory.
"""

from typing import NamedTuple

from divnorm.data.shapes import CLASSES
from divnorm.nn import architecture
from divnorm.results.manifest import read_manifest
from divnorm.results.plan import Run
from divnorm.spec.datasets import DataSpec
from divnorm.spec.recipe import Recipe
from divnorm.spec.study import Study

# Slow enough for an old GPU and an old core.
GPU_FLOPS, CORE_FLOPS, PHOTOS_PER_CORE_SECOND = 5e12, 2e10, 300
# A packed photograph of 256 x 341 at quality 90, and an original of ImageNet, roughly.
PHOTO_BYTES, ORIGINAL_BYTES = 35_000, 115_000
GUESSED_SIZE = 100, 50_000, 10_000
# The weights, operations and units of a network at full width, by the side of its images. Any other is taken for
# about a ResNet-50.
SIZES = {
    "resnet18": {32: (11.2e6, 1.11e9, 0.61e6), 224: (11.7e6, 3.63e9, 2.48e6)},
    "vgg11": {32: (9.8e6, 0.31e9, 0.15e6), 224: (133e6, 15.2e9, 7.43e6)},
    "unknown": {32: (25e6, 2.5e9, 3e6), 224: (25e6, 8e9, 11e6)},
}


class Cost(NamedTuple):
    gigabytes: float
    seconds: float


def dataset_size(study: Study, spec: DataSpec) -> tuple[int, int, int]:
    """Classes, training images and validation images. Those of a user's own set are a guess until it is packed."""
    if spec.per_class:
        return len(CLASSES), len(CLASSES) * spec.per_class, len(CLASSES) * (spec.per_class // 4)
    if spec.side and (manifest := read_manifest(spec.folder(study.data_dir))):
        return len(manifest.classes), manifest.splits["train"].images, manifest.splits["validation"].images
    return spec.dataset.full_size or GUESSED_SIZE


def packed_bytes(study: Study, spec: DataSpec) -> int:
    photo = round(PHOTO_BYTES * (spec.short_side / 256) ** 2) if spec.short_side else ORIGINAL_BYTES
    return sum(dataset_size(study, spec)[1:]) * (photo if spec.dataset.photos else 3072)


def network_size(recipe: Recipe) -> architecture.NetworkSize:
    network, data = recipe.network, recipe.data
    if network.network == "alexnet":
        classes = len(CLASSES) if data.per_class else (data.dataset.full_size or GUESSED_SIZE)[0]
        layout = architecture.LAYOUTS[network.layout]
        return architecture.network_size(layout, network.width, network.second_filter, classes)
    weights, flops, units = SIZES.get(network.network, SIZES["unknown"])[data.dataset.side]
    scaled = weights * network.width**2, flops * network.width**2, units * network.width
    return architecture.NetworkSize(*map(round, scaled))


def packing(study: Study, spec: DataSpec, _gpu: bool) -> Cost:
    threads = study.threads_for(spec.name)
    return Cost(2 + 0.5 * threads, sum(dataset_size(study, spec)[1:]) * 0.05 / threads)


def training(study: Study, run: Run, gpu: bool) -> Cost:
    recipe, size, threads = run.recipe, network_size(run.recipe), study.threads_for(run.dataset)
    seconds = 3 * size.flops / _flops(study, run, gpu)
    # Weights, gradients, momentum and the copies made while saving; activations, unless they are on a GPU.
    gigabytes = 4 + (24 * size.weights + (0 if gpu else 64 * size.units * recipe.batch_size)) / 1e9
    if recipe.data.dataset.photos:
        seconds = max(seconds, 1 / (PHOTOS_PER_CORE_SECOND * threads))
        # Slurm counts the files that a job reads against its memory. Without room, each epoch reads the disk again.
        gigabytes += threads * recipe.batch_size / 128 + packed_bytes(study, recipe.data) / 1e9
    gigabytes = study.memory_gb[study.part_of(run.dataset)] or gigabytes
    _, training_images, validation_images = dataset_size(study, recipe.data)
    return Cost(gigabytes, seconds * (recipe.epochs * training_images or validation_images))


def one_pass(study: Study, run: Run, gpu: bool) -> Cost:
    """Over the validation images. Sorting for the Gini index uses one core."""
    size = network_size(run.recipe)
    return Cost(
        max(4, 2 + size.units * 5e-7),
        dataset_size(study, run.recipe.data)[2] * (size.flops / _flops(study, run, gpu) + size.units * 2e-7),
    )


def attacks(study: Study, run: Run, gpu: bool) -> Cost:
    settings, images = study.analyses.attacks, dataset_size(study, run.recipe.data)[2]
    passes = 3 * (settings.steps or 50) * settings.points * len(settings.norms) * min(images, settings.images)
    return Cost(6, 3 * passes * network_size(run.recipe).flops / _flops(study, run, gpu))


def manifolds(study: Study, run: Run, _gpu: bool, trials: int = 0) -> Cost:
    settings, size = study.analyses.manifolds, network_size(run.recipe)
    points = min(dataset_size(study, run.recipe.data)[0], settings.classes) * settings.images
    flops = points * (20 * size.flops + 2 * 4 * size.units * settings.dimensions) + 7 * 12 * trials * 4 * points**3
    return Cost(min(10, 4 + points * size.units / 4e8), settings.samples * flops / _flops(study, run, gpu=False))


def simulation(study: Study, run: Run, gpu: bool) -> Cost:
    return manifolds(study, run, gpu, study.analyses.simulation.trials)


def _flops(study: Study, run: Run, gpu: bool) -> float:
    return GPU_FLOPS if gpu else CORE_FLOPS * study.threads_for(run.dataset)
