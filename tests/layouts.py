"""A tiny ImageNet in each layout that people have it in, as {path: content}."""

import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
from PIL import Image

from divnorm.spec.datasets import DataSpec

SPEC = DataSpec(name="imagenet", short_side=256, jpeg_quality=90)
IDS = ["n01440764", "n01443537", "n01484850"]
DEVKIT_ORDER = [IDS[2], IDS[0], IDS[1]]


def photograph(label, number):
    """Its brightness tells its class."""
    stream = io.BytesIO()
    pixels = 80 * label + np.random.default_rng([label, number]).integers(0, 40, (30 + number, 40, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(stream, "JPEG")
    return stream.getvalue()


TRAIN = {
    name: {f"{name}_{number}.JPEG": photograph(label, number) for number in range(3)} for label, name in enumerate(IDS)
}
LABELS = [1, 2, 0, 0, 2, 1]
VALIDATION = {
    f"ILSVRC2012_val_{number:08d}.JPEG": photograph(label, 10 + number) for number, label in enumerate(LABELS, 1)
}
CLASS_OF = {name: IDS[label] for name, label in zip(VALIDATION, LABELS, strict=True)}


def tar(files, mode="w"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in reversed(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def devkit():
    fields = [("ILSVRC2012_ID", object), ("WNID", object), ("num_children", object)]
    synsets = [(number, name, 0) for number, name in enumerate(DEVKIT_ORDER, 1)] + [(4, "n00001740", 3)]
    meta = io.BytesIO()
    scipy.io.savemat(meta, {"synsets": np.array(synsets, fields)[:, None]})
    truth = "".join(f"{DEVKIT_ORDER.index(name) + 1}\n" for name in CLASS_OF.values())
    return under(
        "ILSVRC2012_devkit_t12/data",
        {"meta.mat": meta.getvalue(), "ILSVRC2012_validation_ground_truth.txt": truth.encode()},
    )


def table(rows, names=IDS):
    columns = {
        "image": [{"bytes": content, "path": None} for content, _ in rows],
        "label": [label for _, label in rows],
    }
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})}
    return pa.table(columns).replace_schema_metadata(metadata)


def parquet_file(rows, names=IDS):
    stream = io.BytesIO()
    pq.write_table(table(rows, names), stream)
    return stream.getvalue()


def arrow_file(rows):
    stream, content = io.BytesIO(), table(rows)
    with pa.ipc.new_stream(stream, content.schema) as writer:
        writer.write_table(content, max_chunksize=2)
    return stream.getvalue()


def webdataset(images):
    """From (name, class, content)."""
    files = {}
    for name, kind, content in images:
        key = name.removesuffix(".JPEG")
        files |= {f"{key}.cls": b"%d" % IDS.index(kind), f"{key}.jpg": content, f"{key}.json": b"{}"}
    return tar(files)


def labelled_by_name(images):
    return {name.replace(".", f"_{kind}."): content for name, kind, content in images}


CLASS_TARS = {f"{name}.tar": tar(files) for name, files in TRAIN.items()}
CLASS_FOLDERS = {f"train/{name}/{file}": content for name, files in TRAIN.items() for file, content in files.items()}
SOLUTION = "ImageId,PredictionString\n" + "".join(
    f"{file[:-5]},{name} 1 2 3 4 \n" for file, name in sorted(CLASS_OF.items(), reverse=True)
)
TRAINING = [(file, name, content) for name, files in TRAIN.items() for file, content in files.items()]
VALIDATING = [(file, CLASS_OF[file], content) for file, content in VALIDATION.items()]
TRAIN_ROWS, VALIDATION_ROWS = ([(each, IDS.index(name)) for _, name, each in split] for split in (TRAINING, VALIDATING))
SHARDS = {f"imagenet1k-train-{number:04d}.tar": webdataset(TRAINING[number::3]) for number in range(3)}
LAYOUTS = {
    "class folders": CLASS_FOLDERS | {f"val/{CLASS_OF[file]}/{file}": content for file, content in VALIDATION.items()},
    "official tars": {
        "ILSVRC2012_img_train.tar": tar(CLASS_TARS),
        "ILSVRC2012_img_val.tar": tar(VALIDATION),
        "ILSVRC2012_devkit_t12.tar.gz": tar(devkit(), "w:gz"),
    },
    "class tars": under("train", CLASS_TARS) | under("ILSVRC2012_img_val", VALIDATION) | devkit(),
    "flat with a list": CLASS_FOLDERS
    | under("val", VALIDATION)
    | {"imagenet_2012_validation_synset_labels.txt": "\r\n".join(CLASS_OF.values()).encode("utf-8-sig")},
    "kaggle": under("ILSVRC/Data/CLS-LOC", CLASS_FOLDERS | under("val", VALIDATION) | under("test", VALIDATION))
    | {"LOC_val_solution.csv": SOLUTION.encode(), "ILSVRC/Annotations/x.xml": b""},
    "parquet": {
        "README.md": b"",
        "data/train-00000-of-00001.parquet": parquet_file(
            [(content, IDS.index(name)) for name in IDS for content in TRAIN[name].values()]
        ),
        "data/validation-00000-of-00001.parquet": parquet_file(list(zip(VALIDATION.values(), LABELS, strict=True))),
        "data/test-00000-of-00001.parquet": parquet_file([(b"", -1)]),
    },
    "converted parquet": {
        "default/train/0000.parquet": parquet_file(TRAIN_ROWS),
        "default/validation/0000.parquet": parquet_file(VALIDATION_ROWS),
    },
    "saved to disk": {
        "dataset_dict.json": b"{}",
        "train/data-00000-of-00002.arrow": arrow_file(TRAIN_ROWS[:4]),
        "train/data-00001-of-00002.arrow": arrow_file(TRAIN_ROWS[4:]),
        "train/cache-1234.arrow": arrow_file(TRAIN_ROWS[:1]),
        "validation/data-00000-of-00001.arrow": arrow_file(VALIDATION_ROWS),
    },
    "arrow cache": under(
        "datasets/ILSVRC___imagenet-1k/default/0.0.0",
        {
            "bdf6/imagenet-1k-train-00000-of-00001.arrow": arrow_file(TRAIN_ROWS),
            "bdf6/imagenet-1k-validation.arrow": arrow_file(VALIDATION_ROWS),
            "bdf6/cache-1acb.arrow": arrow_file(TRAIN_ROWS[:1]),
            "77aa.incomplete/imagenet-1k-train.arrow": arrow_file(TRAIN_ROWS[:3]),
            "77aa.incomplete/imagenet-1k-validation.arrow": arrow_file(VALIDATION_ROWS),
        },
    ),
    "hugging face's tars": {
        "data/train_images_0.tar.gz": tar(labelled_by_name(TRAINING[:4]), "w:gz"),
        "data/train_images_1.tar.gz": tar(labelled_by_name(TRAINING[4:]), "w:gz"),
        "data/val_images.tar.gz": tar(labelled_by_name(VALIDATING), "w:gz"),
        "data/test_images.tar.gz": tar({"ILSVRC2012_test_00000001.JPEG": b""}, "w:gz"),
    },
    "those unpacked": under("train", labelled_by_name(TRAINING)) | under("val", labelled_by_name(VALIDATING)),
    "webdataset": SHARDS | {"imagenet1k-validation-00.tar": webdataset(VALIDATING)},
}
LAYOUTS["unpacked twice over"] = {
    f"{name.partition('/')[0]}/{name}": each for name, each in LAYOUTS["class folders"].items()
}
LAYOUTS["both caches"] = (
    LAYOUTS["arrow cache"]
    | under("hub/datasets--ILSVRC--imagenet-1k/snapshots/4603", LAYOUTS["parquet"])
    | under("datasets/downloads/extracted/5e1f/imagenet", LAYOUTS["class folders"])
)
LAYOUTS["a tar for each split"] = {"train.tar": tar(CLASS_FOLDERS), "val.tar": tar(labelled_by_name(VALIDATING))}
LAYOUTS["leftover tars"] = LAYOUTS["class folders"] | {
    "train/ILSVRC2012_img_train.tar": tar(CLASS_TARS),
    "ILSVRC2012_img_train.tar": tar(CLASS_TARS)[:15_000],
    "ILSVRC2012_img_val.tar": tar(VALIDATION),
    "train.tar": b"",
    "train.parquet": b"",
}
LAYOUTS["tars moved into their folders"] = devkit() | {
    "train/ILSVRC2012_img_train.tar": tar(CLASS_TARS),
    "val/ILSVRC2012_img_val.tar": tar(VALIDATION),
}


def laid_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
