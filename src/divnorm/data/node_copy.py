"""A copy of a packed data set on the node's own disk, where random reads are fast."""

import logging
import os
import shutil
import stat
from pathlib import Path

from divnorm.errors import UserError
from divnorm.files import atomic
from divnorm.locks import locked
from divnorm.results.manifest import MANIFEST, read_manifest


def on_node(packed: Path, node_dir: str) -> Path:
    """The folder to read. A user's jobs on one node share the copy; if it cannot be made, they read the original."""
    manifest = read_manifest(packed)
    if manifest is None or manifest.encoding == "raw":  # those are read once, into memory
        return packed
    root = Path(os.path.expandvars(node_dir)).expanduser()
    if "$" in str(root):
        raise UserError(
            f"node_dir: {node_dir} names a variable that is not set on this node. Change node_dir, or leave it out."
        )
    copy = root / f"divnorm-{os.getuid()}" / f"{packed.name}-{manifest.fingerprint[:12]}"
    try:
        _make_private(copy.parent)
        with locked(copy.with_suffix(".lock"), "copying the images to this node", patient=True):
            if read_manifest(copy) != manifest:
                _copy(packed, copy, [*manifest.files(), MANIFEST])
    except (OSError, UserError) as error:
        logging.getLogger("divnorm").warning("Slow path: no copy on this node (%s); reading %s", error, packed)
        return packed
    return copy


def _make_private(folder: Path) -> None:
    """Refuses a folder whose content another user could have written, or could exchange later."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    parent = folder.parent.stat()
    # The sticky bit, which /tmp has, lets only its owner rename what a folder holds.
    if parent.st_uid not in (0, os.getuid()) or (parent.st_mode & stat.S_IWOTH and not parent.st_mode & stat.S_ISVTX):
        raise UserError(f"another user can replace what is in {folder.parent}")
    folder.mkdir(mode=0o700, exist_ok=True)
    own = folder.lstat()
    if not stat.S_ISDIR(own.st_mode) or own.st_uid != os.getuid() or own.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise UserError(f"{folder} is a link, or a folder that another user can write to")
    folder.chmod(0o700)


def _copy(packed: Path, copy: Path, names: list[str]) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    try:
        for name in names:  # the manifest comes last, and marks the copy as whole
            with atomic(copy / name) as temporary:
                shutil.copyfile(packed / name, temporary)
    except BaseException:
        shutil.rmtree(copy, ignore_errors=True)
        raise
