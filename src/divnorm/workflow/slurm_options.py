"""From a job's resources to the options of sbatch, and back."""

import re
import shlex
from argparse import ArgumentError, ArgumentParser
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from divnorm.errors import UserError

# The resources have the names that they have in Snakemake's Slurm plugin, which refuses these options in `slurm_extra`.
_NAMED = {
    "slurm_account": ("--account", "-A"),
    "slurm_partition": ("--partition", "-p"),
    "clusters": ("--clusters", "-M"),
    "qos": ("--qos", "-q"),
    "constraint": ("--constraint", "-C"),
    "gres": ("--gres",),
}
_AMOUNTS = {"runtime": ("--time",), "mem_mb": ("--mem",), "mem_mb_per_cpu": ("--mem-per-cpu",)}
_ASKS_FOR_A_GPU = re.compile(r" (--gpus|-G)| --(gres|tres-per-task)[= ](\S*[,:/])?(gpu|shard|mps)\b")


def sbatch_options(threads: int, resources: Mapping[str, Any], omit: Collection[str] = ()) -> list[str]:
    """`omit` may hold `mem` and `gpus`. Of two options with one name, sbatch takes the later."""
    own = [word for name in ("slurm_options", "slurm_extra") for word in shlex.split(resources.get(name, ""))]
    named = {option: resources[name] for name, (option, *_) in (_NAMED | _AMOUNTS).items() if resources.get(name)}
    if "mem" in omit or any(word.startswith("--mem-per-") for word in (*named, *own)):  # sbatch refuses both
        named.pop("--mem", None)
    options = ["--nodes=1", "--ntasks=1", f"--cpus-per-task={resources.get('cpus_per_task', threads)}", "--requeue"]
    options += [*(f"{option}={value}" for option, value in named.items()), *own]
    if resources.get("gpu") and "gpus" not in omit and not _ASKS_FOR_A_GPU.search(" ".join(options)):
        model = resources.get("gpu_model")
        options.append(f"--gpus={f'{model}:' if model else ''}{resources['gpu']}")
    if seconds := resources.get("warning_seconds"):
        options.append(f"--signal=B:TERM@{seconds}")
    return options


def as_resources(options: Sequence[str]) -> dict[str, str]:
    """Options that have no resource of their own go under `slurm_options`.

    >>> as_resources(["-q", "long", "--gres=gpu:1", "--nice"])
    {'qos': 'long', 'gres': 'gpu:1', 'slurm_options': '--nice'}
    """
    named, others = _take(options, _NAMED)
    return named | ({"slurm_options": shlex.join(others)} if others else {})


def excluding(nodes: Collection[str], options: Sequence[str]) -> list[str]:
    """The nodes that the site's own options exclude stay excluded."""
    own, _ = _take(options, {"exclude": ("--exclude", "-x")})
    return [*options, f"--exclude={','.join([*own.values(), *sorted(nodes)])}"] if nodes else [*options]


def _take(options: Sequence[str], flags: Mapping[str, Sequence[str]]) -> tuple[dict[str, str], list[str]]:
    """The values of these flags, and the other options."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name, spellings in flags.items():
        parser.add_argument(*spellings, dest=name)
    try:
        found, others = parser.parse_known_args(options)
    except ArgumentError as error:
        raise UserError(f"In the options of sbatch `{shlex.join(options)}`, {error}.") from error
    return {name: value for name, value in vars(found).items() if value}, others
