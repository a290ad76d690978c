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
        self._needless_dots = self._has_folders = False

    def _names_in(self, folder: str) -> dict[str, list[str]]:
        """A folder's names by their folded form; none if it cannot be listed."""
        if folder not in self._listings:
            self._listings[folder] = listing = dict[str, list[str]]()
            for name in sorted(os.listdir(folder)) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
                listing.setdefault(fold(name), []).append(name)
        return self._listings[folder]

    def under(self, folder: str, names: Iterable[str]) -> str | None:
        """The path that these names lead to from a folder, each in its own case or else in any."""
        for name in names:
            if not (alike := self._names_in(folder).get(fold(name))):
                return None
            folder = join(folder, name if name in alike else alike[0])
        return folder

    def find(self, stated: str, *first: str, base: str = "") -> str | None:
        """The nearest place that a path can mean, which is stated from `first` or home, and there from `base`.

        What lies in home wins over what lies outside it, even if only the end of the path leads there.
        """
        own = len(parts(stated))
        stated = join(*(os.path.expanduser(path.replace("\\", "/")) for path in (base, stated)))
        names, starts, climbs = parts(stated), (*first, self.home), stated.startswith("../")
        written = next(filter(os.path.exists, (normpath(join(start, stated)) for start in starts)), None)
        near = written if written and (self._is_inside(written) or not (climbs or os.path.isabs(stated))) else None
        if not near:
            least = max(1, own) if base and written else 1
            near, kept = self._by_its_end([*filter(self._is_inside, starts)], names, own, least)
            if near and written and realpath(near) != realpath(written):
                if kept == 1 < len(names):
                    raise UserError(f"{stated!r} could be {near} or {written}. Remove one, or correct the path.")
                self.warnings.setdefault(dirname(written), f"{near} is read, and not {written}, which is further away")
        if first:
            return near or written or self._above(names, own)

        # Once one split's folder is found at home, another that is missing there is not taken from a neighbour.
        self._needless_dots |= bool(near and climbs and not base and near != written)  # as Roboflow writes them
        self._has_folders |= bool(near and os.path.isdir(near))
        if near or (climbs and self._needless_dots):
            return near
        return written or (None if self._has_folders else self._above(names, own))

    def find_picture(self, stated: str, *first: str) -> str | None:
        """The same for a picture, which is sought by its name in all of home if its folders are gone."""
        if found := self.find(stated, *first):
            return found
        *folders, name = parts(stated) or [""]
        options = self._pictures.nearest("/".join([*folders[-2:], name]), name)
        if (folder := self._by_its_end([self.home], folders, len(folders), 1)[0]) in self._pictures.folders:
            options = [one for one in options if dirname(one) == folder]  # it is the picture that is gone
        if len(options) > 1:
            raise UserError(f"{stated!r} could be any of {some(options)}.")
        return options[0] if options else None

    @cached_property
    def _pictures(self) -> "Pictures":
        return Pictures(self.home, walk(self.home).pictures)

    def _above(self, names: Sequence[str], own: int) -> str | None:
        """Darknet's paths start from the folder that it is run in, above that of its .data file."""
        parent = dirname(self.home)
        return self._by_its_end([parent, dirname(parent)], names, own, least=min(2, len(names)))[0]

    def _is_inside(self, path: str) -> bool:
        return join(path, "").startswith(join(self.home, ""))

    def _by_its_end(self, bases: Sequence[str], names: Sequence[str], own: int, least: int) -> tuple[str | None, int]:
        """Where a path's longest end leads, and its length. A val/ or test/ among its last `own` names is kept."""
        for start in range(len(names) - least + 1):
            dropped = split_of(names[start - 1]) if start > len(names) - own else None
            for base in bases:
                if dropped in (None, "train", last_split(base)) and (found := self.under(base, names[start:])):
                    return found, len(names) - start
        return None, 0


class Pictures:
    """Pictures by their names, to pair other files with. The folders above `root` play no part."""

    def __init__(self, root: str, pictures: Iterable[str]) -> None:
        self._root = root
        self._named = defaultdict[str, list[str]](list)
        self._placed = defaultdict[tuple[frozenset[str], str], list[str]](list)
        self.folders = set[str]()
        for picture in pictures:
            self.folders.add(dirname(picture))
            words = _words(self._folder(picture))
            for name in (fold(stem(picture)), fold(basename(picture))):
                self._named[name].append(picture)
                self._placed[words, name].append(picture)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._named

    def nearest(self, file: str, name: str) -> list[str]:
        """Those of this name, with or without a suffix, whose folders differ least from the file's."""
        folder, options = self._folder(file), self._named.get(fold(name), [])
        options = self._placed.get((_words(folder), fold(name)), options)
        if split := last_split(folder):
            options = [one for one in options if last_split(self._folder(one)) in (None, split)]
        if len(options) < 2:
            return options

        def distance(picture: str) -> tuple[int, int, bool]:
            theirs, other_case = self._folder(picture), name not in (stem(picture), basename(picture))
            return len(_words(folder) ^ _words(theirs)), len({*folder.split("/")} ^ {*theirs.split("/")}), other_case

        least = min(map(distance, options))
        return [one for one in options if distance(one) == least]

    def _folder(self, file: str) -> str:
        return file.removeprefix(self._root).rpartition("/")[0].removeprefix("/")


@lru_cache(4096)
def _words(folder: str) -> frozenset[str]:
    """A path's folders without the plain words, so that train_images/1/ and labels/train/1/ are alike."""
    return frozenset(filter(None, (gist(part) + "".join(filter(str.isdigit, part)) for part in folder.split("/"))))
