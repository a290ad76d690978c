"""TensorFlow Datasets' prepared records, by index and without TensorFlow."""

import io
import os
import struct
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.download.extractor import ExtractError

from yolov1_jax.errors import UserError, first_few, unknown

# All that these builders ask of TensorFlow is to open files.
_FILES_ONLY = SimpleNamespace(
    io=SimpleNamespace(gfile=SimpleNamespace(GFile=open, exists=os.path.exists)),
    compat=SimpleNamespace(as_text=os.fsdecode),
)
_IMAGENET = "tensorflow_datasets.datasets.imagenet2012"
_WITHOUT_TENSORFLOW = {
    "tensorflow_datasets.object_detection.voc.tf": _FILES_ONLY,
    "tensorflow_datasets.core.download.extractor.tf": _FILES_ONLY,
    f"{_IMAGENET}.imagenet_common.tf": _FILES_ONLY,
    f"{_IMAGENET}.imagenet2012_dataset_builder.tf": _FILES_ONLY,
    # Pillow decodes the few CMYK and PNG files that the builder would re-encode.
    f"{_IMAGENET}.imagenet2012_dataset_builder.Builder._fix_image": lambda self, name, image: image,
}


def prepared(name: str) -> tfds.core.DatasetBuilder:
    """The dataset's builder, after downloading and preparing it if this is its first use."""
    try:
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except (ValueError, ImportError) as error:
        raise UserError(f"tfds:{name}: {str(error).splitlines()[0]}") from error
    if not builder.is_prepared():
        try:
            with ExitStack() as patches, redirect_stdout(sys.stderr):
                for target, replacement in _WITHOUT_TENSORFLOW.items():
                    patches.enter_context(mock.patch(target, replacement))
                builder.download_and_prepare(file_format="array_record")
        except (OSError, AssertionError, tfds.download.DownloadError, ExtractError) as error:
            raise UserError(_by_hand(name, builder, error)) from error
    return builder


def _by_hand(name: str, builder: tfds.core.DatasetBuilder, error: Exception) -> str:
    wanted = getattr(builder.builder_config, "filenames", {}).values()
    return (
        f"tfds:{name} could not be downloaded and prepared: {str(error).strip()}\n"
        f"Put the official archives in {Path(builder.data_dir_root, 'downloads', 'manual')} and run this again."
        + first_few(list(wanted))
    )


class Records:
    """One split. Pictures stay encoded."""

    def __init__(self, builder: tfds.core.DatasetBuilder, split: str) -> None:
        splits = builder.info.splits
        split = "validation" if split == "val" and "val" not in splits else split
        if split not in splits:
            raise unknown(f"split of tfds:{builder.name}:", split, list(splits))
        self.name = f"{builder.data_dir}:{split}"
        self.stamp = str(Path(builder.data_dir, "dataset_info.json").stat().st_mtime_ns)
        self._features = builder.info.features
        self._raw: Sequence[bytes] | TFRecords
        if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
            self._raw = builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
        else:
            self._raw = TFRecords(splits[split].filepaths)

    def __len__(self) -> int:
        return len(self._raw)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._features.deserialize_example_np(self._raw[index], decoders={"image": tfds.decode.SkipDecoding()})


class TFRecords:
    """TFRecord files by index. A record is its length (8 bytes), a checksum (4), its data and a checksum (4)."""

    def __init__(self, paths: Sequence[os.PathLike[str]]) -> None:
        self._places = []
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                while header := file.read(12):
                    (length,) = struct.unpack("<Q4x", header)
                    self._places.append((path, file.tell(), length))
                    file.seek(length + 4, os.SEEK_CUR)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> bytes:
        path, offset, length = self._places[index]
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(length)


@dataclass(frozen=True, slots=True)
class RecordImage:
    """The picture in one record."""

    """The picture in one TFDS record."""

    records: Records
    index: int

    @property
    def name(self) -> str:
        """Its split and place."""
        """The split, and the record's index in it."""
        return f"{self.records.name}[{self.index}]"

    def stamp(self) -> str:
        """When the dataset was prepared."""
        """Changes when the dataset is prepared anew."""
        return self.records.stamp

    def open(self) -> Image.Image:
        """The picture as it is stored."""
        """Opens the record's encoded picture."""
        return Image.open(io.BytesIO(self.records[self.index]["image"]))
