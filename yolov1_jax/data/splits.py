"""Telling splits from the names of folders and files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from yolov1_jax.data.files import stem

REST = "other"  # the split of what lies in no split's folder

_SPLIT = r"(trainval|train|val|test)(?:ing|id|idation|idate)?"
_WORD = rf"(?<![a-z]){_SPLIT}(?![a-z])"
_KEPT_APART = re.compile(r"(?<![a-z])(val(id|idation)?|test(ing|s)?|eval(uation)?|dev|h[eo]ld\W?_?out)(?![a-z])")
# Words that say nothing of what a folder shows, so that "obj_train_data" is a split and "test_tube" is not.
_PLAIN = re.compile(
    r"jpe?g|png|images?|imgs?|pictures?|pics|photos?|frames|files|labels?|annotations?|anns?|xmls?|txts?|json|instances"
    r"|data|sets?|split|list|obj|voc|coco|yolo|mini|small|final|new|v(?=\d)|[\W\d_]"
)


def usual_name(name: str) -> str | None:
    """The split that a name such as "valid" or "Train2017" stands for."""
    return word[1] if (word := re.fullmatch(_SPLIT, name.lower().rstrip("0123456789"))) else None


def find(split: str, names: Collection[str]) -> str | None:
    """The split of this name or, for a word such as "val", of a like one such as "valid"."""
    alike = (name for name in names if usual_name(name) and usual_name(name) == usual_name(split))
    return split if split in names else next(alike, None) if split.isalpha() else None


@lru_cache(4096)
def gist(name: str) -> str:
    """What a name says besides plain words: "val" of "Valid_images", and nothing of "JPEGImages"."""
    rest = _PLAIN.sub("", name.lower())
    return "val" if rest in ("eval", "evaluation") else usual_name(rest) or rest


def split_of(name: str) -> str | None:
    """The split that a folder's name stands for on its own."""
    return usual_name(gist(name))


def last_split(folder: str) -> str | None:
    """The split that a path's last three folders stand for."""
    return next(filter(None, map(split_of, folder.split("/")[:-4:-1])), None)


def split_of_file(name: str) -> str | None:
    """The split that a list or annotation file is of. Its stem may begin with anything, as in "chess_val"."""
    return split_of(name) or usual_name(re.split(r"[\W_]", name)[-1])


def among(names: Iterable[str]) -> dict[str, str]:
    """The split of each name that stands for one, alone or by differing from another only in it, as "cars_val"."""
    splits, families = {}, defaultdict[tuple[str, str], dict[str, str]](dict)
    for name in names:
        if split := split_of(name):
            splits[name] = split
        elif word := re.fullmatch(rf"(.*){_WORD}(.*)", _snake_case(name)):
            families[word[1], word[3]][name] = word[2]
    for family in families.values():
        splits |= family if len(set(family.values())) > 1 else {}
    return splits


def by_folder(names: Sequence[str]) -> list[str | None]:
    """The split of each relative path: that of its first folder that stands for one, or `REST` if that is in doubt."""
    folders = [*{name.rpartition("/")[0] for name in names}]
    named = among({part for folder in folders for part in folder.split("/")})
    found = [next(filter(None, map(named.get, folder.split("/"))), None) for folder in folders]
    splits = dict(zip(folders, _with_doubts(folders, found), strict=True))
    return [splits[name.rpartition("/")[0]] for name in names]


def by_file(names: Sequence[str]) -> list[str | None]:
    """The same for files that each hold a split's annotations, whose own names count first."""
    stems = [stem(name) for name in names]
    named = among(stems)
    found = [named.get(own) or split_of_file(own) or split for own, split in zip(stems, by_folder(names), strict=True)]
    return _with_doubts(stems, found)


def _with_doubts(names: Sequence[str], splits: list[str | None]) -> list[str | None]:
    """Beside real splits, a name such as "test_real" or "holdout" is in `REST`: it is not trained on unasked."""
    if not any(splits):
        return splits
    return [
        split or (REST if _KEPT_APART.search(_snake_case(name)) else None)
        for name, split in zip(names, splits, strict=True)
    ]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def group(files: Sequence[str], splits: Iterable[str | None]) -> dict[str, list[str]]:
    """The files of each split. Those of none are "train" if there is no such split; one split alone is named ""."""
    groups = defaultdict[str, list[str]](list)
    for file, split in zip(files, splits, strict=True):
        groups[split or ""].append(file)
    if rest := groups.pop("", None):
        groups[REST if groups.keys() & {"train", "trainval"} else "train"] += rest
    in_doubt = REST in groups and not rest  # among other folders, train/ may be the vehicle
    return dict(groups) if len(groups.keys() - {REST}) > 1 or in_doubt else {"": list(files)}
