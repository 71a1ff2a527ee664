"""Reading a packed data set through memory maps."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from divnorm.data.pictures import Pixels, decode
from divnorm.errors import UserError
from divnorm.files import checksum
from divnorm.results.manifest import Split, index_name, read_manifest


class PackedSplit:
    """The training or validation images of a packed data set, in their canonical order."""

    def __init__(self, folder: Path, split: Split) -> None:
        manifest = read_manifest(folder)
        if manifest is None:
            raise UserError(f"There is no packed data set in {folder}. Run the workflow again to pack it.")
        self.manifest = manifest
        self._folder, self._pixel_sum = folder, manifest.splits[split].pixel_sum
        names = [name for name in (index_name(split), *manifest.splits[split].shards) if name in manifest.checksums]
        with ThreadPoolExecutor() as pool:
            for name, found in zip(names, pool.map(checksum, map(folder.joinpath, names)), strict=True):
                if found != manifest.checksums[name]:
                    raise _damaged(folder / name)
        index = _mapped(folder / index_name(split))
        self.labels: NDArray[np.int64] = _numbers(index["label"]).astype(np.int64)
        self._rows = _numbers(index["row"])
        self._images = pa.concat_tables(_mapped(folder / name) for name in manifest.splits[split].shards)["image"]

    def __len__(self) -> int:
        return len(self.labels)

    def content(self, index: int) -> bytes:
        content: bytes = self._images[int(self._rows[index])].as_py()
        return content

    def image(self, index: int) -> Image.Image:
        content = self.content(index)
        return Image.frombytes("RGB", (32, 32), content) if self.manifest.encoding == "raw" else decode(content)

    def all_pixels(self) -> Pixels:
        """(N, 32, 32, 3), for a data set stored as raw pixels."""
        stored = [np.frombuffer(chunk.buffers()[2], np.uint8, len(chunk) * 3072) for chunk in self._images.chunks]
        pixels: Pixels = np.concatenate(stored).reshape(-1, 32, 32, 3)[self._rows]
        if not self.manifest.checksums and pixels.sum(dtype=np.int64) != self._pixel_sum:
            raise _damaged(self._folder / "*.arrow")
        return pixels


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    """`to_numpy` would import pandas, which training does not need."""
    return np.from_dlpack(column.combine_chunks())


def _mapped(path: Path) -> pa.Table:
    try:
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is missing or damaged. Delete {path.parent} to have it packed again.")
