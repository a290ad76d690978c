"""yolov1 verify"""

from argparse import Namespace

import jax

from yolov1_jax import hosts
from yolov1_jax.benchmark.agreement import as_check, map_alone, step_both_ways
from yolov1_jax.cli.output import print_json, print_rows
from yolov1_jax.inference.detector import require_detector
from yolov1_jax.storage.loading import load_model
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.resuming import stored_config
from yolov1_jax.training.run import Run

STEPS, WEIGHTS_TOLERANCE, MAP_TOLERANCE = 5, 1e-4, 0.002


def run(flags: Namespace) -> int:
    """Compares all the devices with one, and returns 1 if they differ."""
    config, (blueprint, variables) = stored_config(Workdir(flags.model)), load_model(flags.model)
    require_detector(blueprint)
    config.data.eval = flags.data or config.data.eval
    experiment = as_check(Experiment.of(config))
    with jax.default_matmul_precision("highest"):
        check = Run(experiment, blueprint=blueprint)
        steps = step_both_ways(check, variables, STEPS)
        together = check.task.evaluate(blueprint, steps.together, None)["map"] or 0.0
        alone = map_alone(check, steps.alone)

    difference = max(hosts.gather(steps.difference))
    agree = all(hosts.gather(steps.difference <= WEIGHTS_TOLERANCE and abs(together - alone) <= MAP_TOLERANCE))
    layout = {"hosts": jax.process_count(), "devices": jax.device_count()}
    if flags.json:
        figures = {"difference": difference, "movement": steps.movement, "map": together, "map_alone": alone}
        print_json({"agree": agree, **layout, **figures, "metric": experiment.data.metric})
    else:
        rows = [(f"Largest difference in a weight after {STEPS} steps", f"{difference:.1e}")]
        rows += [
            ("Largest change that they made", f"{steps.movement:.1e}"),
            ("mAP on one device", f"{100 * alone:.2f}"),
        ]
        print_rows([*rows, ("mAP on {devices} devices of {hosts} hosts".format(**layout), f"{100 * together:.2f}")])
        print("They agree." if agree else "THEY DIFFER.")
    return int(not agree)
