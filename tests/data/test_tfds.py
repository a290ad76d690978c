"""The real TFDS builder, given local archives in place of its download."""

import hashlib
import http.server
import json
import shutil
import sys
import tarfile
import threading

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorboardX.record_writer import RecordWriter
from tensorflow_datasets.object_detection import voc as builder_module

from support import write_voc
from yolov1_jax.data import cache
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.data.tfds_records import prepared
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.detections import Detections, Truth


class NotFound(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    """An empty TFDS directory, whose mirror is a local server that has nothing."""
    server = http.server.HTTPServer(("127.0.0.1", 0), NotFound)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(builder_module, "_VOC_DATA_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    yield tmp_path / "tfds"
    server.shutdown()
    server.server_close()


@pytest.fixture
def subset(voc2007, data_dir, tmp_path, monkeypatch):
    """Part of VOC2007 as a folder, and as both years' archives, placed by hand. Some of val stands in for test."""
    train, val = ((voc2007 / f"ImageSets/Main/{split}.txt").read_text().split() for split in ("train", "val"))
    root = tmp_path / "subset"
    for split, ids in {"train": train[:30], "val": val[:20], "test": val[20:80]}.items():
        write_voc(root, split, dict.fromkeys(ids, (None, None)))
        for id in ids:
            shutil.copyfile(voc2007 / f"JPEGImages/{id}.jpg", root / f"JPEGImages/{id}.jpg")
            shutil.copyfile(voc2007 / f"Annotations/{id}.xml", root / f"Annotations/{id}.xml")

    (manual := data_dir / "downloads" / "manual").mkdir(parents=True)
    checksums = {}
    for config in builder_module.Voc.BUILDER_CONFIGS:
        for name in config.filenames.values():
            with tarfile.open(manual / name, "w") as archive:
                archive.add(root, f"VOCdevkit/VOC{config.year}")
            data = (manual / name).read_bytes()
            info = tfds.download.checksums.UrlInfo(
                tfds.core.utils.Size(len(data)), hashlib.sha256(data).hexdigest(), name
            )
            checksums[builder_module._VOC_DATA_URL + name] = info
    monkeypatch.setattr(builder_module.Voc, "url_infos", checksums)
    return root


def assert_same(ours, theirs):
    assert len(ours) == len(theirs) > 0
    for a, b in zip(ours.examples, theirs.examples, strict=True):
        assert (a.id, a.size, a.labels) == (b.id, b.size, b.labels)
        assert np.array_equal(a.boxes, b.boxes) and np.array_equal(a.difficult, b.difficult)
    assert np.array_equal(*(cache.cached(d.images, 512)(np.arange(len(d)))[0] for d in (ours, theirs)))


def test_tfds_gives_the_folders_boxes_pixels_and_score(subset):
    assert_same(open_dataset("tfds:voc/2007:train+validation"), open_dataset(f"{subset}:train+val"))
    records, files = open_dataset("tfds:voc/2007:test"), open_dataset(f"{subset}:test")
    assert_same(records, files)

    truth, random = Truth.of(files), np.random.default_rng(0)
    boxes = truth.boxes + random.normal(0, 15, truth.boxes.shape)
    detections = Detections(files.classes, truth.images, truth.labels, random.random(len(boxes)), boxes)
    assert score(detections, records).ap == score(detections, files).ap
    assert 0.2 < score(detections, records).map < 0.9
    assert "tensorflow" not in sys.modules


@pytest.mark.slow
def test_the_paper_config_trains_on_its_default_data(subset, yolov1, tmp_path):
    small = [
        "model.trunk=tiny",
        "model.pretrained=none",
        "model.width=8",
        "model.hidden=16",
        "image_size=32",
        "epochs=1",
    ]
    status, out, _ = yolov1(
        "train", "--config=paper", "--workdir", tmp_path / "run", "--json", *[f"--config.{s}" for s in small]
    )
    assert status == 0 and json.loads(out)["images"] == 60
    assert len(json.loads((tmp_path / "run/config.json").read_text())["classes"]) == 20
    assert not open_dataset("tfds:voc/2012:test").labelled


def test_a_tfrecord_copy_reads_the_same(subset, data_dir):
    builder, folder = prepared("voc/2007"), data_dir / "voc/2007/5.0.0"
    for split in builder.info.splits:
        writer = RecordWriter(str(folder / f"voc-{split}.tfrecord-00000-of-00001"))
        for record in builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES):
            writer.write(record)
        writer.close()
    for path in folder.glob("*.array_record*"):
        path.unlink()
    (folder / "dataset_info.json").write_text(
        (folder / "dataset_info.json").read_text().replace("array_record", "tfrecord")
    )
    assert_same(open_dataset("tfds:voc/2007:val"), open_dataset(f"{subset}:val"))


def test_a_failed_download_says_where_the_archives_go(data_dir, yolov1):
    status, out, err = yolov1("inspect", "--data", "tfds:voc/2007", "--json")
    assert status == 1 and not out
    assert str(data_dir / "downloads" / "manual") in err and "VOCtest_06-Nov-2007.tar" in err
