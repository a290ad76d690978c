"""Time and memory at ten times the images, frames, detections and classes."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np

from experiments import common
from experiments.speed.inputs import plausible_outputs
from yolov1_jax import devices
from yolov1_jax.benchmark.timing import median_seconds
from yolov1_jax.data import images, video
from yolov1_jax.data.dataset import Dataset, Example
from yolov1_jax.errors import UserError
from yolov1_jax.figures import markdown
from yolov1_jax.grid import Objects, Prediction
from yolov1_jax.inference.pipeline import finish
from yolov1_jax.loss import batch_loss
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.detections import Detections, Truth
from yolov1_jax.models.blueprint import Blueprint

Cost = tuple[float, float]  # seconds and bytes
RATE = 25  # frames a second
# Prints its own peak as it ends. A child's ru_maxrss would start from its parent's.
REPORTING = """import sys
from yolov1_jax.cli.main import main
status = main(sys.argv[1:])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr)
sys.exit(status)"""


def predict(model: str, source: Path) -> Cost:
    """The whole command, drawing and JSON included."""
    began, arguments = time.perf_counter(), ["predict", "--model", model, source, "--json", "--out", f"{source}_drawn"]
    done = subprocess.run([sys.executable, "-c", REPORTING, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise UserError(done.stderr)
    return time.perf_counter() - began, 1024 * int(done.stderr.split()[-1])


def on_images(model: str, dataset: Dataset, scratch: str, count: int) -> Cost:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for index in range(count):
        name = dataset.examples[index % len(dataset)].image.name
        os.symlink(name, folder / f"{index}{Path(name).suffix}")
    return predict(model, folder)


def on_video(model: str, dataset: Dataset, scratch: str, seconds: int) -> Cost:
    with video.writing(path := Path(scratch, f"{seconds}.mp4")) as add:
        for second in range(seconds):
            picture = images.read(dataset.examples[second % len(dataset)].image).resize((480, 270))
            for frame in range(RATE):
                add(video.Frame(picture, second + frame / RATE))
    return predict(model, path)


def random_objects(count: int, classes: int) -> Dataset:
    random, names = np.random.default_rng(0), tuple(map(str, range(classes)))
    boxes = np.sort(random.uniform(0, 500, (count, 3, 2, 2)), axis=2).reshape(count, 3, 4)
    labels = [tuple(map(str, row)) for row in random.integers(classes, size=(count, 3))]
    image, easy = images.ImageFile(""), np.zeros(3, bool)
    return Dataset("", [Example(str(i), image, (500, 500), boxes[i], labels[i], easy) for i in range(count)], names)


def scoring(count: int = 5000, detections: int = 100_000, classes: int = 20) -> Cost:
    truth, random = Truth.of(dataset := random_objects(count, classes)), np.random.default_rng(0)
    rows = random.integers(len(truth.boxes), size=detections)
    boxes = truth.boxes[rows] + random.normal(0, 30, (detections, 4))
    job = partial(
        score,
        Detections(dataset.classes, truth.images[rows], truth.labels[rows], random.random(detections), boxes),
        dataset,
    )
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return median_seconds(job, 0.5), peak


def compiled(function: Callable[..., object], classes: int) -> Cost:
    """Of `function(prediction, objects)` at batch 64. The memory is the compiler's count."""
    objects = random_objects(64, classes).padded_objects()
    arguments = jax.device_put((Prediction._make(plausible_outputs(objects, 7, classes)), Objects._make(objects)))
    program = jax.jit(function).lower(*arguments).compile()
    memory = sum(getattr(program.memory_analysis(), f"{kind}_size_in_bytes") for kind in ("temp", "argument", "output"))
    return median_seconds(lambda: jax.block_until_ready(program(*arguments)), 0.5), memory


def experiment(flags: Namespace) -> str:
    dataset, rows = common.labelled(flags.data), []
    suppress = jax.vmap(lambda prediction, _: finish(Blueprint(()), prediction, 0.001, 0.5))
    with tempfile.TemporaryDirectory() as scratch:
        on_images(flags.model, dataset, scratch, 9)  # so that neither size compiles
        cases: list[tuple[str, int, Callable[[int], Cost]]] = [
            ("predict: images", flags.images, partial(on_images, flags.model, dataset, scratch)),
            ("predict: seconds of video", flags.seconds, partial(on_video, flags.model, dataset, scratch)),
            ("Scoring: images, with 20 detections each", 10 * flags.images, lambda n: scoring(n, 20 * n)),
            ("Scoring: detections", 200 * flags.images, lambda n: scoring(detections=n)),
            (
                "Scoring: classes, with as many detections each",
                20,
                lambda n: scoring(detections=10 * flags.images * n, classes=n),
            ),
            ("Loss and gradient: classes", 20, partial(compiled, jax.grad(lambda *x: batch_loss(*x).total.mean()))),
            ("Decoding and NMS: classes", 20, partial(compiled, suppress)),
        ]
        for title, size, measure in cases:
            (seconds, memory), (more_seconds, more_memory) = measure(size), measure(10 * size)
            times, sizes = f"{seconds:.3g} → {more_seconds:.3g}", f"{memory / 1e6:.4g} → {more_memory / 1e6:.4g}"
            rows.append(
                [
                    title,
                    f"{size:,} → {10 * size:,}",
                    times,
                    f"{more_seconds / seconds:.1f}",
                    sizes,
                    f"{more_memory / memory:.2f}",
                ]
            )
    return (
        markdown.table(["What grows", "From → to", "Seconds", "×", "Peak MB", "×"], rows)
        + f"\n`predict` is the whole command, with JSON and drawing; the video is 480 × 270 at {RATE} frames a second. "
        + f"The other rows use generated boxes. On {devices.describe()}.\n"
    )


parser = common.flags_for("growth", __doc__)
parser.add_argument("--model", required=True)
parser.add_argument("--data", required=True, help="a folder of labelled pictures")
parser.add_argument("--images", type=int, default=500)
parser.add_argument("--seconds", type=int, default=60)
common.main(parser, experiment)
