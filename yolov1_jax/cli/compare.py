"""yolov1 compare"""

from argparse import Namespace

from yolov1_jax.cli.output import print_json, print_rows
from yolov1_jax.errors import UserError
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.bootstrap import compare
from yolov1_jax.storage.workdir import Workdir


def run(flags: Namespace) -> None:
    records = [Workdir(path).record() if (path / "config.json").exists() else None for path in flags.runs]
    evaluated_on = {record["config"]["data"]["eval"] for record in records if record}
    if len(evaluated_on) > 1 and not flags.data:
        raise UserError(f"The runs were evaluated on different data: {' and '.join(sorted(evaluated_on))}.")
    if not (flags.data or evaluated_on):
        raise UserError("Result files need --data.")
    files = [Workdir(path).detections if record else path for path, record in zip(flags.runs, records, strict=True)]
    dataset = result_files.open_scored(flags.data or evaluated_on.pop(), *files).checked()
    first, second = (result_files.read(path, dataset) for path in files)
    result = compare(first, second, dataset, flags.metric, flags.resamples)
    if flags.json:
        return print_json(result._asdict())
    rows = [(str(path), f"{100 * score:.2f}") for path, score in zip(flags.runs, result.maps, strict=True)]
    print(f"mAP ({result.metric}, {result.images} images)")
    print_rows([*rows, ("second − first", f"{100 * result.difference:+.2f}")])
    return print("95% interval over images: {:+.2f} to {:+.2f}".format(*(100 * x for x in result.interval)))
