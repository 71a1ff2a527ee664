import numpy as np
import pytest
import scipy.stats
import torch
from helpers import as_folders, pictures
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import v2

from divnorm.data.augment import SmallResampler, draw_crops, resample, resample_each
from divnorm.data.loader import Batches
from divnorm.data.pack import pack
from divnorm.spec.datasets import DataSpec


def with_torchvision(image, corner, extent, flip, size):
    cut = v2.functional.resized_crop(image.float(), *map(int, corner), *map(int, extent), [size, size], antialias=True)
    return cut.flip(-1) if flip else cut


@given(
    st.integers(8, 70),
    st.integers(8, 70),
    st.sampled_from(["resized-crop", "pad-crop", "flip"]),
    st.integers(0, 99),
)
def test_a_batch_is_cut_as_torchvision_cuts_each_image(height, width, kind, seed):
    if kind == "pad-crop":
        height = width = 32
    rng = np.random.default_rng(seed)
    images = torch.from_numpy(rng.integers(0, 256, (4, height, width, 3), dtype=np.uint8))
    crops = draw_crops(kind, np.tile([height, width], (4, 1)), rng)
    result = resample(images, torch.from_numpy(np.column_stack([crops.corner, crops.extent, crops.flip])), 32)
    each = zip(images.permute(0, 3, 1, 2), crops.corner, crops.extent, crops.flip, strict=True)
    expected = torch.stack([with_torchvision(*one, 32) for one in each])
    torch.testing.assert_close(result, expected, atol=0.01, rtol=0)
    if kind != "pad-crop":
        torch.testing.assert_close(
            resample_each(images, torch.from_numpy(crops.boxes()), 32), expected, atol=0.01, rtol=0
        )


@pytest.mark.parametrize("kind", ["resized-crop", "pad-crop", "flip"])
def test_small_images_are_cut_as_torchvision_cuts_them(kind):
    rng, resampler = np.random.default_rng(0), SmallResampler(32, torch.device("cpu"))
    images = torch.from_numpy(rng.integers(0, 256, (200, 32, 32, 3), dtype=np.uint8))
    crops = draw_crops(kind, np.full((200, 2), 32), rng)
    each = zip(images.permute(0, 3, 1, 2), crops.corner, crops.extent, crops.flip, strict=True)
    expected = torch.stack([with_torchvision(*one, 32) for one in each])
    torch.testing.assert_close(
        resampler(images, torch.from_numpy(resampler.entries(crops))), expected, atol=0.01, rtol=0
    )


@pytest.mark.parametrize("size", [(32, 32), (256, 341), (40, 900)])
def test_boxes_are_distributed_as_torchvisions(size):
    torch.manual_seed(0)
    transform, image = v2.RandomResizedCrop(32), torch.zeros(3, *size)
    theirs = np.array([transform.get_params(image, transform.scale, transform.ratio) for _ in range(1500)])
    crops = draw_crops("resized-crop", np.tile(size, (20_000, 1)), np.random.default_rng(0))
    assert scipy.stats.ks_2samp(np.hstack([crops.corner, crops.extent]), theirs).pvalue.min() > 0.001
    assert (crops.corner >= 0).all() and (crops.corner + crops.extent <= size).all()
    assert crops.flip.mean() == pytest.approx(0.5, abs=0.02)


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    source = as_folders(pictures(2), folder / "source")
    for path, size in zip(
        sorted(source.glob("train/*/*")), [(341, 256), (256, 500), (900, 700), (224, 224)], strict=False
    ):
        Image.open(path).resize(size).save(path)
    pack(DataSpec(name="imagenette"), source, folder / "packed")
    return Batches(folder / "packed", "train", torch.device("cpu"))


def test_photographs_are_validated_as_in_pytorchs_example(photographs):
    transform = v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.PILToTensor()])
    expected = torch.stack([transform(photographs.packed.image(index)) for index in range(8)])
    torch.testing.assert_close(photographs.plain(np.arange(8)), expected / 255)


@pytest.mark.parametrize("kind", ["resized-crop", "pad-crop", "flip"])
def test_photographs_of_any_size_are_augmented_together(photographs, kind):
    images = [v2.functional.pil_to_tensor(photographs.packed.image(index)) for index in range(8)]
    crops = draw_crops(kind, np.array([image.shape[1:] for image in images]), np.random.default_rng(1))
    expected = [with_torchvision(*one, 224) for one in zip(images, crops.corner, crops.extent, crops.flip, strict=True)]
    [result] = photographs.augmented_stream([(np.arange(8), np.random.default_rng(1))], kind)
    # Large originals are shrunk in whole numbers, along each side in turn.
    torch.testing.assert_close(255 * result, torch.stack(expected), atol=1.01, rtol=0)


def test_small_images_are_flipped_and_standardised(tmp_path):
    pack(DataSpec(name="cifar100"), as_folders(pictures(), tmp_path / "source"), tmp_path / "packed")
    data, indices = Batches(tmp_path / "packed", "train", torch.device("cpu")), np.arange(32)
    plain, flipped = data.plain(indices), data.cropper("flip", np.random.default_rng(0))(indices)
    same, mirrored = ((flipped == other).flatten(1).all(1) for other in (plain, plain.flip(-1)))
    assert (same ^ mirrored).all() and same.any() and mirrored.any()
    std, mean = torch.std_mean(data.standardise(plain), (0, 2, 3))
    assert mean.tolist() + std.tolist() == pytest.approx([0, 0, 0, 1, 1, 1], abs=1e-3)
