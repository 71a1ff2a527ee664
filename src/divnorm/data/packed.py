"""Reading a packed data set through memory maps."""

import zlib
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
    """The training or validation images of a packed data set, in their canonical order.

    Nothing is handed over unchecked. Photographs are checked one by one as they are read, where the index allows it.
    Other sets are checked whole, when they are opened.
    """

    def __init__(self, folder: Path, split: Split) -> None:
        manifest = read_manifest(folder)
        if manifest is None:
            raise UserError(f"There is no packed data set in {folder}. Run the workflow again to pack it.")
        self.manifest, self.split = manifest, split
        self._folder, self._pixel_sum = folder, manifest.splits[split].pixel_sum
        self._check([index_name(split)])
        index = _mapped(folder / index_name(split))
        self.labels: NDArray[np.int64] = _numbers(index["label"]).astype(np.int64)
        self._rows = _numbers(index["row"])
        self._crc32 = _numbers(index["crc32"]) if "crc32" in index.column_names else None
        shards = manifest.splits[split].shards
        if self._crc32 is None or manifest.encoding == "raw":
            self._check(shards)
        self._shards = {folder / name: _mapped(folder / name) for name in shards}
        try:
            self._images = pa.concat_tables(self._shards.values())["image"]
        except (pa.ArrowException, KeyError) as error:
            raise _damaged(folder / f"{split}-*.arrow") from error
        if len(self._images) != len(self):
            raise _damaged(folder / f"{split}-*.arrow")

    def _check(self, names: list[str]) -> None:
        known = {
            self._folder / name: self.manifest.checksums[name] for name in names if name in self.manifest.checksums
        }
        with ThreadPoolExecutor() as pool:
            for path, found in zip(known, pool.map(checksum, known), strict=True):
                if found != known[path]:
                    raise _damaged(path)

    def __len__(self) -> int:
        return len(self.labels)

    def content(self, index: int) -> bytes:
        row = int(self._rows[index])
        content: bytes = self._images[row].as_py()
        if self._crc32 is not None and zlib.crc32(content) != self._crc32[index]:
            ends = np.cumsum([len(shard) for shard in self._shards.values()])
            raise _damaged(list(self._shards)[np.searchsorted(ends, row, side="right")])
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
        table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        table.validate(full=True)  # reads where each image starts, but not the images
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise _damaged(path) from error
    return table


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is missing or damaged. Delete {path.parent} to have it packed again.")
