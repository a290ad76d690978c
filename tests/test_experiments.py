"""Each experiment runs as its command, on the shapes model."""

import json
import runpy
import shutil
import subprocess
import sys
import tarfile

import pytest

from support import COMMAND, ROOT, history, train_arguments
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.errors import UserError
from yolov1_jax.figures import markdown


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    """Runs one, and returns its table as {first cell: the other cells}."""

    def run(name, *arguments):
        monkeypatch.syspath_prepend(ROOT)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--out", str(tmp_path / "out")])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_module(f"experiments.{name}")
        lines = (tmp_path / "out" / "result.md").read_text(encoding="utf-8").splitlines()
        rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("|")][2:]
        return {row[0]: row[1:] for row in rows}

    return run


@pytest.fixture
def accuracy(shapes_run):
    return f"{100 * json.loads((shapes_run / 'result.json').read_text())['map']:.1f}"


@pytest.fixture
def stars_as_people(shapes_run, tmp_path):
    model = shutil.copytree(shapes_run, tmp_path / "model")
    (model / "config.json").write_text((model / "config.json").read_text().replace('"star"', '"person"'))
    return model


@pytest.fixture
def artwork(folder, tmp_path):
    """The val pictures in People-Art's layout, with stars for people."""
    root, lines = tmp_path / "art", []
    for name in ("JPEGImages", "Annotations"):
        (root / name / "Pop Art").mkdir(parents=True)
    for path in sorted(folder.glob("JPEGImages/val*")):
        shutil.copyfile(path, root / "JPEGImages/Pop Art" / path.name)
        xml = (folder / "Annotations" / f"{path.stem}.xml").read_text().replace("star", "person").splitlines()
        people = [line for line in xml if "person" in line]
        if people:
            (root / "Annotations/Pop Art" / f"{path.name}.xml").write_text("".join([*xml[:2], *people, xml[-1]]))
        lines.append(f"Pop Art/{path.name} {' 1' if people else '-1'}\n")
    (root / "Annotations/person_test.txt").write_text("".join(lines))
    return root


def test_table1(experiment, shapes_run, accuracy):
    rows = experiment("table1", "--model", f"mine={shapes_run}", "--data=shapes", "--networks=fast_yolo", "--seconds=0")
    assert rows["mine"][0] == accuracy and rows["fast_yolo"][:2] == ["not run", "52.7"]


def test_figure4(experiment, shapes_run, tmp_path):
    rows = experiment(
        "figure4", f"--model=$a_$={shapes_run}", f"--detections=b={shapes_run}/detections", "--data=shapes"
    )
    assert rows[r"\$a\_\$"] == rows["b"] and float(rows["b"][0]) > 75
    assert sum(map(float, rows["b"])) == pytest.approx(100, abs=0.03) and (tmp_path / "out/errors.png").exists()


def test_table2_lifts_a_detector_that_cannot_rank(experiment, shapes_run, accuracy, tmp_path):
    (other := tmp_path / "other").mkdir()
    for path in (shapes_run / "detections").iterdir():
        rows = [line.split() for line in path.read_text().splitlines()]
        (other / path.name).write_text("".join(f"{id} 0.5 {' '.join(box)}\n" for id, _, *box in rows))
    before, yolo, after, _ = next(
        iter(experiment("table2", "--detections", other, "--model", shapes_run, "--data=shapes").values())
    )
    assert yolo == accuracy and float(after) > float(before) + 30


def test_table3_packs_all_twenty_classes(experiment, stars_as_people, folder, tmp_path):
    data = shutil.copytree(folder, tmp_path / "data", ignore=shutil.ignore_patterns("*.xml"))
    assert experiment("table3", "--model", stars_as_people, "--data", f"{data}:val")["mAP"] == ["not run", "57.9"]
    with tarfile.open(tmp_path / "out/submission.tar.gz") as archive:
        assert sum(member.isfile() for member in archive) == 20
        assert archive.extractfile("results/VOC2012/Main/comp4_det_test_person.txt").readline().startswith(b"val_0000 ")


def test_figure5_on_people_arts_layout(experiment, stars_as_people, artwork):
    dataset = open_dataset(str(artwork)).checked()
    assert len(dataset) == 11 and dataset.classes == ("person",) and not all(e.labels for e in dataset.examples)
    rows = experiment("figure5", "--model", stars_as_people, "--data", f"People-Art={artwork}:test")
    assert float(rows["People-Art"][0]) > 70 and float(rows["People-Art"][1]) > 0.7 and rows["Picasso"][0] == "not run"
    (artwork / "Annotations/person_test.txt").write_text("a.jpg 1\nb.jpg\n")
    with pytest.raises(UserError, match="line 2"):
        open_dataset(str(artwork))


def test_nms_gain(experiment, shapes_run, accuracy):
    ((without, (with_nms, _, _)),) = experiment("nms_gain", "--model", shapes_run, "--data=shapes").items()
    assert with_nms == accuracy and float(without) < float(with_nms)


def test_claims(experiment, shapes_run, tmp_path):
    rows = experiment("claims", "--model", shapes_run, "--data=shapes")
    objects = open_dataset("shapes:val").padded_objects()[2].sum()
    assert sum(int(row[0]) for name, row in rows.items() if " to " in name) == objects
    assert (tmp_path / "out/claims.png").exists()


def test_a_config_brings_its_own_trunk_head_and_loss(folder, tmp_path, yolov1):
    example, workdir = ROOT / "experiments/plugin_example/config.py", tmp_path / "run"
    assert yolov1(*train_arguments(folder, workdir, model__width=None), "--config", example)[0] == 0
    assert history(workdir)[-1]["loss_sum_to_one"] > 0 and history(workdir)[-1]["loss"] < history(workdir)[0]["loss"]
    command = [*COMMAND, "evaluate", "--model", workdir, "--data", folder, "--json"]
    refused, done = (
        subprocess.run(c, capture_output=True, text=True) for c in (command, [*command, "--plugin", example])
    )
    assert refused.returncode == 1 and "--plugin" in refused.stderr
    assert json.loads(done.stdout) == json.loads((workdir / "result.json").read_text())


def test_users_text_stays_text_in_markdown():
    assert (
        markdown.table(["a"], [["x|<b>\n*y* fast_yolo _z_"]]).splitlines()[2] == r"| x\|\<b\> \*y\* fast_yolo \_z\_ |"
    )
    assert markdown.code_block("a ``` b").startswith("````sh\n")


def test_speed_times_our_side_and_refuses_a_peer_that_computes_something_else(experiment, folder, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT)
    from experiments.speed import rows
    from experiments.speed import table as speed

    monkeypatch.setattr(rows, "on_cpu", lambda batch: [rows.Contest("loss", {}, {})])
    table = experiment("speed", "cpu", "--data", f"{folder}:val", "--scored-on", f"{folder}:val", "--budget", 0)
    assert float(table["Loss with its gradient, batch 64"][1]) > 0
    assert "3.00×" in speed.table(
        {"loss": {"ours": speed.Timing(1, 5), "a": speed.Timing(3, 5), "b": speed.Timing(9, 5)}}
    )
    with pytest.raises(UserError, match="peer computes 6"):
        speed.table({"loss": {"ours": speed.Timing(1, 5), "peer": speed.Timing(3, 6)}})


def test_growth_and_the_memory_of_predict(experiment, shapes_run, folder):
    table = experiment("growth", "--model", shapes_run, "--data", folder, "--images", 24, "--seconds", 2)
    assert len(table) == 7 and all(float(row[-1]) < 1.1 for title, row in table.items() if "predict" in title)


def test_a_dense_head_that_starts_from_0_has_a_far_higher_loss(experiment, folder):
    *_, ours, from_zero = experiment("stability", "--data", f"{folder}:train", "--configs", "fast_yolo", "--steps", 2)[
        "fast_yolo"
    ]
    assert float(from_zero.partition(",")[0]) > 1.5 * float(ours.partition(",")[0])
