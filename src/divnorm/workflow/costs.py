"""What each job needs, worked out from its recipe without building a network.

Each job has a time that is expected, and a generous one for its limit. Training that outlasts its limit resumes, and
any other job that fails asks for twice the time and memory.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from divnorm.data.shapes import CLASSES
from divnorm.nn import architecture
from divnorm.results.manifest import read_manifest
from divnorm.results.plan import Run
from divnorm.spec.datasets import DataSpec
from divnorm.spec.recipe import Recipe
from divnorm.spec.study import Study
from divnorm.workflow.machine import uses_gpu

# Slow enough for an old GPU and an old core.
GPU_FLOPS, CORE_FLOPS, PHOTOS_PER_CORE_SECOND = 5e12, 2e10, 300
# Measured on an H100; see docs/performance.md. A step of 128 images, as a mean over the paper's models, and at quarter
# width, where it is mostly launches; an epoch over its steps; and the photographs that a core beside it loads.
STEP_SECONDS, FASTEST_STEP_SECONDS, MEASURED_BATCH = {"cifar100": 0.0027, "imagenet": 0.0087}, 0.001, 128
EPOCH_OVER_STEPS, EXPECTED_PHOTOS_PER_CORE_SECOND = 1.19, 1240
EXPECTED_CORE_FLOPS, START_SECONDS, SHORT_START_SECONDS = 5e10, 30, 10
# Decoders are counted to keep up with that GPU on a usual node, whose cores load 600 a second, with a quarter to spare.
PHOTOS_PER_DECODER_SECOND = 450
CORES_BESIDE_A_GPU = 2  # where nothing is decoded: one starts the kernels, and one is for the rest of the job
# On one core at the paper's size, which is its network for ImageNet and 50 classes of 100 images in 5,000 dimensions:
# a sample of the mean-field measure at every ReLU; the simulation's points at every ReLU; its 20 trials at one.
MEAN_FIELD_SAMPLE_SECONDS, SIMULATED_POINTS_SECONDS, SIMULATED_LAYER_SECONDS = 120, 170, 240
# The work that those times stand for: a pass of the sample through the network, and `_gram_flops`.
PAPERS_PASS_FLOPS, PAPERS_GRAM_FLOPS, PAPERS_POINTS, PAPERS_TRIALS, RELUS = 7.56e12, 2.61e13, 5000, 20, 7
LEAST_MEAN_FIELD_SECONDS = 5  # the measures themselves, which do not depend on the network
SHARE_OF_THREADS_USED = 0.5  # by a measurement that has several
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
    expected: float = 0
    spare_minutes: int = 10  # added to the limit, for starting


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


def node_check(_study: Study, _spec: DataSpec, _gpu: bool) -> Cost:
    return Cost(6, 300, 2 * START_SECONDS)


def packing(study: Study, spec: DataSpec, _gpu: bool) -> Cost:
    threads, images = study.threads_for(spec.name), sum(dataset_size(study, spec)[1:])
    expected = images * (0.01 if spec.dataset.photos else 0.001) / threads
    return Cost(2 + 0.5 * threads, images * 0.05 / threads, START_SECONDS + expected)


def training_threads(study: Study, run: Run, gpu: bool, group: Sequence[Run] = ()) -> int:
    """Beside a GPU, the decoders that it needs and one more. The runs of a group share each decoded batch."""
    most = study.threads_for(run.dataset)
    if not gpu or not run.recipe.data.dataset.photos:
        return min(most, CORES_BESIDE_A_GPU) if gpu else most
    seconds_an_image = sum(_seconds_on_a_gpu(each.recipe) for each in group or [run])
    needed = 1 + math.ceil(1 / (seconds_an_image * PHOTOS_PER_DECODER_SECOND))
    return study.threads[study.part_of(run.dataset)] or min(most, needed)


def measuring_threads(study: Study, dataset: str) -> int:
    """Further threads are idle half of the time, and a study on GPUs has measurements enough to fill any cores."""
    return 1 if uses_gpu(study) else study.threads_for(dataset)


def training(study: Study, run: Run, gpu: bool, group: Sequence[Run] = ()) -> Cost:
    """The time is this run's share of its group's, and the memory is that of the whole group."""
    recipe, size, threads = run.recipe, network_size(run.recipe), training_threads(study, run, gpu, group)
    seconds = 3 * size.flops / (GPU_FLOPS if gpu else CORE_FLOPS * threads)
    on_a_cpu = max(3 * size.flops / (EXPECTED_CORE_FLOPS * threads), FASTEST_STEP_SECONDS / recipe.batch_size)
    expected = EPOCH_OVER_STEPS * _seconds_on_a_gpu(recipe) if gpu else on_a_cpu
    # Weights, gradients, momentum and the copies made while saving; activations, unless they are on a GPU.
    gigabytes = 4 + (24 * size.weights + (0 if gpu else 64 * size.units * recipe.batch_size)) / 1e9
    others = [other for other in group if other.id != run.id]
    gigabytes += 0 if gpu else sum(12 * network_size(other.recipe).weights for other in others) / 1e9
    if recipe.data.dataset.photos:
        seconds = max(seconds, 1 / (PHOTOS_PER_CORE_SECOND * threads * (1 + len(others))))
        expected = max(expected, 1 / (EXPECTED_PHOTOS_PER_CORE_SECOND * max(1, threads - gpu) * (1 + len(others))))
        # Slurm counts the files that a job reads against its memory. Without room, each epoch reads the disk again.
        gigabytes += threads * recipe.batch_size / 128 + packed_bytes(study, recipe.data) / 1e9
        gigabytes += min(dataset_size(study, recipe.data)[2], 50_000) * 3 * 224**2 / 1e9  # decoded validation images
    gigabytes = study.memory_gb[study.part_of(run.dataset)] or gigabytes
    _, training_images, validation_images = dataset_size(study, recipe.data)
    images = recipe.epochs * training_images or validation_images
    # Images that go only forward cost a third of a step. A lesion is scored on clean images and on ten draws.
    if recipe.lesion:
        images = (recipe.lesion.images + 11 * validation_images) // 3
    passes = images + recipe.epochs * validation_images / 3
    return Cost(gigabytes, seconds * images, START_SECONDS + expected * passes)


def one_pass(study: Study, run: Run, gpu: bool) -> Cost:
    """Over the validation images. Sorting for the Gini index uses one core."""
    size, images = network_size(run.recipe), dataset_size(study, run.recipe.data)[2]
    return Cost(
        max(4, 2 + size.units * 5e-7),
        images * (size.flops / _flops(study, run, gpu) + size.units * 2e-7),
        SHORT_START_SECONDS + images * size.flops / _expected_flops(study, run, gpu),
    )


def one_pass_in_a_group(study: Study, run: Run, gpu: bool) -> Cost:
    """The limit of a group is the sum of its members', and it starts only once."""
    return one_pass(study, run, gpu)._replace(spare_minutes=3)


def attacks(study: Study, run: Run, gpu: bool) -> Cost:
    settings, images = study.analyses.attacks, dataset_size(study, run.recipe.data)[2]
    passes = 3 * (settings.steps or 50) * settings.points * len(settings.norms) * min(images, settings.images)
    flops = 3 * passes * network_size(run.recipe).flops
    expected = flops / _expected_flops(study, run, gpu) * (4 if gpu else 1)  # in float32, not bfloat16
    return Cost(6, flops / _flops(study, run, gpu), START_SECONDS + expected)


def manifolds(study: Study, run: Run, _gpu: bool) -> Cost:
    size = _points(study, run) * network_size(run.recipe).flops / PAPERS_PASS_FLOPS
    return _of_manifolds(study, run, max(LEAST_MEAN_FIELD_SECONDS, MEAN_FIELD_SAMPLE_SECONDS * size))


def simulation(study: Study, run: Run, _gpu: bool) -> Cost:
    """A trial's time grows with the cube of the points."""
    making = SIMULATED_POINTS_SECONDS * _gram_flops(study, run) / PAPERS_GRAM_FLOPS
    size = (_points(study, run) / PAPERS_POINTS) ** 3 * study.analyses.simulation.trials / PAPERS_TRIALS
    return _of_manifolds(study, run, making + RELUS * SIMULATED_LAYER_SECONDS * size)


def _of_manifolds(study: Study, run: Run, core_seconds_a_sample: float) -> Cost:
    seconds = study.analyses.manifolds.samples * core_seconds_a_sample / _busy_cores(study, run)
    gigabytes = min(11, 5 + _points(study, run) * network_size(run.recipe).units / 4e8)
    return Cost(gigabytes, 3 * seconds, START_SECONDS + seconds)


def _points(study: Study, run: Run) -> int:
    settings = study.analyses.manifolds
    return min(dataset_size(study, run.recipe.data)[0], settings.classes) * settings.images


def _gram_flops(study: Study, run: Run) -> float:
    """Running the network, products of the points with each other, and factoring those."""
    points, size = _points(study, run), network_size(run.recipe)
    return points * size.flops + points**2 * size.units + 4 * RELUS * points**3


def _seconds_on_a_gpu(recipe: Recipe) -> float:
    """For each image of a step. Another network is taken to do as many operations a second as the paper's."""
    return max(3 * network_size(recipe).flops / _gpu_flops(recipe), FASTEST_STEP_SECONDS / recipe.batch_size)


def _gpu_flops(recipe: Recipe) -> float:
    layout = architecture.LAYOUTS[recipe.network.layout]
    papers = architecture.network_size(layout, 1, 3, layout.classes)
    return 3 * papers.flops * MEASURED_BATCH / STEP_SECONDS[recipe.network.layout]


def _flops(study: Study, run: Run, gpu: bool) -> float:
    """Of a measurement, for its time limit."""
    return GPU_FLOPS if gpu else CORE_FLOPS * measuring_threads(study, run.dataset)


def _expected_flops(study: Study, run: Run, gpu: bool) -> float:
    return _gpu_flops(run.recipe) if gpu else EXPECTED_CORE_FLOPS * _busy_cores(study, run)


def _busy_cores(study: Study, run: Run) -> float:
    return max(1, SHARE_OF_THREADS_USED * measuring_threads(study, run.dataset))
