"""A picture that was trained on never counts as held out."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from data_files import CAT, CAT_ROW, NAMES, NO, ids, labelled, picture, write
from PIL import Image

from support import DARKNET, annotation
from yolov1_jax.data import fingerprints
from yolov1_jax.data.classified import open_classified
from yolov1_jax.data.images import ImageFile
from yolov1_jax.data.sources import open_dataset, open_for_model
from yolov1_jax.data.training_data import open_for_training
from yolov1_jax.errors import UserError
from yolov1_jax.storage import darknet_export, safetensors_file
from yolov1_jax.storage.loading import describe_model, load_model

SAVES = {"same.jpg": None, "again.jpg": {"quality": 40}, "x.png": {}, "x.webp": {}, "x.gif": {}, "x.bmp": {}}


def start(train, evaluation=None, allow_overlap=False):
    data = open_for_training(str(train), str(evaluation or train), allow_overlap=allow_overlap, begun=None)
    return ids(data.train), ids(data.eval), data.record["hold_out_witnesses"]


def photos(root, names):
    return write(
        root, {f"{name}.{kind}": picture(name) if kind == "jpg" else CAT for name in names for kind in ("jpg", "xml")}
    )


def save_again(source, target, how, xml=CAT):
    """Under the name `target`, with the suffix of `how`."""
    target = write(target.parent, {f"{target.name}.xml": xml}) / f"{target.name}.{how.partition('.')[2]}"
    shutil.copy(source, target) if SAVES[how] is None else Image.open(source).save(target, **SAVES[how])


def test_a_hold_out_follows_from_the_names(tmp_path, caplog):
    train, val, _ = start(write(tmp_path / "large", labelled(map(str, range(200)))))
    assert f"{len(val)} of its 200 images are held out" in caplog.text
    assert 25 < len(val) < 55 and len(train | val) == len(train) + len(val) == 200
    small = write(tmp_path / "small", labelled(map(str, range(50))))
    assert ids(open_dataset(f"{small}:val")) == {id for id in val if int(id) < 50}


@pytest.mark.parametrize("how", SAVES)
def test_copies_stay_on_one_side(how, tmp_path):
    for i in range(30):
        save_again(photos(tmp_path, [i]) / f"{i}.jpg", tmp_path / f"{i} - Copy", how)
    train, val = ({id.split()[0] for id in side} for side in start(tmp_path)[:2])
    assert len(train) > len(val) > 1 and not train & val


def test_roboflows_augmented_copies_stay_together(tmp_path):
    root = write(tmp_path, labelled([f"{i}_jpg.rf.{copy}{i}" for i in range(20) for copy in "abc"]))
    train, val = ({id.partition(".")[0] for id in side} for side in start(root)[:2])
    assert train and val and not train & val


@pytest.mark.parametrize("how", SAVES)
def test_a_model_knows_its_hold_out_renamed_and_saved_again(how, tmp_path):
    _, val, witnesses = start(root := photos(tmp_path / "first", range(30)))
    for i in range(30):
        save_again(root / f"{i}.jpg", tmp_path / "second" / f"photo {i}", how)
    for spec in (f"{tmp_path}/second", f"{tmp_path}/second:val"):
        assert ids(open_for_model(spec, witnesses)) == {f"photo {id}" for id in val}
    assert (
        len(open_for_model(f"{tmp_path}/second:all", witnesses)) == len(open_for_model(f"{tmp_path}/second", [])) == 30
    )


def test_copies_that_are_added_later_flip_no_picture(tmp_path):
    _, val, witnesses = start(photos(tmp_path, range(30)))
    for i in range(30):
        save_again(tmp_path / f"{i}.jpg", tmp_path / f"{i} - Copy", "same.jpg")
    assert ids(open_for_model(str(tmp_path), witnesses)) == val | {f"{id} - Copy" for id in val}


def test_a_training_picture_is_left_out_of_any_other_score(tmp_path, caplog):
    root = photos(tmp_path, ["train/a", "train/b", "val/c", "test/d"])
    save_again(root / "train/a.jpg", root / "val/copy", "again.jpg")
    save_again(root / "train/b.jpg", root / "test/relabelled", "x.png", NO)
    _, val, witnesses = start(root)
    assert val == ids(open_for_model(str(root), witnesses)) == {"c"} and "val/copy.jpg" in caplog.text
    assert ids(open_for_model(f"{root}:test", witnesses)) == {"d"}
    assert ids(open_for_model(f"{root}:train", witnesses)) == {"a", "b"}
    _, val, witnesses = start(root, allow_overlap=True)
    assert val == ids(open_for_model(str(root), witnesses)) == {"c", "copy"}


@pytest.mark.parametrize(("others", "how"), [(["val/c"], "same.jpg"), ([], "x.png")])
def test_a_split_with_the_same_files_or_only_copies_is_refused(others, how, tmp_path):
    save_again(photos(tmp_path, ["train/a", *others]) / "train/a.jpg", tmp_path / "val/copy", how)
    with pytest.raises(UserError, match="1 of data.eval's . images are also in data.train"):
        start(tmp_path)


def test_data_that_was_trained_on_whole_has_no_hold_out(tmp_path, caplog):
    first, second = photos(tmp_path / "first", range(9)), photos(tmp_path / "second", "ab")
    train, val, witnesses = start(first, second)
    assert (len(train), len(val), len(open_for_model(str(second), witnesses))) == (9, 2, 2)
    assert len(open_for_model(str(first), witnesses)) == 9 and "no held-out score" in caplog.text
    with pytest.raises(UserError, match="trained on every image"):
        open_for_model(f"{first}:val", witnesses)


def test_a_lone_training_split_is_divided_but_never_scored_whole(tmp_path):
    root = write(tmp_path, labelled(["x/a", "x/b"], ".txt") | {"data.yaml": f"train: x\nval: x\n{NAMES}"})
    train, val, witnesses = start(root)
    assert len(train) == len(val) == 1 and ids(open_for_model(str(root), witnesses)) == val
    with pytest.raises(UserError, match="Unknown split"):
        open_for_model(str(root), [])


def test_one_picture_cannot_be_divided(tmp_path):
    with pytest.raises(UserError, match="too few"):
        start(write(tmp_path, labelled("a")))


def test_a_fixed_cameras_pictures_are_no_copies(tmp_path):
    files = {}
    for i in range(40):
        name, (x, y), frame = f"{'val' if i % 4 else 'train'}/{i}", (20 + 12 * i, 99), picture("yard", (640, 480))
        frame.paste("white", (x, y, x + 4, y + 4))
        files |= {f"{name}.png": frame, f"{name}.xml": annotation([("ball", x + 1, y + 1, x + 4, y + 4)], frame.size)}
    assert [*map(len, start(write(tmp_path, files))[:2])] == [10, 30]


def test_many_pictures_that_barely_differ_are_one_scene_and_no_copies(tmp_path):
    files = {f"{i}.png": Image.new("RGB", (100, 80), (i, i, i)) for i in range(40)} | {"data.yaml": NAMES}
    train, val, witnesses = start(write(tmp_path, files | {f"{i}.txt": CAT_ROW for i in range(40)}))
    assert len(train) > len(val) > 4 and ids(open_for_model(str(tmp_path), witnesses)) == val


def test_damaged_witnesses_are_refused(tmp_path):
    witnesses = start(write(tmp_path, labelled("ab")))[2]
    with pytest.raises(UserError, match="damaged"):
        open_for_model(str(tmp_path), [witnesses[0][:-1]])


@pytest.mark.parametrize("name", ["chess", "BCCD"])
def test_real_photographs_differ_from_each_other_and_not_from_their_copies(name, shared, tmp_path):
    examples = open_dataset(str(shared / name)).examples
    known = fingerprints.take(examples, {})
    assert fingerprints.copies(known) == list(range(len(examples)))
    chosen = np.random.default_rng(0).choice(len(examples), 30, replace=False).tolist()
    for i in chosen:
        with examples[i].image.open() as image:
            image.resize((480, 340) if i % 2 else image.size).save(tmp_path / f"{i}.jpg", quality=50)
    copies = [replace(examples[i], image=ImageFile(f"{tmp_path}/{i}.jpg")) for i in chosen]
    assert fingerprints.recognise(fingerprints.take(copies, {}), known) == chosen


def test_a_classifiers_hold_out_has_no_copy_of_a_training_file(tmp_path):
    root = write(tmp_path, {f"cat/{i}{end}.png": picture(i) for i in range(99) for end in ["", " - Copy"][: 1 + i % 2]})
    train, val = (
        {Path(one.name).stem.split()[0] for one in open_classified(str(root), split).images}
        for split in ("train", "val")
    )
    assert train and val and not train & val


def test_witnesses_travel_in_exports(tmp_path):
    witnesses = start(photos(tmp_path / "data", range(9)))[2]
    blueprint, variables = load_model(DARKNET / "mini.weights")
    safetensors_file.write(tmp_path / "a.safetensors", blueprint, variables, witnesses)
    darknet_export.export(tmp_path / "b.weights", blueprint, variables, witnesses=witnesses)
    assert len(witnesses) == 9
    assert [describe_model(tmp_path / name).witnesses for name in ("a.safetensors", "b.weights")] == [witnesses] * 2
