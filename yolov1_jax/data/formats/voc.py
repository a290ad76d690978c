"""PASCAL VOC: the devkit's folders and lists, or XML files wherever a labelling tool left them."""

import re
from collections.abc import Sequence
from functools import partial
from os.path import splitext

from yolov1_jax.data import images, lists, splits
from yolov1_jax.data.files import Tree, head, lines, stem
from yolov1_jax.data.formats import voc_xml
from yolov1_jax.data.layout import Entry, Layout, collect
from yolov1_jax.data.locate import Pictures, fold, parts
from yolov1_jax.errors import UserError, some

CLASSES = tuple(
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person "  # noqa: SIM905
    "pottedplant sheep sofa train tvmonitor".split()
)

read = partial(collect, voc_xml.example)
_VERDICT = re.compile(r"\s+(-?1|0)$")  # ends each line of a class's list


def is_devkit(tree: Tree) -> bool:
    """Whether a folder has lists in ImageSets/Main/, and any pictures and XML files where the devkit has them."""
    pictures, annotations = _below(tree, "JPEGImages"), _below(tree, "Annotations")
    in_place = (pictures or not tree.pictures) and (annotations or not tree.ending(".xml"))
    return bool(in_place and _list_files(tree))


def devkit_within(tree: Tree) -> str | None:
    """The one folder further down that has the lists and the XML files, as an archive unpacks. Several are refused."""
    roots = {found[1] for file in tree.ending(".txt") if (found := re.match(r"(?i)(.*)/ImageSets/Main/", file))}
    if not (roots := {root for root in roots if root.startswith(tree.root)}) or tree.root in roots:
        return None
    pictures = Pictures(tree.root, tree.pictures)
    annotations = [file for file in tree.ending(".xml") if stem(file) in pictures]
    if len(roots) > 1 or not all(file.startswith(f"{min(roots)}/") for file in annotations):
        raise UserError(f"{tree.root} holds whole datasets; name one, or several with commas: {some(sorted(roots))}.")
    return min(roots)


def devkit_layout(tree: Tree) -> Layout:
    """The splits that ImageSets/Main/ lists, of JPEGImages/ID.jpg and Annotations/ID.xml."""
    pictures = _by_id(_below(tree, "JPEGImages"), set(tree.pictures))
    annotations = _by_id(_below(tree, "Annotations"), set(tree.ending(".xml")))

    def entry(listed: str) -> Entry:
        id = re.sub(r"(?i)^(.*/)?JPEGImages/", "", listed.replace("\\", "/"))
        picture = pictures.get(id) or pictures.get(fold(id)) or f"{tree.root}/JPEGImages/{id}.jpg"
        name = tree.relative(picture).partition("/")[2]
        keys = (form(key) for form in (str, fold) for key in (splitext(name)[0], name))
        return Entry(picture, next(filter(None, map(annotations.get, keys)), None), id if id == listed else None)

    layout = Layout({}, read, [*_below(tree, "ImageSets").values()])
    for split, (ids, named) in _lists(tree).items():
        entries = [entry(id) if named else entry(id)._replace(id=None) for id in ids]
        missing = [entry for entry in entries if not entry.annotation]
        if split == "test" and len(entries) / 2 < len(missing) < len(entries):  # VOC2012 has a few, for other tasks
            layout.warnings.append(
                f"{tree.root}: most test images have no XML file, so none of them counts as labelled"
            )
            entries = [entry._replace(annotation=None) for entry in entries]
        elif len(missing) < len(entries):
            layout.errors[split] = [
                f"{e.picture} is in {split}, but there is no {stem(e.picture)}.xml" for e in missing
            ]
        layout.splits[split] = entries
    return layout


def loose_layout(tree: Tree) -> Layout:
    """Pictures and XML files in any folders. A picture with no XML may just not be labelled yet, and is left out."""
    pairs, errors = pair(tree)
    groups, used = _listed_pictures(tree) if _list_files(tree) else lists.divide(tree, tree.pictures)
    layout, present = Layout({}, read, used), set(tree.pictures)
    for split, pictures in groups.items():
        labelled = [Entry(picture, pairs[picture]) for picture in pictures if picture in pairs]
        unlabelled = [Entry(picture, None) for picture in pictures if picture in present]
        layout.splits[split] = labelled or (unlabelled if split == "test" else [])
        absent = [
            f"{tree.root}: the list of {split} names {one!r}, which is no image"
            for one in pictures
            if one not in present
        ]
        layout.errors[split] = errors + absent
    return layout


def pair(tree: Tree) -> tuple[dict[str, str], list[str]]:
    """Each picture's XML file, and the errors. <filename> is so often stale that it only decides what names do not."""
    pictures, pairs, errors = Pictures(tree.root, tree.pictures), dict[str, str](), []
    for file in sorted(tree.ending(".xml"), key=lambda file: stem(file) not in pictures):
        options = by_name = pictures.nearest(file, stem(file))
        if len(options) != 1:
            stated = pictures.nearest(file, voc_xml.stated_name(file))
            options = [one for one in stated if (one in by_name if by_name else one not in pairs)] or by_name
        if len(options) > 1:
            errors.append(f"{file}: it could belong to any of {some([tree.relative(one) for one in options])}")
        elif options and (rival := pairs.setdefault(options[0], file)) != file:
            errors.append(f"{options[0]}: both {tree.relative(rival)} and {tree.relative(file)} annotate it")
    return pairs, errors


def _below(tree: Tree, folder: str) -> dict[str, str]:
    """The files under one of the devkit's folders, by their paths from it."""
    prefix = f"{tree.root}/{folder}/".lower()
    return {file[len(prefix) :]: file for file in tree.files if file[: len(prefix)].lower() == prefix}


def _by_id(files: dict[str, str], wanted: set[str]) -> dict[str, str]:
    ids = {id: file for name, file in files.items() if file in wanted for id in (name, splitext(name)[0])}
    return {fold(id): file for id, file in ids.items()} | ids


def _list_files(tree: Tree) -> dict[str, str]:
    files = _below(tree, "ImageSets/Main").items()
    return dict(sorted((name[:-4], file) for name, file in files if name.lower().endswith(".txt") and "/" not in name))


def _lists(tree: Tree) -> dict[str, tuple[list[str], bool]]:
    """Each split's images, and whether they are named by id. Lists for each class serve where a split has no other."""
    files, found = _list_files(tree), dict[str, tuple[list[str], bool]]()
    for name, file in files.items():
        if any(name.endswith(f"_{other}") for other in files) and re.search(rb" (-?1|0)\s*(\n|\Z)", head(file)):
            continue
        listed = lines(file)
        bare = [_VERDICT.sub("", line) for line in listed]
        numbered = splits.usual_name(name) and not all(id.lower().endswith(images.SUFFIXES) for id in bare)  # "frame 1"
        if by_class := all(map(_VERDICT.search, listed)) and not numbered:
            name, listed = splits.split_of_file(name) or "default", bare
        if listed:
            found[name] = list(dict.fromkeys([*found.get(name, ([],))[0], *listed])), not by_class
    return found


def _listed_pictures(tree: Tree) -> tuple[dict[str, list[str]], list[str]]:
    pictures = Pictures(tree.root, tree.pictures)

    def find(id: str) -> Sequence[str]:
        return pictures.nearest(f"{tree.root}/{id}", "".join(parts(id)[-1:])) or [id]

    groups = {split: [picture for id in ids for picture in find(id)] for split, (ids, _) in _lists(tree).items()}
    return groups, [*_below(tree, "ImageSets").values()]
