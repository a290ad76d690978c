"""Which reader a file or folder needs."""

from collections.abc import Callable, Sequence
from functools import partial
from os.path import basename
from pathlib import Path

from yolov1_jax.data.dataset import Dataset, short_ids
from yolov1_jax.data.files import file_names, image_names
from yolov1_jax.data.formats import coco, loose_voc, people_art, voc, yolo_text, yolo_yaml
from yolov1_jax.data.splits import Splits
from yolov1_jax.errors import UserError, some

YAML = (".yaml", ".yml")


def splits(path: Path) -> Splits:
    if path.is_dir():
        return _folder(path)
    if path.suffix.lower() == ".json":
        return Splits({}, partial(coco.read, path))
    if path.suffix.lower() in YAML:
        return yolo_text.splits(yolo_yaml.read(path))
    raise UserError(f"{path} is no dataset: give a folder, a COCO .json or a YOLO .yaml.")


def _folder(root: Path) -> Splits:
    if people_art.splits(root):
        return _listed(root, people_art.splits(root), people_art.read)
    if voc.splits(root) and (root / "JPEGImages").is_dir() and (root / "Annotations").is_dir():
        return _listed(root, voc.splits(root), voc.read)
    if inside := sorted(str(path.parents[1]) for path in root.glob("*/ImageSets/Main")):
        raise UserError(f"{root} holds whole datasets; name one: {some(inside)}.")

    pictures, others = image_names(root), file_names(root, (".xml", ".json", ".txt", ".names", *YAML))
    xml, json, yaml = ([name for name in others if name.lower().endswith(kind)] for kind in (".xml", ".json", YAML))
    known = {key for name in pictures for key in (basename(name), Path(name).stem)}
    if xml and pictures and (not (json or yaml) or any(Path(name).stem in known for name in xml)):
        return loose_voc.splits(root, pictures, xml)
    if voc.splits(root):
        return _listed(root, voc.splits(root), voc.read)
    if description := _description(root, [name for name in yaml if "/" not in name], others):
        return yolo_text.splits(description)
    if json:
        return coco.splits(root, json)
    if not pictures:
        raise UserError(f"{root} holds no images. Name the folder that has both the images and their labels.")
    if any(Path(name).stem in known for name in others):
        raise UserError(f"{root} has text labels but no class names: add a data.yaml with `names: [cat, dog]`.")
    return Splits.by_folder(str(root), pictures, partial(_unlabelled, root))


def _listed(root: Path, names: list[str], read: Callable[[Path, Sequence[str] | None], Dataset]) -> Splits:
    return Splits({name: partial(read, root, [name]) for name in names}, partial(read, root, None))


def _description(root: Path, yaml: list[str], others: list[str]) -> yolo_yaml.Description | None:
    if len(yaml) > 1 and "data.yaml" not in yaml:
        raise UserError(f"{root} holds several YAML files; name one: {some(yaml)}.")
    if yaml:
        return yolo_yaml.read(root / ("data.yaml" if "data.yaml" in yaml else yaml[0]))
    lists = [yolo_yaml.read(root / name) for name in others if basename(name) in yolo_yaml.NAME_LISTS]
    if differing := [str(one.path) for one in lists if one.names != lists[0].names]:
        raise UserError(f"{lists[0].path} and {differing[0]} list different classes.")
    return yolo_yaml.Description(root / lists[0].path.name, lists[0].names) if lists else None


def _unlabelled(root: Path, pictures: list[str]) -> Dataset:
    entries = [(id, f"{root}/{name}", None) for id, name in zip(short_ids(pictures), pictures, strict=True)]
    return voc.read_all(root, entries, labelled=False)
