"""Datasets that version 0.2.0 read differently.

Run with that version, this prints what its runs kept of each, which is fixtures/earlier_runs.json.
"""

import json
import tempfile
from pathlib import Path

from data_files import CAT, CAT_ROW, NAMES, NO_ROW, cats, labelled, picture, write

TEN = [f"p{i}" for i in range(10)]
PARENT = [{"id": 0, "name": "project", "supercategory": "none"}, {"id": 1, "name": "cat", "supercategory": "project"}]
BACKWARDS = cats(*(f"{name}.jpg" for name in TEN), attributes={"rotation": 30}) | {"categories": PARENT}
BACKWARDS["images"].reverse()
DATASETS = {
    "a parent category, turned boxes and falling ids": dict.fromkeys(f"ds/{n}.jpg" for n in TEN)
    | {"ds/x.json": BACKWARDS},
    "repeated rows": labelled([f"ds/{n}" for n in TEN], ".txt") | {"ds/p1.txt": CAT_ROW * 2, "ds/data.yaml": NAMES},
    "a blank class": labelled([f"ds/{n}" for n in TEN], ".txt") | {"ds/p1.txt": NO_ROW, "ds/classes.txt": "cat\n\nno"},
    "Darknet's lists": labelled([f"ds/obj/{n}" for n in TEN], ".txt")
    | {
        "ds/obj.names": "cat",
        "ds/obj.data": "train = train.txt\nvalid = test.txt\nnames = obj.names",
        "ds/dog.jpg": None,
    }
    | {"ds/train.txt": "obj/p0.jpg\nobj/p1.jpg", "ds/test.txt": "obj/p2.jpg"},
    "a split's word": labelled(["ds/paris/a", "ds/rome/b", "ds/val_gardena/c"]),
    "a new kind of picture": labelled([f"ds/{n}" for n in TEN], ".txt")
    | {"ds/new.jfif": picture("new"), "ds/new.txt": CAT_ROW, "ds/data.yaml": f"train: .\n{NAMES}"},
    "a neighbour's folder": labelled(["train/a", "ds/train/b", "ds/valid/c"], ".txt")
    | {"ds/data.yaml": f"train: ../train\nval: ../valid\n{NAMES}"},
    "the devkit's folders": dict.fromkeys(f"ds/JPEGImages/{n}.jpg" for n in TEN)
    | {f"ds/Annotations/{n}.xml": CAT for n in TEN}
    | {"ds/ImageSets/Main/train.txt": "p5\np3.jpg\np4", "ds/ImageSets/Main/val.txt": "p9\np0"},
    "COCO files with a split's word": dict.fromkeys(f"ds/{n}.jpg" for n in "abc")
    | {"ds/train.json": cats("a.jpg"), "ds/val_night.json": cats("b.jpg"), "ds/extra.json": cats("c.jpg")},
    "XML files": labelled([f"ds/{i}" for i in range(60)]),
}

if __name__ == "__main__":
    from yolov1_jax.data import hold_out
    from yolov1_jax.data.sources import open_for_training

    runs = {}
    for name, files in DATASETS.items():
        with tempfile.TemporaryDirectory() as root:
            train, val = open_for_training(*[str(write(Path(root), files) / "ds")] * 2)
            runs[name] = {"classes": train.classes, "data_digest": train.digest()}
            runs[name] |= {"hold_out_witnesses": hold_out.witnesses(train)}
            runs[name] |= {"train": [e.id for e in train.examples], "val": sorted(e.id for e in val.examples)}
    print(json.dumps(runs))
