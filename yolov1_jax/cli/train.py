"""yolov1 train"""

import logging
import re
from argparse import Namespace
from pathlib import Path

from yolov1_jax.cli.output import print_scores
from yolov1_jax.errors import UserError
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.config_files import load_config, split_argument
from yolov1_jax.training.resuming import stored_config
from yolov1_jax.training.run import train_and_evaluate

log = logging.getLogger(__name__)


def run(flags: Namespace) -> None:
    """Trains a config, or resumes the one that the work directory stored."""
    if flags.config:
        config = load_config(flags.config, flags.overrides)
    elif flags.workdir:
        config = stored_config(Workdir(flags.workdir))
        config.override(flags.overrides)
    else:
        raise UserError("Give --config to train one, or --workdir alone to resume a run.")
    workdir = flags.workdir or Path("runs", default_name(flags.config))
    print_scores(train_and_evaluate(config, workdir, accept_code_change=flags.accept_code_change), flags.json)
    if best := Workdir(workdir).best_score():
        log.info(
            "%s has step %d, which was chosen by its score on the evaluation data.", workdir / "best", best["step"]
        )
    log.info("The model is in %s and its figures are in %s.", workdir, workdir / "figures")
    if (report := Workdir(workdir).report).exists():
        log.info("%s shows where it fails.", report)


def default_name(file: str) -> str:
    """A folder's name for a config or a sweep: "ideas/mixup.py:strong" gives "mixup_strong"."""
    path, *argument = split_argument(file)
    return "_".join([Path(path).stem, *(re.sub(r"[^\w.=-]+", "-", text) for text in argument)])
