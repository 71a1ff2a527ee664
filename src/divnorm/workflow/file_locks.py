"""Whether a folder's locks keep the jobs of different nodes apart."""

import fcntl
import tempfile
from pathlib import Path

from divnorm.errors import UserError

# With these options of Lustre and NFS, a lock holds on one node only.
_LOCAL_LOCKS = {"localflock", "nolock", "local_lock=flock", "local_lock=all"}


def check_locks(folder: Path, setting: str, mounts: Path = Path("/proc/mounts")) -> str:
    advice = f"Set {setting} to a folder that you can write to, on a file system with flock across nodes."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder) as file, Path(file.name).open("w") as again:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if local := _LOCAL_LOCKS & _mount_options(folder.resolve(), mounts):
            raise UserError(
                f"{folder} is mounted with {min(local)}, so two nodes could write one run. {advice}"
            ) from None
        return f"flock works in {folder}"
    except OSError as error:
        raise UserError(f"Cannot write and lock a file in {folder}: {error.strerror}. {advice}") from error
    raise UserError(f"File locks have no effect in {folder}, so two jobs could write the same run. {advice}")


def _mount_options(folder: Path, mounts: Path) -> set[str]:
    lines = mounts.read_text(errors="replace").splitlines() if mounts.exists() else []
    options = {Path(words[1]): set(words[3].split(",")) for words in map(str.split, lines)}
    return next((options[path] for path in (folder, *folder.parents) if path in options), set())
