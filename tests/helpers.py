"""Small data sets in each source layout, and small studies."""

import io
import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from divnorm.results.record import read_record, write_record
from divnorm.spec.load import load_study

ROOT = Path(__file__).parents[1]
CLASSES = ["apple", "bear", "cloud", "dolphin"]


def study(base="demo", **settings):
    """Built-in studies only, whatever config/local.yaml says."""
    return load_study(ROOT / "config", [ROOT / "config" / f"{base}.yaml"], settings, with_local=False)


def rewrite_record(folder, **changes):
    """As if training had written it so."""
    write_record(folder, read_record(folder).model_copy(update=changes))


def pictures(per_class=8, seed=0):
    """{split: (images, labels)}: each class has a colour, so that it can be learned in a few steps."""
    rng = np.random.default_rng(seed)
    colours = np.array([[200, 0, 0], [0, 200, 0], [0, 0, 200], [200, 200, 0]])
    splits = {}
    for split, count in (("train", per_class), ("test", max(2, per_class // 2))):
        labels = rng.permutation(np.repeat(np.arange(len(CLASSES)), count))
        images = colours[labels][:, None, None] + rng.integers(0, 56, (len(labels), 32, 32, 3))
        splits[split] = images.astype(np.uint8), labels
    return splits


def png(pixels):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return stream.getvalue()


def as_folders(splits, folder):
    for split, (images, labels) in splits.items():
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            path = folder / split / CLASSES[label] / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(png(image))
    return folder


def as_pickles(splits, folder):
    folder.mkdir(parents=True)
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": CLASSES}, 3))
    for split, (images, labels) in splits.items():
        rows = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        (folder / split).write_bytes(pickle.dumps({"data": rows, "fine_labels": labels.tolist()}, 3))
    return folder


def as_archive(splits, folder):
    inner = as_pickles(splits, folder / "cifar-100-python")
    with tarfile.open(folder / "cifar.tar.gz", "w:gz") as tar:
        tar.add(inner, inner.name)
    return folder / "cifar.tar.gz"


def as_parquet(splits, folder):
    """With the classes numbered backwards, and two shards a split."""
    folder.mkdir(parents=True)
    metadata = {"huggingface": json.dumps({"info": {"features": {"fine_label": {"names": CLASSES[::-1]}}}})}
    for split, (images, labels) in splits.items():
        for shard in range(2):
            columns = {
                "img": [{"bytes": png(image), "path": None} for image in images[shard::2]],
                "fine_label": len(CLASSES) - 1 - labels[shard::2],
            }
            table = pa.table(columns).replace_schema_metadata(metadata)
            pq.write_table(table, folder / f"{split}-{shard:05d}-of-00002.parquet")
    return folder
