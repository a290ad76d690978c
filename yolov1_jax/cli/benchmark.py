"""yolov1 benchmark"""

from argparse import Namespace

from yolov1_jax.benchmark.report import benchmark
from yolov1_jax.cli.output import print_json, print_rows

# A figure's key, its title, and the unit with its size.
ROWS = [
    ("step_images_per_second", "Training step, batch {batch_size}", "images/s", 1),
    ("training_images_per_second", "Training end to end", "images/s", 1),
    ("matrix_flops_per_second", "A large matrix product", "GFLOP/s", 1e9),
    ("step_share_of_matrix_rate", "The step's share of that rate", "%", 0.01),
    ("first_step_cold_seconds", "Time to the first step, cold", "s", 1),
    ("first_step_seconds", "Time to the first step, cached", "s", 1),
    ("latency_seconds", "Detection, batch 1", "ms", 1e-3),
    ("inference_images_per_second", "Detection, batch {inference_batch_size}", "images/s", 1),
    ("peak_host_bytes", "Peak memory of the host", "GB", 1e9),
    ("peak_device_bytes", "Peak memory of a device", "GB", 1e9),
]


def run(flags: Namespace) -> None:
    """Times a config and prints the table."""
    figures = benchmark(flags.config, flags.overrides, flags.seconds)
    if flags.json:
        return print_json(figures)
    print(figures["hardware"])
    shown = [row for row in ROWS if figures.get(row[0]) is not None]
    return print_rows(
        [(title.format(**figures), f"{figures[key] / size:,.2f} {unit:<8}") for key, title, unit, size in shown]
    )
