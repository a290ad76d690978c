"""Following the paths that a dataset's files state, which may be in another case or of another machine."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from os.path import basename, dirname, join, normpath, realpath

from yolov1_jax.data.files import stem, walk
from yolov1_jax.data.splits import gist, last_split, split_of
from yolov1_jax.errors import UserError, some


def fold(name: str) -> str:
    """A name without regard to case, or to how its accents are encoded."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def parts(stated: str) -> list[str]:
    """The names in a path of any system, without the dots."""
    return [part for part in stated.replace("\\", "/").split("/") if part not in ("", ".", "..")]


class Locator:
    """Finds what a file in the folder `home` refers to. Links are not resolved, since labels lie beside the link."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.warnings: dict[str, str] = {}
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._needless_dots = False

    def names_in(self, folder: str) -> dict[str, list[str]]:
        """A folder's names by their folded form; none if it cannot be listed."""
        if folder not in self._listings:
            self._listings[folder] = listing = dict[str, list[str]]()
            for name in sorted(os.listdir(folder)) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
                listing.setdefault(fold(name), []).append(name)
        return self._listings[folder]

    def under(self, folder: str, names: Iterable[str]) -> str | None:
        """The path that these names lead to from a folder, each in its own case or else in any."""
        for name in names:
            if not (alike := self.names_in(folder).get(fold(name))):
                return None
            folder = join(folder, name if name in alike else alike[0])
        return folder

    def find(self, stated: str, *first: str, base: str = "") -> str | None:
        """The nearest place that a path can mean, which is stated from `first` or home, and there from `base`.

        What lies in home wins over what lies outside it, even if only the end of the path leads there.
        """
        own, stated = parts(stated), stated.replace("\\", "/")
        stated = join(os.path.expanduser(base.replace("\\", "/")), os.path.expanduser(stated))
        names, bases = parts(stated), [folder for folder in (*first, self.home) if self._is_inside(folder)]
        written = next(filter(os.path.exists, (normpath(join(folder, stated)) for folder in (*first, self.home))), None)
        if written and (self._is_inside(written) or not (os.path.isabs(stated) or stated.startswith("../"))):
            return written
        near, kept = self._by_its_end(bases, names, len(own), least=len(own) if base and written else 1)
        if near and written and realpath(near) != realpath(written):
            if kept == 1 < len(own):
                raise UserError(f"{stated!r} in {self.home} could be {near} or {written}. Remove one, or write ./NAME.")
            self.warnings.setdefault(dirname(written), f"{near} is read, and not {written}, which lies further away")
        if stated.startswith("../") and not (
            base or first
        ):  # Roboflow writes these, so a split that it lacks is not a neighbour's
            self._needless_dots |= bool(near)
            if self._needless_dots:
                return near
        above = [dirname(self.home), dirname(dirname(self.home))]  # Darknet is run from there
        return near or written or self._by_its_end(above, names, len(own), least=min(2, len(names)))[0]

    def find_picture(self, stated: str, *first: str) -> str | None:
        """The same for a picture, which is sought by its name in all of home if its folders are gone."""
        if found := self.find(stated, *first):
            return found
        *folders, name = parts(stated) or [""]
        options = self._pictures.nearest("/".join([*folders, name]), name)
        if len(options) > 1:
            raise UserError(f"{stated!r} could be any of {some(options)}.")
        return options[0] if options else None

    @cached_property
    def _pictures(self) -> "Pictures":
        return Pictures(walk(self.home).pictures)

    def _is_inside(self, path: str) -> bool:
        return join(path, "").startswith(join(self.home, ""))

    def _by_its_end(self, bases: Sequence[str], names: Sequence[str], own: int, least: int) -> tuple[str | None, int]:
        """Where the longest end of a path leads, and its length. No split's folder among its last `own` is dropped."""
        for start in range(len(names) - least + 1):
            dropped = split_of(names[start - 1]) if start > len(names) - own else None
            for base in bases:
                if dropped in (None, last_split(base)) and (found := self.under(base, names[start:])):
                    return found, len(names) - start
        return None, 0


class Pictures:
    """Pictures by their names, to pair other files with."""

    def __init__(self, pictures: Iterable[str]) -> None:
        self._named = defaultdict[str, list[str]](list)
        self._placed = defaultdict[tuple[frozenset[str], str], list[str]](list)
        for picture in pictures:
            words = _words(picture)
            for name in (fold(stem(picture)), fold(basename(picture))):
                self._named[name].append(picture)
                self._placed[words, name].append(picture)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._named

    def nearest(self, file: str, name: str) -> list[str]:
        """Those of this name, with or without a suffix, whose folders differ least from the file's."""
        options = self._named.get(fold(name), [])
        if len(options) > 1:
            options = self._placed.get((_words(file), fold(name)), options)
        split, folders = last_split(dirname(file)), set(file.split("/")[:-1])
        options = [one for one in options if not split or last_split(dirname(one)) in (None, split)]
        if len(options) < 2:
            return options
        distances = [
            (
                len(_words(file) ^ _words(one)),
                len(folders.symmetric_difference(one.split("/")[:-1])),
                name not in (stem(one), basename(one)),
            )
            for one in options
        ]
        least = min(distances)
        return [one for one, distance in zip(options, distances, strict=True) if distance == least]


def _words(file: str) -> frozenset[str]:
    """A file's folders without the plain words, so that train_images/1/ and labels/train/1/ are alike."""
    return _folder_words(dirname(file))


@lru_cache(4096)
def _folder_words(folder: str) -> frozenset[str]:
    return frozenset(filter(None, (gist(part) + "".join(filter(str.isdigit, part)) for part in folder.split("/"))))
