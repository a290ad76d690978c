"""yolov1 sweep"""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from yolov1_jax.cli.output import print_json
from yolov1_jax.cli.train import default_name
from yolov1_jax.figures import markdown
from yolov1_jax.sweeps.plan import load_sweep
from yolov1_jax.sweeps.running import run_sweep
from yolov1_jax.sweeps.tables import overview


def run(flags: Namespace) -> None:
    """Runs a sweep and prints its table."""
    sweep = load_sweep(flags.sweep)
    sweep = replace(
        sweep, config=flags.config or sweep.config, seeds=sweep.seeds if flags.seeds is None else flags.seeds
    )
    folder = flags.workdir or Path("runs", f"{default_name(flags.sweep)}_sweep")
    rows = run_sweep(
        sweep,
        folder,
        flags.overrides,
        shard=flags.shard,
        train=not flags.check,
        accept_code_change=flags.accept_code_change,
    )
    print_json([row._asdict() for row in rows]) if flags.json else print(markdown.table(*overview(rows)), end="")
