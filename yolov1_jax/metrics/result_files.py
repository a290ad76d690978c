"""The VOC devkit's result files: one for each class, with lines of `image score xmin ymin xmax ymax`."""

import hashlib
import json
import math
import re
from collections import Counter
from itertools import compress
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
from jaxtyping import Float

from yolov1_jax.data import hold_out
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.formats.voc_xml import PIXEL_OFFSET
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.errors import UserError
from yolov1_jax.metrics.detections import Detections, by_class
from yolov1_jax.paths import read_text, write_text

FILE_NAME = re.compile(r"(?:(?:.*?_)??det_[^_]+_)?(?P<label>.+)")  # comp4_det_test_cat, or just cat
HASHED = re.compile(r"~[0-9a-f]{12}\.txt$")
BOX_DECIMALS = 3
LONGEST_LABEL = 200  # in a file's name, which may have 255 bytes
LABELS = "comp4_classes.json"  # beside the result files: the class of each whose name cannot spell it


def write(folder: Path, detections: Detections, dataset: Dataset) -> None:
    """Writes a result file for each class into a folder."""
    ids, files = [_written(example.id) for example in dataset.examples], _file_names(detections.classes)
    if unspelled := {file: name for name, file in files.items() if HASHED.search(file)}:
        write_text(folder / LABELS, json.dumps(unspelled, indent=2) + "\n")
    for name, places in zip(detections.classes, by_class(detections.labels, len(detections.classes)), strict=True):
        own = detections.take(places)
        rows = zip(own.images.tolist(), own.scores.tolist(), (own.boxes + PIXEL_OFFSET).tolist(), strict=True)
        line = "%s %.9g" + f" %.{BOX_DECIMALS}f" * 4 + "\n"
        text = "".join(line % (ids[image], score, *box) for image, score, box in rows)
        write_text(folder / files[name], text)


def require_no_others(folder: Path, classes: tuple[str, ...]) -> None:
    """Refuses a folder with results for other classes, which would be scored along with ours."""
    if others := sorted({path.name for path in folder.glob("comp4_det_*.txt")} - set(_file_names(classes).values())):
        raise UserError(f"{folder} holds another detector's results, such as {others[0]}; choose another folder.")


def _file_names(classes: tuple[str, ...]) -> dict[str, str]:
    """A label that is too long, is not Unicode, or differs from another only in case is cut short and hashed."""
    files, alike = {}, Counter(map(str.lower, classes))
    for label in classes:
        text = quote(label, safe=" ", errors="replace")
        if len(text) > LONGEST_LABEL or unquote(text) != label or alike[label.lower()] > 1:
            text = f"{text[:60]}~{hashlib.sha256(ascii(label).encode()).hexdigest()[:12]}"
        files[label] = f"comp4_det_test_{text}.txt"
    return files


def _spelled_label(file_name: str) -> str:
    return unquote(FILE_NAME.sub(r"\g<label>", Path(file_name).stem))


def _written(id: str) -> str:
    """An image's id as a line can hold it: percent-encoded if it is not UTF-8, breaks the line or has outer spaces."""
    spoils_line = id != id.strip() or len(id.splitlines()) > 1 or id.encode(errors="replace").decode() != id
    return quote(id, errors="surrogatepass") if spoils_line else id


def open_scored(spec: str, *paths: Path) -> Dataset:
    """The data that result files are of: of data without splits, the hold-out if they name no other image."""

    def divides(_: Path, whole: Dataset) -> bool:
        lines = (line for path in paths for file in _files(path).values() for line in read_text(file).splitlines())
        named = {line.strip().rsplit(maxsplit=5)[0] for line in lines if line.strip()}
        if not 0 < len(named) < len(whole):
            return False
        return named <= {_written(example.id) for example in compress(whole.examples, hold_out.is_held(whole))}

    return open_dataset(spec, "val", divides=divides)


def read(path: Path, dataset: Dataset) -> Detections:
    """Reads a folder of result files, or one."""
    files = _files(path)
    places = {_written(example.id): i for i, example in enumerate(dataset.examples)}
    tables = [_table(file, places, dataset.name) for file in files.values()]
    labels, rows = np.repeat(np.arange(len(files)), [len(table) for table in tables]), np.concatenate(tables)
    return Detections(tuple(files), rows[:, 0].astype(int), labels, rows[:, 1], rows[:, 2:] - PIXEL_OFFSET)


def _files(path: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    single = path.exists() and not path.is_dir()
    for file in [path] if single else sorted(path.glob("[!.]*.txt")):
        name = _hashed_label(file) if HASHED.search(file.name) else _spelled_label(file.name)
        if name in files:
            raise UserError(f"{files[name]} and {file} both hold results for {name!r}.")
        files[name] = file
    if not files:
        raise UserError(f"No result files at {path}: expected names such as comp4_det_test_cat.txt.")
    return files


def _hashed_label(file: Path) -> str:
    try:
        return json.loads(read_text(file.parent / LABELS))[file.name]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"The class of {file} is not in the {LABELS} that was written beside it.") from error


def _table(file: Path, places: dict[str, int], dataset: str) -> Float[np.ndarray, "D 6"]:
    rows = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if not line.strip():
            continue
        id, *fields = line.strip().rsplit(maxsplit=5)
        try:
            values = list(map(float, fields))
        except ValueError:
            values = []
        if len(values) != 5 or not math.isfinite(sum(values)):
            raise UserError(f"{file}, line {number}: expected 'image score xmin ymin xmax ymax', not {line[:80]!r}.")
        if id not in places:
            raise UserError(f"{file}, line {number}: the image {id!r} is not in {dataset}.")
        rows.append([places[id], *values])
    return np.array(rows, float).reshape(-1, 6)
