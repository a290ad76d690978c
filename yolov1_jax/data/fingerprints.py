"""Recognising a picture after it was renamed or saved again, and telling it from a fixed camera's other pictures."""

import hashlib
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

from yolov1_jax.data import cache
from yolov1_jax.data.dataset import Example
from yolov1_jax.data.images import ImageFile
from yolov1_jax.data.prefetch import prefetch
from yolov1_jax.errors import UserError

# Distances between looks are in grey levels. JPEG at quality 30 moves a photograph by about 1; VOC's pictures are 6
# or more apart, but those of a chess board with one piece moved only 0.4, which is why the objects must agree too.
ALIKE, VERY_ALIKE, ALONE = 2.0, 1.0, 6.0
SHIFT = 1.1  # pixels that a copy's boxes may be off by, as after a conversion from VOC's counting
CROWD = 8  # more different files than this that are all alike are views of one scene, not copies
MOST_OBJECTS = 32  # of a picture that are compared

_SIDE, _DIRECTIONS, _STEPS, _WHOLE = 32, 24, 16, 2**16 - 1
FORM = rf"[\da-f]{{16}}_[\da-f]{{{4 * (9 + _DIRECTIONS)}}}_[\da-f]{{12}}([\da-f]{{20}})*"  # of the parts, joined by "_"
_BITS = np.unpackbits(np.frombuffer(hashlib.shake_256(b"look").digest(_DIRECTIONS * _SIDE**2 // 8), np.uint8))
_PROJECTION = (2.0 * _BITS.reshape(_DIRECTIONS, -1) - 1) / (
    _SIDE * _DIRECTIONS**0.5
)  # keeps distances, not the picture


class Fingerprint(NamedTuple):
    """What a picture is known by. Each part is hexadecimal text."""

    file: str  # a hash of its bytes
    look: str  # a few numbers that change little when it is saved again
    objects: str  # its size, the number of its objects, and their classes and corners


def take(examples: Sequence[Example], looks: dict[str, str]) -> list[Fingerprint | UserError]:
    """Each example's fingerprint, or why its picture cannot be read. `looks` remembers decoded files."""
    files = list(prefetch(_file_hash, examples))
    fresh = {file: example.image for file, example in zip(files, examples, strict=True) if file not in looks}
    outcomes = dict(zip(fresh, cache.try_each(list(fresh.values()), _look) if fresh else (), strict=True))
    looks |= {file: look for file, look in outcomes.items() if isinstance(look, str)}
    return [
        Fingerprint(file, looks[file], _objects(example))
        if file in looks
        else UserError(str(outcomes[file]).replace(fresh[file].name, example.image.name))
        for file, example in zip(files, examples, strict=True)
    ]


def copies(prints: Sequence[Fingerprint | UserError]) -> list[int]:
    """For each picture, the index of the first that is the same picture."""
    first = {one.file: (i, one) for i, one in reversed(list(enumerate(prints))) if isinstance(one, Fingerprint)}
    places, distinct = [i for i, _ in sorted(first.values())], [one for _, one in sorted(first.values())]
    links = [(i, j, far) for i, own in enumerate(_matches(distinct, distinct, 1)) for far, j in own if i != j]
    groups = components(len(distinct), links)
    for tolerance in (ALIKE / 4, -1):
        crowded = np.bincount(groups)[groups] > CROWD
        links = [(i, j, far) for i, j, far in links if far <= tolerance or not crowded[i]]
        groups = components(len(distinct), links)
    leaders = {one.file: places[group] for one, group in zip(distinct, groups.tolist(), strict=True)}
    return [leaders[one.file] if isinstance(one, Fingerprint) else i for i, one in enumerate(prints)]


def recognise(prints: Sequence[Fingerprint | UserError], known: Sequence[Fingerprint]) -> list[int | None]:
    """For each picture, the index of the known one that it is, if it is any."""
    files = {one.file: i for i, one in reversed(list(enumerate(known)))}
    places = list(files.values())
    others = [one for one in prints if isinstance(one, Fingerprint) and one.file not in files]
    matches = _matches(others, [known[i] for i in places], 0)
    nearest = {one: places[min(own)[1]] for one, own in zip(others, matches, strict=True) if own}
    return [files.get(one.file, nearest.get(one)) if isinstance(one, Fingerprint) else None for one in prints]


def _matches(prints: Sequence[Fingerprint], known: Sequence[Fingerprint], itself: int) -> list[list[tuple[float, int]]]:
    """The distances and indices of the known pictures that each may be. `itself` is 1 if each is among them.

    Those are alike and have the same objects or, whatever its objects, very alike with nothing else near.
    """
    from scipy.spatial import KDTree  # slow to import

    if not (prints and known):
        return [[] for _ in prints]
    ours, theirs = _points(prints), _points(known)
    _, neighbours = KDTree(theirs).query(ours, CROWD + 2, distance_upper_bound=2 * ALIKE)
    ours, theirs = ours[:, 3:], theirs[:, 3:]
    looks = KDTree(theirs)
    distances, nearest = looks.query(ours, [itself + 1], distance_upper_bound=VERY_ALIKE)
    alone = np.isfinite(distances[:, 0])
    alone[alone] = np.isinf(looks.query(ours[alone], [itself + 2], distance_upper_bound=ALONE)[0][:, 0])
    matches = []
    for i, one in enumerate(prints):
        near = [(float(np.linalg.norm(ours[i] - theirs[j])), j) for j in neighbours[i].tolist() if j < len(known)]
        own = [(far, j) for far, j in near if far <= ALIKE and _agree(one.objects, known[j].objects)]
        matches.append(own + [(distances[i, 0], int(nearest[i, 0]))] * bool(alone[i]))
    return matches


def _points(prints: Sequence[Fingerprint]) -> Float[np.ndarray, "N D"]:
    """The looks, after three numbers that keep pictures with other objects out of a search."""
    looks = np.frombuffer(bytes.fromhex("".join(one.look for one in prints)), "<i2").reshape(len(prints), -1)
    summaries = []
    for _, count, rows in (_table(one.objects) for one in prints):
        middle = (rows[:, 1:3] + rows[:, 3:]).sum(0) / (2 * _WHOLE * max(1, len(rows)))
        summaries.append([10 * (count + rows[:, 0].sum()), *(40 * middle)])
    return np.hstack([summaries, looks / _STEPS])


def _agree(ours: str, theirs: str) -> bool:
    if ours == theirs:
        return True
    (size, count, rows), (other_size, other_count, others) = _table(ours), _table(theirs)
    shift = SHIFT * _WHOLE / np.minimum(size, other_size)
    close = (np.abs(rows[:, None] - others) <= (0, *shift, *shift)).all(-1)
    return count == other_count and bool(close.any(0).all() and close.any(1).all())


def components(count: int, links: Sequence[Sequence[float]]) -> Int[np.ndarray, "count"]:
    """For each index, the least that it is linked to. A link begins with its two ends."""
    from scipy.sparse import coo_array, csgraph

    ends = np.array([link[:2] for link in links], int).reshape(-1, 2).T
    labels = csgraph.connected_components(coo_array((np.ones(len(links)), tuple(ends)), (count, count)), False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def _file_hash(example: Example) -> str:
    """What is no readable file is known by its name."""
    content = ascii(example.image.name).encode()
    if isinstance(example.image, ImageFile):
        with suppress(OSError):
            content = Path(example.image.name).read_bytes()
    return hashlib.sha256(content).hexdigest()[:16]


def _look(image: Image.Image) -> str:
    """Brightness, the colour of each quarter, and projections of a thumbnail that is no finer than JPEG's blocks."""
    size = [min(_SIDE, max(1, side // 8)) for side in image.size]
    small = image.resize((size[0], size[1]), Image.Resampling.BOX).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    grey = (pixels := np.asarray(small, float)) @ (0.299, 0.587, 0.114)
    colours = (pixels[..., ::2] - grey[..., None]).reshape(2, _SIDE // 2, 2, _SIDE // 2, 2).mean((1, 3))
    pattern = (_PROJECTION * (grey - grey.mean()).ravel()).sum(1)
    numbers = np.concatenate([[0.7 * grey.mean()], 0.15 * colours.ravel(), pattern])  # JPEG keeps the first ones worst
    return (_STEPS * numbers).round().astype("<i2").tobytes().hex()


def _objects(example: Example) -> str:
    classes = [zlib.crc32(ascii(label).encode()) % _WHOLE for label in example.labels]
    rows = sorted(
        [label, *box] for label, box in zip(classes, (_WHOLE * example.fractions).round().tolist(), strict=True)
    )
    numbers = [*example.size, len(rows), *(number for row in rows[:MOST_OBJECTS] for number in row)]
    return np.minimum(numbers, _WHOLE).astype("<u2").tobytes().hex()


def _table(objects: str) -> tuple[Int[np.ndarray, "2"], int, Int[np.ndarray, "n 5"]]:
    numbers = np.frombuffer(bytes.fromhex(objects), "<u2").astype(int)
    return numbers[:2], int(numbers[2]), numbers[3:].reshape(-1, 5)
