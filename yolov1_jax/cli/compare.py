"""yolov1 compare"""

import logging
from argparse import Namespace

from yolov1_jax.cli.output import print_json, print_rows
from yolov1_jax.errors import UserError
from yolov1_jax.evaluation.records import chosen_metric, grid_and_assignment, run_record
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import METRICS
from yolov1_jax.metrics.bootstrap import Comparison, compare
from yolov1_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)


def run(flags: Namespace) -> None:
    """Compares two runs' detections, and writes the report if one is asked for."""
    records = [run_record(path) for path in flags.runs]
    evaluated_on = {record["config"]["data"]["eval"] for record in records if record}
    digests = {record.get("eval_digest") for record in records if record}
    if len(evaluated_on if None in digests else digests) > 1 and not flags.data:
        raise UserError(f"The runs were evaluated on different data: {' and '.join(sorted(evaluated_on))}.")
    if not (flags.data or evaluated_on):
        raise UserError("Result files need --data.")
    metric = chosen_metric(flags.metric, *records).name
    if metric not in METRICS:
        raise UserError(
            f"The runs' metric, {metric}, cannot be resampled. Choose one with --metric: {', '.join(METRICS)}."
        )
    files = [Workdir(path).detections if (path / "config.json").exists() else path for path in flags.runs]
    dataset = result_files.open_scored(flags.data or min(evaluated_on), *files).checked()
    found = [result_files.read(path, dataset) for path in files]
    _print(compare(found[0], found[1], dataset, metric, flags.resamples), flags)
    if flags.report:
        from yolov1_jax.report.pages import Subject, write_comparison  # imports JAX

        first, second = (
            Subject(str(path), detections, *grid_and_assignment(record))
            for path, detections, record in zip(flags.runs, found, records, strict=True)
        )
        write_comparison(flags.report, first, second, dataset, metric, flags.resamples)
        log.info("The report is %s.", flags.report)


def _print(result: Comparison, flags: Namespace) -> None:
    if flags.json:
        return print_json(result._asdict())
    rows = [(str(path), f"{100 * score:.2f}") for path, score in zip(flags.runs, result.maps, strict=True)]
    print(f"mAP ({result.metric}, {result.images} images)")
    print_rows([*rows, ("second − first", f"{100 * result.difference:+.2f}")])
    return print("95% interval over images: {:+.2f} to {:+.2f}".format(*(100 * x for x in result.interval)))
