"""A copy of a packed data set on the node's own disk, where random reads are fast."""

import logging
import os
import shutil
from pathlib import Path

from filelock import FileLock

from divnorm.errors import UserError
from divnorm.files import atomic
from divnorm.results.manifest import MANIFEST, read_manifest


def on_node(packed: Path, node_dir: str) -> Path:
    """The folder to read. Jobs on one node share the copy; if it cannot be made, they read the original."""
    manifest = read_manifest(packed)
    if manifest is None or manifest.encoding == "raw":  # those are read once, into memory
        return packed
    root = Path(os.path.expandvars(node_dir)).expanduser()
    if "$" in str(root):
        raise UserError(f"node_dir: {node_dir} names a variable that is not set on this node.")
    copy = root / f"divnorm-{os.getuid()}" / f"{packed.name}-{manifest.fingerprint[:12]}"
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(copy.with_suffix(".lock")):
            if read_manifest(copy) != manifest:
                _copy(packed, copy, [*manifest.files(), MANIFEST])
    except (OSError, UserError) as error:
        logging.getLogger("divnorm").warning("no copy on this node (%s); reading %s instead", error, packed)
        return packed
    return copy


def _copy(packed: Path, copy: Path, names: list[str]) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    try:
        for name in names:  # the manifest comes last, and marks the copy as whole
            with atomic(copy / name) as temporary:
                shutil.copyfile(packed / name, temporary)
    except BaseException:
        shutil.rmtree(copy, ignore_errors=True)
        raise
