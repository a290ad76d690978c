import pytest
from PIL import Image

from support import annotation, write_voc
from yolov1_jax.data.sources import open_dataset, parse
from yolov1_jax.data.summary import share_lost
from yolov1_jax.errors import UserError

PICTURE = Image.new("RGB", (100, 80))
CAT = ("cat", 11, 21, 50, 60)
PART = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"


def one(root, *objects, size=PICTURE.size, xml=None):
    return open_dataset(str(write_voc(root, "train", {"a": (PICTURE, xml or annotation(objects, size))})))


@pytest.mark.parametrize(
    ("item", "size"),
    [
        (CAT, (100, 80)),
        ((*CAT, "<difficult>Unspecified</difficult>"), (100, 80)),
        ((*CAT, "<difficult/>", PART), (100, 80)),
        ((" cat\n", "11.0", " 21 ", "5e1", 60), (100, 80)),
        (("cat", 50, 60, 11, 21), (100, 80)),
        (CAT, (0, 0)),
        (CAT, ("", "")),
        (CAT, (640, 480)),
    ],
)
def test_annotations_read_as_a_person_would(tmp_path, item, size):
    (example,) = one(tmp_path, item, size=size).checked().examples
    assert (example.labels, example.size, example.difficult.tolist()) == (("cat",), (100, 80), [False])
    assert example.boxes.tolist() == [[10, 20, 50, 60]]


def test_fractions_and_zero_based_coordinates_are_no_fault(tmp_path):
    dataset = one(tmp_path, ("cat", 0, 0, 45.7, 80))
    assert dataset.examples[0].boxes.tolist() == [[0, 0, 45.7, 80]] and not dataset.warnings


def test_flawed_boxes_are_clipped_or_skipped_and_named(tmp_path):
    dataset = one(tmp_path, ("cat", 90, 1, 150, 40), ("cat", 5, 5, 5, 5), ("cat", 200, 1, 300, 40))
    assert dataset.examples[0].boxes[0].tolist() == [89, 0, 100, 40]
    assert dataset.padded_objects()[2].sum() == 1
    skipped, clipped = dataset.warnings
    assert "a.xml: 2 " in skipped and "a.xml: 1 " in clipped


@pytest.mark.parametrize(
    "xml",
    [
        "<annotation>",
        "<html/>",
        annotation([("", 1, 1, 9, 9)]),
        annotation([("cat", "1,5", 1, 9, 9)]),
        annotation([("cat", "nan", 1, 9, 9)]),
    ],
)
def test_a_broken_annotation_is_refused_by_name(tmp_path, xml):
    with pytest.raises(UserError, match="a.xml"):
        one(tmp_path, xml=xml).checked()


def test_lists_saved_on_windows_and_upper_case_suffixes(tmp_path):
    write_voc(tmp_path, "val", dict.fromkeys(["my cat", "b.1"], (PICTURE, annotation([CAT]))), ".JPG")
    (tmp_path / "ImageSets/Main/val.txt").write_bytes(b"\xef\xbb\xbfmy cat \r\n\r\nb.1.JPG\r\n")
    assert [example.size for example in open_dataset(f"{tmp_path}:val").checked().examples] == [(100, 80)] * 2


def test_the_padding_fits_the_fullest_image(tmp_path):
    cats = [("cat", 11, 21, 50, 60 + i / 100) for i in range(300)]
    assert one(tmp_path, *cats, (*CAT, "<difficult>1</difficult>")).padded_objects()[2].tolist() == [[True] * 300]


def test_a_missing_annotation_is_an_error_but_a_split_without_any_is_unlabelled(tmp_path):
    labelled = dict.fromkeys("ab", (PICTURE, annotation([CAT])))
    write_voc(tmp_path, "val", labelled | {"c": (PICTURE, None)})
    write_voc(tmp_path, "test", {"d": (PICTURE, None)})
    with pytest.raises(UserError, match="c.xml"):
        open_dataset(f"{tmp_path}:val").checked()
    assert not open_dataset(f"{tmp_path}:test").checked().labelled


def test_joined_sources_count_an_image_once_and_keep_ids_apart(tmp_path):
    first = write_voc(tmp_path / "first", "val", {"a": (PICTURE, annotation([CAT]))})
    second = write_voc(tmp_path / "second", "val", {"a": (PICTURE, annotation([("ant", 1, 1, 9, 9)]))})
    dataset = open_dataset(f"{first}:val+val,{second},{first}", "val")
    assert len(dataset) == len({example.id for example in dataset.examples}) == 2
    assert dataset.classes == ("ant", "cat")


def test_source_syntax(tmp_path):
    assert parse("tfds:voc/2007:train+validation, tfds:voc/2012,shapes:test", "val") == [
        ("tfds:voc/2007", ["train", "validation"]),
        ("tfds:voc/2012", ["val"]),
        ("shapes", ["test"]),
    ]
    (odd := tmp_path / "cats, 10:30").mkdir()
    assert parse(str(odd), None) == [(str(odd), None)]
    assert parse(f"{odd}:val", None) == [(str(odd), ["val"])]


@pytest.mark.parametrize(("first", "rest", "count"), [(":25%", "25%:", 4), (":-10%", "-10%:", 14), (":3", "3:100", 3)])
def test_slices_divide_a_split(folder, first, rest, count):
    ids = [[e.id for e in open_dataset(f"{folder}:train{part}").examples] for part in ("", f"[{first}]", f"[{rest}]")]
    assert ids[0] == ids[1] + ids[2] and len(ids[1]) == count
    assert len(open_dataset(f"{folder}:train[{first}]+val[:2],shapes:test[:1]")) == count + 3
    assert len(open_dataset(f"{folder}:train[:1]").classes) == 4


@pytest.mark.parametrize("part", ["[10%]", "[:110%]", "[a:b]", "[:0.5]"])
def test_a_bad_slice_is_refused(folder, part):
    with pytest.raises(UserError, match="slice"):
        open_dataset(f"{folder}:train{part}")


def test_unknown_sources_and_splits(folder):
    with pytest.raises(UserError, match="Did you mean 'train'"):
        open_dataset(f"{folder}:trian")
    with pytest.raises(UserError, match="No dataset at 'nowhere'"):
        open_dataset("nowhere:val")


def test_voc2007_has_its_published_counts(voc2007):
    dataset = open_dataset(f"{voc2007}:test").checked()
    difficult = sum(example.difficult.sum() for example in dataset.examples)
    assert (len(dataset), len(dataset.classes), dataset.padded_objects()[2].sum(), difficult) == (4952, 20, 12032, 2944)
    assert share_lost(dataset, 7) == pytest.approx(0.0684, abs=1e-3)
