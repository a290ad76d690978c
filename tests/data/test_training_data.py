"""A run finds the data that it began on, wherever that now lies, or is refused."""

import json
import shutil

import pytest
from data_files import CAT_ROW, NAMES, NO_ROW, ids, labelled, write
from earlier_datasets import DATASETS

from support import FIXTURES
from yolov1_jax.data.sources import open_for_model
from yolov1_jax.data.training_data import open_for_pretraining, open_for_training
from yolov1_jax.errors import UserError

SPLIT = labelled(["train/a", "train/b", "val/c", "test/d"], ".txt") | {"data.yaml": NAMES}
UNSPLIT = labelled(map(str, range(12)), ".txt") | {"data.yaml": NAMES}
EARLIER = json.loads((FIXTURES / "earlier_runs.json").read_text())


def opened(root, begun=None, evaluation=None, open=open_for_training):
    return open(str(root), evaluation or str(root), allow_overlap=False, begun=begun)


def config_json(data):
    return json.loads(json.dumps(data.record | {"classes": data.train.classes}))


@pytest.mark.parametrize("files", [SPLIT, UNSPLIT])
def test_data_that_moved_is_the_same_data(files, tmp_path):
    first = opened(root := write(tmp_path / "here", files))
    again = opened(root.rename(tmp_path / "there"), config_json(first))
    assert (ids(again.train), ids(again.eval), again.record) == (ids(first.train), ids(first.eval), first.record)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train/a.txt": NO_ROW}, "data.train: .* has changed"),
        (labelled(["train/new"], ".txt"), "data.train: .* has changed"),
        ({"val/c.txt": CAT_ROW.replace("0.3", "0.31")}, "data.eval: .* has changed"),
        ({"data.yaml": "names: [cat, yes]"}, "class list .* gained yes and lost no"),
        ({"data.yaml": "names: [cat, no, ant]"}, "class list .* gained ant and lost none"),
    ],
)
def test_labels_or_classes_that_changed_are_refused(changes, message, tmp_path):
    begun = config_json(opened(write(tmp_path, SPLIT)))
    with pytest.raises(UserError, match=message):
        opened(write(tmp_path, changes), begun)


def test_other_evaluation_data_is_refused(tmp_path):
    with pytest.raises(UserError, match="data.eval: .* has changed"):
        opened(tmp_path, config_json(opened(write(tmp_path, SPLIT))), f"{tmp_path}:test")


def test_a_classifiers_data_is_held_to_the_same(tmp_path):
    root = write(tmp_path / "here", dict.fromkeys(["train/cat/a.jpg", "train/dog/b.jpg", "val/cat/c.jpg"]))
    begun = config_json(first := opened(root, open=open_for_pretraining))
    assert opened(root := root.rename(tmp_path / "there"), begun, open=open_for_pretraining).record == first.record
    (root / "val/cat").rename(root / "val/dog")
    with pytest.raises(UserError, match="data.eval: .* has changed"):
        opened(root, begun, open=open_for_pretraining)


def earlier(name, tmp_path):
    root = write(tmp_path, DATASETS[name]) / "ds"
    return root, EARLIER[name] | {"config": {"data": {"train": str(root), "eval": str(root)}}}


@pytest.mark.parametrize("name", DATASETS)
def test_a_run_of_0_2_0_goes_on_with_what_it_began_with(name, tmp_path):
    root, begun = earlier(name, tmp_path)
    data = opened(root, begun)
    assert [example.id for example in data.train.examples] == begun["train"] and sorted(ids(data.eval)) == begun["val"]
    assert (list(data.train.classes), data.train.digest()) == (begun["classes"], begun["data_digest"])
    if witnesses := begun["hold_out_witnesses"]:
        assert sorted(ids(open_for_model(str(root), witnesses))) == begun["val"]


@pytest.mark.parametrize("changes", [{"p1.txt": CAT_ROW}, {"data.yaml": "names: [cat, no, ant]"}])
def test_a_run_of_0_2_0_notices_changes_too(changes, tmp_path):
    root, begun = earlier("repeated rows", tmp_path)
    with pytest.raises(UserError, match="data.eval has changed"):
        opened(root, begun, f"{root}:all")
    assert ids(opened(root := root.rename(tmp_path / "moved"), begun).eval) == set(begun["val"])
    with pytest.raises(UserError, match="data.train: .* has changed"):
        opened(write(root, changes), begun)


def test_a_model_of_0_2_0_is_not_scored_on_copies_or_renamed_files(tmp_path):
    root, begun = earlier("XML files", tmp_path)
    originals = list(root.iterdir())
    for file in originals:
        shutil.copy(file, file.with_stem(f"{file.stem} - Copy"))
    held = {id.split()[0] for id in ids(open_for_model(str(root), begun["hold_out_witnesses"]))}
    assert held and held <= set(begun["val"])
    for file in originals:
        file.unlink()
    with pytest.raises(UserError, match="renamed since"):
        open_for_model(str(root), begun["hold_out_witnesses"])
