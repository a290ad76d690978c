"""What a sweep's table says, from results that are written here."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from yolov1_jax import Sweep
from yolov1_jax.figures import latex, markdown
from yolov1_jax.sweeps import plots, tables
from yolov1_jax.sweeps.plan import make_plan
from yolov1_jax.sweeps.summary import summarise

AWKWARD = ["=1+1", r"[a] 50% & $x_1^2$ #{}\input{x} ~ <b>|\"'`--", "*λ = 1 → crème 猫 ð\n"]
VARIANTS = {
    "better": {"model.boxes": 3},
    "twice the epochs": {"epochs": 200},
    "nothing": {"model.boxes": 2},
    "other images": {"data.eval": "shapes:test"},
    "other metric": {"data.metric": "voc12"},
    **{name: {"model.width": 8 + i} for i, name in enumerate(AWKWARD)},
}
SCORES = {"base": [0.50, 0.52, 0.51], "better": [0.55, 0.60, 0.59]}


@pytest.fixture
def plan(tmp_path):
    plan = make_plan(Sweep("resnet18", VARIANTS), tmp_path, {})
    for name, trials in reversed(plan.items()):
        for (experiment, workdir), score in zip(trials, SCORES.get(name, [0.4, 0.5, 0.6]), strict=True):
            workdir.begin(experiment.to_dict(), {"classes": AWKWARD}, {"eval_digest": experiment.data.eval})
            lines = ({"step": s, "loss": score / s, "map": score, "images_per_second": 64} for s in (900, 1800))
            workdir.metrics.write_text("\n".join(map(json.dumps, lines)))
            workdir.finish({"map": score, "ap": dict.fromkeys(AWKWARD, score), "images": 9})
    return plan


def test_a_variant_changes_only_what_it_names(folder, tmp_path):
    plan = make_plan(Sweep("resnet18", {"a": {"epochs": 200}, "b": {"data.train": str(folder)}}), tmp_path, {})
    base = plan["base"][0].experiment
    assert [list(plan[name][0].experiment.differences(base)) for name in "ab"] == [["epochs"], ["data.train"]]


def test_a_difference_is_given_only_where_it_means_something(plan):
    rows = {row.variant: row for row in summarise(plan)}
    assert [rows[name].note for name in list(VARIANTS)[:5]] == [
        *["", "same as base", "same as base", "other evaluation data", "other metric: mAP (voc12)"]
    ]
    assert all(row.difference is None for row in rows.values() if row.note) and rows["base"].steps == 1800

    variances = np.var([SCORES["base"], SCORES["better"]], axis=1, ddof=1) / 3
    margin = stats.t.ppf(0.975, variances.sum() ** 2 / (variances**2 / 2).sum()) * variances.sum() ** 0.5
    assert rows["better"].interval == pytest.approx((0.07 - margin, 0.07 + margin))
    assert (
        f"| better | 58.00 | 2.65 | +7.00 | {7 - 100 * margin:+.2f} to {7 + 100 * margin:+.2f} | 1800 | 1800 | 3 |"
        in markdown.table(*tables.overview([*rows.values()]))
    )


def test_names_stay_text_in_every_file(plan, tmp_path):
    tables.write(tmp_path, summarise(plan))
    header, *rows = csv.reader((tmp_path / "classes.csv").open(encoding="utf-8", newline=""))
    assert header[-3:] == [row[0] for row in rows] == ["'=1+1", *AWKWARD[1:]] and float(rows[0][2]) == pytest.approx(
        0.58
    )
    better = list(csv.DictReader((tmp_path / "results.csv").open(encoding="utf-8", newline="")))[1]
    assert float(better["low"]) < float(better["difference"]) < float(better["high"]) and better["steps"] == "1800"
    assert latex.escape(r"-1 a_b \x 猫") == r"$-$1 a\_b \textbackslash{}x U+732B"

    figure = plots.learning_curves(plan)
    figure.savefig(tmp_path / "curves.png")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list(plan)
    assert figure.axes[1].lines[1].get_ydata() == pytest.approx([58, 58])


def test_the_latex_compiles(plan, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex, with the booktabs package")
    tables.write(tmp_path, summarise(plan))
    every = "".join(map(chr, [*range(32, 0x180), *range(0x391, 0x3CA)])) + "–—×±→≤≥√"
    body = rf"\input{{results}} \input{{classes}} {latex.escape(every)}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}", "utf-8"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-800:]
