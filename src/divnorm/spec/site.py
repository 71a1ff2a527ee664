"""The settings that belong to a machine or a cluster. No run's identity depends on them."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from divnorm.nn.architecture import DivisivePath
from divnorm.spec.fields import ByDataset, Count, Number, PerPart, Section, TargetName, UserPath, both

Text = Annotated[str, Field(coerce_numbers_to_str=True)]


def _options(text: str | None) -> str | None:
    if text and not "".join(shlex.split(text)).startswith("-"):
        raise ValueError("should be options of sbatch, such as --qos=long")
    return text


class Sources(ByDataset):
    __pydantic_extra__: dict[TargetName, UserPath | None] = Field(init=False)
    cifar100: UserPath | None = None
    """The official archive or its folder, Parquet files, or class folders. Downloaded if not set."""
    cifar10: UserPath | None = None
    """The same for CIFAR-10."""
    imagenette: UserPath | None = None
    """The archive, or class folders. Downloaded if not set."""
    imagenet: UserPath | None = None
    """The folder with the official tars, class folders, Kaggle's layout or Parquet. It cannot be downloaded."""
    imagenet_blurred: UserPath | None = None
    """The folder with `train_blurred` and `val_blurred`. It cannot be downloaded."""
    cue_conflict: UserPath | None = None
    """The stimuli, as `<shape>/<shape>N-<texture>M.png`. Downloaded if not set."""


class Download(Section):
    url: str
    """Where the archive is fetched from."""
    md5: Annotated[Text, Field(pattern="^[0-9a-f]{32}$")] | None
    """The archive's MD5 checksum. If it has none, its files are checked by their number and size."""


class Downloads(Section):
    cifar100: Download = Download(
        url="https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz", md5="eb9058c3a382ffc7106e4002c42a8d85"
    )
    cifar10: Download = Download(
        url="https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz", md5="c58f30108f718f92721af3b95e74349a"
    )
    imagenette: Download = Download(
        url="https://s3.amazonaws.com/fast-ai-imageclas/imagenette2.tgz",
        md5="fe2fc210e6bb7c5664d602c3cd71e612",
    )
    cue_conflict: Download = Download(
        url="https://github.com/rgeirhos/texture-vs-shape/archive/ccd0c01d42c0a8a834e90ec141e7f24fa915dc23.tar.gz",
        md5=None,
    )


class Slurm(Section):
    account: Text | None = None
    """The account that jobs are charged to."""
    gpu_partition: Text | None = None
    """The partition for jobs that need a GPU."""
    cpu_partition: Text | None = None
    """The partition for jobs that need no GPU."""
    gpu_type: Annotated[Text, Field(pattern=r"^[\w.-]+$")] | None = None
    """The type of GPU to ask for, as in `--gpus=TYPE:1`."""
    gpu_options: Annotated[str | None, AfterValidator(_options)] = None
    """More options of `sbatch` for jobs that need a GPU, such as `--qos=long --constraint=a100 --gres=gpu:1`."""
    cpu_options: Annotated[str | None, AfterValidator(_options)] = None
    """More options of `sbatch` for jobs that need no GPU."""
    omit: tuple[Literal["mem", "gpus"], ...] = ()
    """Options of `sbatch` to leave out, for a site that refuses `--mem` or `--gpus`: `[mem]`, `[gpus]` or both."""
    max_minutes: Annotated[Count, Field(ge=5)] = 1440
    """The longest time limit to ask for. Training that needs more is requeued, and resumes."""
    max_memory_gb: Count = 64
    """The most memory to ask for. A job that fails asks for twice as much next time, up to this."""


class Site(Section):
    sources: Sources = Sources()
    """Where your copy of each data set is. A data set that a study adds goes here under its own name."""
    downloads: Downloads = Downloads()
    data_dir: UserPath = Path("data")
    """Where downloads and packed data sets go. Shared between studies."""
    results_dir: UserPath = Path("results")
    """Where runs and each study's outputs go."""
    node_dir: str | None = None
    """A folder on each node's own disk, such as `$TMPDIR`. Training copies packed photographs there first."""
    device: Literal["auto", "cpu", "cuda"] = "cuda"
    """Where networks run: `cuda`, `cpu`, or `auto` for a GPU if there is one. With `cuda`, a job that finds no GPU
    fails at once."""
    divisive_path: DivisivePath = "auto"
    """How the divisive layer is computed: `fused`, `banded`, `plain` or `auto`. The choice affects the speed, and
    changes results only by rounding."""
    cuda_graph: bool = True
    """Speed up training on a GPU with a CUDA graph. The graph is used only if its results match those of ordinary
    steps."""
    threads: PerPart[Count | None] = both(None)
    """The CPU threads of a job that packs images or runs a network: by default 8 for `cifar100` and 16 for `imagenet`.
    On a CPU, a run's last digits depend on this number. With a GPU, a built-in measurement always takes one thread, and
    training on small images takes two. GPU training on photographs takes this number if you set it, and otherwise
    enough threads to keep the GPU busy."""
    memory_gb: PerPart[Count | None] = both(None)
    """The memory that a training job asks for. If not set, it is estimated, with room to cache the packed images.
    At most `slurm.max_memory_gb`."""
    runs_per_job: Count | None = None
    """The most runs that one job trains together, on the same batches. If not set, it is 9 on a GPU and 1 on a CPU."""
    save_every_seconds: Number = 120.0
    """The seconds between the checkpoints of an unfinished run. A job that trains nine runs together saves them one
    ninth as often."""
    slurm: Slurm = Slurm()
