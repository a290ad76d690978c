"""Finding the folder of a COCO file's images, which the format does not state."""

import os
from collections.abc import Iterator
from contextlib import suppress
from os.path import basename, dirname, isfile, join, normpath, realpath
from typing import NamedTuple

from yolov1_jax.data import splits
from yolov1_jax.data.files import stem
from yolov1_jax.data.locate import Locator, parts
from yolov1_jax.errors import UserError

# How far away a folder is: under the file's own, beside annotations/, wherever the names lead, beside the file's
# own folder, or named for another split.
OWN, BESIDE_ANNOTATIONS, AS_WRITTEN, NEIGHBOUR, OTHER_SPLIT = range(5)
ENDS = (99, 3, 2, 1)  # how many of the last parts of each file_name may be kept


class Way(NamedTuple):
    """Where the images may be. Ways sort from the nearest."""

    away: int
    dropped: int  # an index into ENDS
    unlike: int  # 0 if the folder has the file's name, 1 if it is of the file's split, else 2
    odd: bool  # whether it has a name that says more than "images"
    depth: int
    folder: str


def locate(file: str, names: list[str]) -> list[str]:
    """The images' paths, by the nearest way that finds most of a sample. Two that are as near are refused."""
    home, sample = dirname(file), names[:: len(names) // 50 + 1]
    locator = Locator(home)

    def find(way: Way, name: str) -> str | None:
        if way.away == AS_WRITTEN:
            return path if isfile(path := normpath(join(home, name))) else None
        return locator.under(way.folder, parts(name)[-ENDS[way.dropped] :])

    counts = {way: count for way in _ways(file) if (count := sum(bool(find(way, name)) for name in sample))}
    if not counts:
        return [normpath(join(home, name)) for name in names]
    if min(counts).unlike < 2:  # what the split's own folder lacks is missing, whatever other folders hold
        counts = {way: count for way, count in counts.items() if way.unlike < 2}
    most = max(counts.values())
    way, *others = sorted(way for way, count in counts.items() if 2 * count > most)
    way = way._replace(folder=realpath(way.folder))
    for other in others:
        if other[:-1] == way[:-1] and realpath(other.folder) != way.folder:
            both = f"in {way.folder} or in {other.folder}"
            raise UserError(f"The images of {file} could be {both}. Move the file into the right one.")
    return [find(way, name) or join(way.folder, *parts(name)[-ENDS[way.dropped] :]) for name in names]


def _ways(file: str) -> Iterator[Way]:
    home, name = dirname(file), stem(file).removeprefix("instances_").lower()
    plain = not splits.gist(basename(home))  # as annotations/ is
    split = splits.split_of_file(name) or splits.split_of(basename(dirname(home) if plain else home))

    def fits(folder: str) -> bool:
        return not splits.gist(folder) or bool(splits.split_of(folder)) or folder.lower() == name

    yield Way(AS_WRITTEN, 0, 2, False, 0, home)
    for away, base in ((OWN, home), (BESIDE_ANNOTATIONS if plain else NEIGHBOUR, dirname(home))):
        firsts = [first for first in _subfolders(base) if base == home or fits(first)]
        seconds = [[first, second] for first in firsts for second in _subfolders(join(base, first)) if fits(second)]
        for route in [[], *([first] for first in firsts), *seconds]:
            theirs = splits.last_split("/".join([basename(base), *route]))
            unlike = 0 if name in map(str.lower, route) else 1 if split and theirs == split else 2
            other = split and splits.last_split("/".join(route)) not in (None, split)  # a project may be called test/
            far = OTHER_SPLIT if other else away
            for dropped in range(len(ENDS)):
                yield Way(far, dropped, unlike, not all(map(fits, route)), len(route), join(base, *route))


def _subfolders(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as found:
        return sorted(one.name for one in found if one.is_dir() and one.name[0] != ".")
    return []
