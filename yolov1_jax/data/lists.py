"""Text files that list a split's pictures, as Darknet's train.txt does."""

import re
from collections.abc import Sequence
from os.path import dirname, join, normpath

from yolov1_jax.data import images, splits
from yolov1_jax.data.files import Tree, lines, shallowest, stem
from yolov1_jax.data.locate import Locator

_OTHER_TASK = re.compile(r"(?i)/ImageSets/(Segmentation|Layout|Action)/")  # VOC divides its pictures anew for each


def listed(locator: Locator, file: str) -> list[str]:
    """The pictures that a list names. One that cannot be found stays as it is written, to be reported as missing."""
    return [
        locator.find_picture(line, dirname(file)) or normpath(join(dirname(file), line))
        for line in dict.fromkeys(map(_first_column, lines(file)))
        if not line.startswith("#")
    ]


def _first_column(line: str) -> str:
    """A line may go on after its picture, as PaddleDetection's do with the XML file."""
    first = line.split()[0]
    return first if first.lower().endswith(images.SUFFIXES) and not line.lower().endswith(images.SUFFIXES) else line


def divide(tree: Tree, pictures: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The splits of a folder that nothing describes, by lists such as val.txt or else by folders; and those lists."""
    by_folder = splits.group(pictures, splits.by_folder([tree.relative(picture) for picture in pictures]))
    stems = {stem(picture) for picture in tree.pictures}
    texts = [file for file in tree.ending(".txt") if stem(file) not in stems and splits.split_of_file(stem(file))]
    groups, used, locator, present = dict[str, list[str]](), [], Locator(tree.root), set(tree.pictures)
    for file in shallowest(file for file in texts if not _OTHER_TASK.search(file)):
        if present.intersection(found := listed(locator, file)):
            groups.setdefault(str(splits.split_of_file(stem(file))), []).extend(found)
            used.append(file)
    if not groups or len(groups) < len(by_folder.keys() - {splits.REST}):
        return by_folder, []
    if not groups.keys() & {"train", "trainval"}:
        taken = set().union(*groups.values())
        groups |= {"train": rest} if (rest := [picture for picture in pictures if picture not in taken]) else {}
    return {split: list(dict.fromkeys(own)) for split, own in groups.items()}, used
