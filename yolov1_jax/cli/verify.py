"""yolov1 verify"""

from argparse import Namespace
from dataclasses import replace

import jax

from yolov1_jax import devices, hosts
from yolov1_jax.cli.output import print_json, print_rows
from yolov1_jax.errors import UserError
from yolov1_jax.storage.loading import load_model
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.agreement import as_check, map_alone, step_both_ways
from yolov1_jax.training.detection import DetectionTask
from yolov1_jax.training.preflight import require_runnable
from yolov1_jax.training.validation import validate

STEPS, WEIGHTS_TOLERANCE, MAP_TOLERANCE = 5, 1e-4, 0.002


def run(flags: Namespace) -> int:
    record = Workdir(flags.model).record()
    if not record or record["config"]["model"]["head"] == "classifier":
        raise UserError(f"{flags.model} is not a detector's work directory.")
    experiment = as_check(validate(record["config"]))
    experiment = replace(experiment, data=replace(experiment.data, eval=flags.data or experiment.data.eval))
    require_runnable(experiment)
    devices.keep_compiled_programs()
    task = DetectionTask(experiment)
    with jax.default_matmul_precision("highest"):
        steps = step_both_ways(experiment, task, load_model(flags.model)[1], STEPS)
        together = task.evaluate(steps.together)["map"] or 0.0
        alone = map_alone(task.blueprint, steps.alone, task.eval, experiment.data.metric)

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
