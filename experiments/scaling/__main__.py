"""Scaling: measured on the devices present, read from the compiled program, and projected to a pod."""

from argparse import Namespace

import jax

from experiments import common
from experiments.scaling.projection import projection
from yolov1_jax import devices
from yolov1_jax.benchmark.agreement import step_both_ways
from yolov1_jax.benchmark.timing import median_seconds
from yolov1_jax.benchmark.traffic import collective_bytes
from yolov1_jax.figures import markdown
from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.run import Run
from yolov1_jax.training.tasks import Feed


def configured(name: str, overrides: dict[str, object]) -> Experiment:
    return Experiment.of(load_config(name, overrides))


def images_per_second(experiment: Experiment, count: int, seconds: float) -> float:
    run = Run(experiment, feed=Feed.random(experiment), among=jax.devices()[:count])
    state, (batch,) = run.first_state(run.blueprint.init(jax.random.key(0))), run.batches(range(1))

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(run.step(state, batch))

    return experiment.batch_size / median_seconds(step, seconds)


def measured(flags: Namespace) -> str:
    experiment, rows = configured(flags.config, {}), []
    for count in [2**i for i in range(jax.device_count().bit_length()) if experiment.batch_size % 2**i == 0]:
        weak = experiment.replace(batch_size=experiment.batch_size * count)
        rows.append([str(count), *(f"{images_per_second(e, count, flags.seconds):.0f}" for e in (experiment, weak))])
    size, simulated = experiment.batch_size, jax.default_backend() == "cpu"
    return (
        f"## Measured: images/s in the step of `{flags.config}`\n\n"
        + markdown.table(["Devices", f"Strong: batch {size} in all", f"Weak: batch {size} on each"], rows)
        + f"\nOn {devices.describe()}."
        + " The devices are simulated and share those cores, so this shows overhead, not speed-up." * simulated
    )


def traffic() -> tuple[str, dict[bool, dict[str, int]]]:
    both = {
        split: configured("paper", {"precision": "float32", "devices.split_dense": split}) for split in (False, True)
    }
    sizes = {split: collective_bytes(Run(one, feed=Feed.random(one))) for split, one in both.items()}
    rows = [
        [
            name,
            *(f"{sizes[split].get(kind, 0) / 1e6:.1f}" for kind in sizes[True]),
            f"{sum(sizes[split].values()) / 1e6:.1f}",
        ]
        for name, split in (("Plain data parallelism", False), ("Dense layers split", True))
    ]
    return (
        f"## Compiled: MB entering collectives, for each device and step of `paper` on {jax.device_count()} devices\n\n"
        + markdown.table(["Batch 64, float32", *sizes[True], "In all"], rows)
        + f"\nSplitting leaves {sum(sizes[True].values()) / sum(sizes[False].values()):.1%} of the bytes."
    ), sizes


def same_update(data: str) -> str:
    settings = {
        "data.train": data,
        "data.eval": data,
        "data.allow_overlap": True,
        "precision": "float32",
    }
    run = Run(configured("paper", settings | {"model.pretrained": "none"}))
    with jax.default_matmul_precision("highest"):
        steps = step_both_ways(run, jax.device_get(run.blueprint.init(jax.random.key(0))), 1)
    return (
        f"One step of the full network at batch 64, split over the devices, differs from one device's by at most "
        f"{steps.difference:.1e} in any weight, where the step itself moves weights by up to {steps.movement:.1e}."
    )


def experiment(flags: Namespace) -> str:
    parts = [measured(flags)]
    if jax.device_count() > 1:
        table, sizes = traffic()
        parts += [table, *([same_update(flags.same_update)] if flags.same_update else [])]
        parts.append(projection(sizes[False]["all-reduce"], sizes[True]["all-reduce"]))
    return "\n\n".join(parts) + "\n"


common.simulate(8)
parser = common.flags_for("scaling", __doc__)
parser.add_argument("--config", default="paper", help="what to time (default: %(default)s)")
parser.add_argument("--seconds", type=float, default=3, help="spent on each timing")
parser.add_argument("--same-update", metavar="DATA", help="also check one full-size step on this data (16 GB)")
common.main(parser, experiment)
