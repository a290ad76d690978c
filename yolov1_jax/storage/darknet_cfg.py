"""Reading Darknet's .cfg files."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, get_args

from yolov1_jax.data.formats import voc
from yolov1_jax.errors import UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Scaling
from yolov1_jax.models.parts import INHERITED, ModelOptions
from yolov1_jax.models.tables import Activation, Conv, Dense, Dropout, Layer, Local, Pool, Table
from yolov1_jax.paths import read_text
from yolov1_jax.resample import Rule
from yolov1_jax.storage import limits

ALIASES = {"network": "net", "conv": "convolutional", "conn": "connected", "max": "maxpool", "avg": "avgpool"}
# What Darknet cannot express travels in a comment, which also marks the file as exported by us.
MARK = "# yolov1-jax:"
MOST_COUNT = 10**8


@dataclass
class Section:
    """One [section] of a .cfg, with its keys."""

    kind: str
    place: str  # file and line, for messages
    values: dict[str, str] = field(default_factory=dict)

    def get(self, key: str, default: Any, allowed: Collection[Any] = ()) -> Any:
        """The value, of the type of Darknet's default."""
        try:
            value = type(default)(self.values.get(key, default))
        except ValueError:
            raise self.refusal(f"{key}={self.values[key]} is not a number of the right kind") from None
        if allowed and value not in allowed:
            raise self.refusal(f"{key}={value} is not supported; it must be {' or '.join(map(str, allowed))}")
        return value

    def count(self, key: str, default: int = 1) -> int:
        """A value that counts something."""
        if not 1 <= (value := self.get(key, default)) <= MOST_COUNT:
            raise self.refusal(f"{key} must be at least 1 and at most {MOST_COUNT:,}")
        return value

    def activation(self) -> Activation:
        """The layer's activation."""
        return self.get("activation", "logistic", get_args(Activation))

    def refusal(self, reason: str) -> UserError:
        """The error for a fault in this section."""
        return UserError(f"{self.place}, [{self.kind}]: {reason}.")


def read(path: Path) -> Blueprint:
    """The detector that a .cfg describes. Its class names are in NAME.names beside it, or are VOC's."""
    text, sections = _sections(path)
    _refuse_strangers(sections)
    (net, *body), last = sections, sections[-1]
    if last.kind != "detection":
        raise UserError(f"{path} is not a detector: it does not end in [detection].")
    side = net.count("width", 0)
    net.get("height", 0, [side])
    scaling = _scaling(body)
    if body[0].kind == "crop":
        crop = body.pop(0)
        for key in ("crop_width", "crop_height"):
            crop.get(key, 1, [side])
    for key, default, needed in (("coords", 1, 4), ("sqrt", 0, 1), ("softmax", 0, 0)):
        last.get(key, default, [needed])

    grid, boxes, classes = last.count("side", 7), last.count("num"), last.get("classes", 1)
    noted = re.search(rf"^{MARK} resize=({'|'.join(get_args(Rule))}) canvas=(\d{{1,99}})", text, re.MULTILINE)
    resize: Any = noted[1] if noted else "darknet"
    canvas = int(noted[2]) if noted else max(Blueprint.canvas, side)
    limits.require_sizes(path, side, canvas, classes, grid**2 * boxes)
    table = _table(body[:-1])
    outputs = grid**2 * (5 * boxes + classes)
    if not (table and isinstance(table[-1], Dense) and table[-1].units == outputs):
        raise last.refusal(f"it must follow a [connected] layer with output={outputs}")
    trunk = tuple(takewhile(lambda layer: isinstance(layer, Conv | Pool), table))
    options = ModelOptions(f"{path.stem}.cfg", INHERITED, grid=grid, boxes=boxes, resize=resize, scaling=scaling)
    return Blueprint(_class_names(path, classes), options, side, canvas, trunk, table[len(trunk) :])


def checksum(path: Path) -> int | None:
    """The CRC-32 of the weights that were exported with this .cfg, if there is such a file and it has one."""
    noted = (
        re.search(rf"^{MARK} crc32=(\d{{1,10}})".encode(), path.read_bytes(), re.MULTILINE) if path.is_file() else None
    )
    return int(noted[1]) if noted else None


def witnesses(path: Path) -> list[str]:
    """The fingerprints of training pictures that an export noted in its .cfg."""
    return re.findall(rf"^{MARK} witness=(\d+-\w+)", read_text(path), re.MULTILINE)


def with_trunk(blueprint: Blueprint, path: Path) -> Blueprint:
    """The blueprint with a detector's or classifier's convolutions as its trunk, and their input scaling."""
    _, sections = _sections(path)
    body = list(takewhile(lambda s: s.kind not in ("avgpool", "local", "connected", "dropout"), sections))
    _refuse_strangers(body)
    scaling = _scaling(body[1:]) if blueprint.options.scaling == "auto" else blueprint.options.scaling
    table = _table([section for section in body[1:] if section.kind != "crop"])
    return replace(blueprint, options=blueprint.options.replace(scaling=scaling), trunk_table=table)


def _sections(path: Path) -> tuple[str, list[Section]]:
    if not path.is_file():
        raise UserError(f"No Darknet .cfg at {path}. Weights need theirs beside them, or named with --cfg.")
    text, sections = read_text(path), []
    for number, raw in enumerate(text.splitlines(), 1):
        line = re.sub(r"\s|[#;].*", "", raw)
        key, equals, value = line.partition("=")
        if header := re.fullmatch(r"\[(.+)\]", line):
            sections.append(Section(ALIASES.get(header[1], header[1]), f"{path}, line {number}"))
        elif equals and sections:
            sections[-1].values.setdefault(key, value)  # Darknet takes the first
        elif line:
            raise UserError(f"{path}, line {number}: expected [section] or key=value, not {raw[:80]!r}.")
    if len(sections) < 2 or sections[0].kind != "net":
        raise UserError(f"{path} is not a Darknet .cfg: it needs [net] and then layers.")
    sections[0].get("channels", 3, [3])
    return text, sections


def _refuse_strangers(sections: list[Section]) -> None:
    if strangers := [s for s in sections[1:] if s.kind not in (*LAYERS, "crop", "detection")]:
        kinds = ", ".join(f"[{kind}]" for kind in dict.fromkeys(section.kind for section in strangers))
        raise UserError(f"{strangers[0].place}: this is not a YOLOv1 detector, which has no {kinds} layer.")


def _scaling(body: list[Section]) -> Scaling:
    return "signed" if body and body[0].kind == "crop" and not body[0].get("noadjust", 0) else "unit"


def _table(sections: list[Section]) -> Table:
    flat = False
    for section in sections:
        if section.kind not in LAYERS or (flat and section.kind not in ("connected", "dropout")):
            raise section.refusal("it cannot stand here")
        flat |= section.kind == "connected"
    return tuple(LAYERS[section.kind](section) for section in sections)


def _conv(section: Section) -> Conv:
    size = section.count("size")
    if not section.get("pad", 0) and section.get("padding", 0) != size // 2:
        raise section.refusal("only pad=1 is supported")
    for key, plain in (("groups", 1), ("dilation", 1), ("binary", 0), ("xnor", 0), ("flipped", 0)):
        section.get(key, plain, [plain])
    normalised = bool(section.get("batch_normalize", 0))
    return Conv(section.count("filters"), size, section.count("stride"), section.activation(), normalised)


def _pool(section: Section) -> Pool:
    section.get("size", section.get("stride", 1, [2]), [2])
    section.get("padding", 1, [0, 1])
    return Pool()


def _local(section: Section) -> Local:
    section.get("size", 1, [3])
    section.get("pad", 0, [1])
    return Local(section.count("filters"), section.count("stride"), section.activation())


def _dense(section: Section) -> Dense:
    section.get("batch_normalize", 0, [0])
    return Dense(section.count("output"), section.activation())


LAYERS: dict[str, Callable[[Section], Layer]] = {
    "convolutional": _conv,
    "maxpool": _pool,
    "local": _local,
    "connected": _dense,
    "dropout": lambda section: Dropout(section.get("probability", 0.5)),
}


def _class_names(cfg: Path, count: int) -> tuple[str, ...]:
    path = cfg.with_suffix(".names")
    if not path.exists():
        return voc.CLASSES if count == len(voc.CLASSES) else tuple(map(str, range(count)))
    names = tuple(line.strip() for line in read_text(path).splitlines() if line.strip())
    if len(set(names)) != count or len(names) != count:
        raise UserError(f"{path} must list {count} different class names, as {cfg.name} has; it has {len(set(names))}.")
    return names
