import json
import shutil

import pytest
from PIL import Image

from support import annotation, contents, train_arguments, write_voc


def test_evaluate_repeats_the_runs_result_from_the_model_and_from_its_files(shapes_run, yolov1):
    result = json.loads((shapes_run / "result.json").read_text())
    for subject in (["--model", shapes_run], ["--detections", shapes_run / "detections"]):
        status, out, _ = yolov1("evaluate", *subject, "--data", "shapes", "--json")
        assert status == 0 and json.loads(out) == result
    _, out, _ = yolov1("evaluate", "--detections", shapes_run / "detections", "--data", "shapes", "--metric", "voc12")
    assert "mAP (voc12, 500 images)" in out and f"{100 * result['map']:.2f}" not in out.splitlines()[-1]


def test_unlabelled_data_gets_result_files_and_no_score(shapes_run, folder, tmp_path, yolov1, monkeypatch):
    data = shutil.copytree(folder, tmp_path / "data", ignore=shutil.ignore_patterns("*.xml"))
    monkeypatch.chdir(tmp_path)
    status, out, _ = yolov1("evaluate", "--model", shapes_run, "--data", data)
    assert status == 0 and "No score" in out and "mAP" not in out
    assert json.loads(yolov1("evaluate", "--detections", "detections", "--data", folder, "--json")[1])["map"] > 0.7
    assert yolov1("evaluate", "--model", shapes_run, "--data", data)[0] == 1  # would overwrite them


def test_a_class_without_objects_is_left_out_and_said(shapes_run, tmp_path, yolov1):
    write_voc(tmp_path, "val", {"a": (Image.new("RGB", (128, 128)), annotation([("star", 1, 1, 50, 50)]))})
    assert (
        "having no objects: circle, square, triangle"
        in yolov1("evaluate", "--model", shapes_run, "--data", tmp_path)[1]
    )


def test_predict_names_an_unreadable_image_and_does_the_rest(shapes_run, folder, tmp_path, yolov1):
    (tmp_path / "sub").mkdir()
    for name in ("a.png", "a_detections.png", "sub/a.PNG"):
        shutil.copyfile(folder / "JPEGImages" / "val_0000.png", tmp_path / name)
    (tmp_path / "broken.jpg").write_text("no")
    before = contents(tmp_path)
    status, out, err = yolov1("predict", "--model", shapes_run, tmp_path, "--out", tmp_path, "--json")
    assert status == 1 and "broken.jpg" in err
    first, _, last = json.loads(out)
    assert last["image"] == str(tmp_path / "sub/a.PNG") and first["detections"] == last["detections"]
    assert set(first["detections"][0]) == {"label", "score", "box"}
    assert len(contents(tmp_path)) == 7 and before.items() <= contents(tmp_path).items()


def test_explain_draws_four_panels(shapes_run, folder, tmp_path, yolov1):
    status, out, _ = yolov1(
        "predict", "--model", shapes_run, folder / "JPEGImages/val_0000.png", "--explain", "--out", tmp_path
    )
    picture = Image.open(tmp_path / "val_0000_explained.png")
    assert status == 0 and "star" in out
    assert len({picture.crop((6 + 390 * i, 6, 390 * (i + 1), 390)).tobytes() for i in range(4)}) == 4


def test_inspect_counts_finds_problems_and_draws(folder, tmp_path, yolov1):
    data = shutil.copytree(folder, tmp_path / "data")
    (data / "JPEGImages" / "val_0001.png").write_text("no")
    (data / "Annotations" / "val_0002.xml").write_text("<annotation>")
    status, out, _ = yolov1("inspect", "--data", data, "--config", "shapes", "--out", tmp_path, "--json")
    summary = json.loads(out)
    assert status == 0 and (summary["images"], summary["grid"]) == (26, 12)
    assert summary["objects"] == sum(path.read_text().count("<object>") for path in data.rglob("*.xml"))
    assert "val_0002.xml" in summary["problems"][0] and "val_0001.png" in summary["problems"][1]
    assert Image.open(tmp_path / "samples.png").size == (1566, 1566)
    assert Image.open(tmp_path / "contact_sheet.png").size == (2346, 1670)
    assert summary["image_sizes"]["median"] == [128, 128] and 0.1 < summary["object_sizes"]["median"][0] < 0.5


def test_inspect_on_bccd(shared, yolov1):
    summary = json.loads(yolov1("inspect", "--data", shared / "BCCD", "--json")[1])
    assert (summary["images"], summary["objects"], summary["classes"]["RBC"]) == (364, 4888, 4155)
    assert sorted(problem.split(".xml")[0][-5:] for problem in summary["problems"]) == ["00338", "00343"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("train --config shapes --config.sead=1", "'seed'"),
        ("train --config missing.py", "missing.py"),
        ("export --model MODEL --format onnx --out model.safetensors", "model.safetensors"),
        ("train --config laptop --workdir nowhere --config.data.train=shapes", "data.eval"),
        ("evaluate --model nothing --data shapes", "nothing"),
        ("evaluate --detections nothing --data shapes", "nothing"),
        ("evaluate --model MODEL --data shapes --metric voc7", "'voc07'"),
        ("predict --model MODEL a.jpg --threshold 20", "threshold"),
        ("predict --model MODEL a.jpg --precision float23", "'float32'"),
        ("inspect --data tfds:mnist", "voc/2007"),
        ("inspect --data tfds:voc/2009", "2009"),
    ],
)
def test_a_mistake_is_one_message(small_run, yolov1, arguments, named):
    status, out, err = yolov1(*[small_run if word == "MODEL" else word for word in arguments.split()])
    assert status == 1 and not out and named in err and err.count("\n") == 1


def test_a_copy_of_a_training_image_is_found_by_inspect_and_refused_by_train(folder, tmp_path, yolov1):
    data = shutil.copytree(folder, tmp_path / "data")
    shutil.copy(data / "JPEGImages/train_0001.png", data / "JPEGImages/val_0001.png")
    Image.open(data / "JPEGImages/train_0002.png").save(data / "JPEGImages/val_0002.png", compress_level=0)
    (data / "ImageSets/Main/trainval.txt").write_text("train_0005\nval_0005\n")
    (data / "Annotations/extra.xml").write_text(annotation([]))
    (data / "Annotations/val_0003.xml").write_text(annotation([("Star", 1, 1, 9, 9)]))
    unlisted, names, leak = json.loads(yolov1("inspect", "--data", data, "--config", "shapes", "--json")[1])["problems"]
    assert "extra" in unlisted and "'Star' and 'star'" in names
    assert leak.startswith("2 images are in both") and "train_0002.png = " in leak
    status, _, err = yolov1(*train_arguments(data, tmp_path / "run"))
    assert status == 1 and "1 of data.eval's 11 images are also in data.train" in err


def test_evaluation_drops_no_object_of_a_crowded_image(tmp_path, yolov1):
    boxes = [(10 * x + 1, 10 * y + 1, 10 * x + 9, 10 * y + 9) for x in range(20) for y in range(20)]
    xml = annotation([("ant", *box) for box in boxes], (200, 200))
    write_voc(tmp_path, "val", {"a": (Image.new("RGB", (200, 200)), xml)})
    (tmp_path / "ant.txt").write_text("".join("a 0.5 {} {} {} {}\n".format(*box) for box in boxes[1:]))
    out = yolov1("evaluate", "--detections", tmp_path / "ant.txt", "--data", tmp_path, "--metric", "voc12", "--json")[1]
    assert json.loads(out)["map"] == pytest.approx(399 / 400)


def test_every_command_and_export_keeps_to_a_runs_hold_out(folder, tmp_path, yolov1, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("JPEGImages", "Annotations"):
        shutil.copytree(folder / name, "field_test", dirs_exist_ok=True)

    def images(*arguments):
        return json.loads(yolov1(*arguments, "--json")[1])["images"]

    held = images(*train_arguments("field_test", "run", model__head="dense", model__grid=2, model__hidden=4, epochs=8))
    for format, name in (("safetensors", "m.safetensors"), ("darknet", "m.weights")):
        yolov1("export", "--model", "run", "--format", format, "--out", name)
        assert images("evaluate", "--model", name, "--data", "field_test", "--out", "files") == held < 14
    assert (
        images("evaluate", "--detections", "files", "--data", "field_test") == images("compare", "run", "run") == held
    )
    assert images("evaluate", "--model", "run", "--data", "field_test:all", "--out", "files") == 27
    assert images("evaluate", "--detections", "files", "--data", "field_test") == 27


def test_predict_does_not_read_its_own_drawings(shapes_run, folder, tmp_path, yolov1):
    shutil.copy(folder / "JPEGImages/val_0000.png", tmp_path)
    for _ in range(2):
        assert (
            len(json.loads(yolov1("predict", "--model", shapes_run, tmp_path, "--out", tmp_path / "out", "--json")[1]))
            == 1
        )
