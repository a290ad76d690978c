"""What a sweep found: each variant's scores over its seeds, and how it differs from the base."""

import statistics
from typing import Any, NamedTuple

from scipy import stats

from yolov1_jax.sweeps.plan import BASE, Plan, Trial
from yolov1_jax.training.tasks import task_of


class Row(NamedTuple):
    """One variant. Scores run from 0 to 1, over the seeds that finished."""

    variant: str
    metric: str
    scores: list[float]
    mean: float | None
    spread: float | None  # sample standard deviation
    difference: float | None  # of the means, from the base
    seconds: float | None  # of training steps, for one run
    diverged: int
    waiting: int
    steps: int | None
    interval: tuple[float, float] | None  # 95%, of the difference, by Welch's t over the seeds
    note: str  # why there is no difference, or that there can be none
    ap: dict[str, float]  # each class's mean


def summarise(plan: Plan) -> list[Row]:
    """A row for each variant, the base first."""
    rows = {name: _row(name, trials) for name, trials in plan.items()}
    base = rows.pop(BASE)
    return [base, *(_compared(row, base, plan[name], plan[BASE]) for name, row in rows.items())]


def headline(trial: Trial) -> tuple[str, str]:
    """The key of the score that is tabulated, and its title."""
    return next(iter(task_of(trial.experiment).headlines.items()))


def _row(name: str, trials: list[Trial]) -> Row:
    key, metric = headline(trials[0])
    finished = [(trial, result) for trial in trials if (result := trial.workdir.result())]
    scores = [result[key] for _, result in finished if result[key] is not None]
    histories = [history for trial, _ in finished if (history := trial.workdir.history())]
    by_class = [result.get("ap", {}) for _, result in finished]
    ended = sum(trial.workdir.ended() for trial in trials)
    return Row(
        name,
        metric,
        scores,
        mean=statistics.mean(scores) if scores else None,
        spread=statistics.stdev(scores) if len(scores) > 1 else None,
        difference=None,
        interval=None,
        steps=histories[0][-1]["step"] if histories else None,
        seconds=statistics.mean(_seconds(h, trials[0].experiment.batch_size) for h in histories) if histories else None,
        diverged=ended - len(finished),
        waiting=len(trials) - ended,
        note="",
        ap={label: statistics.mean(ap[label] for ap in by_class if label in ap) for label in (*by_class, {})[0]},
    )


def _compared(row: Row, base: Row, ours: list[Trial], theirs: list[Trial]) -> Row:
    changed = ours[0].experiment.differences(theirs[0].experiment).keys()
    if not changed or (changed <= {"epochs", "min_steps"} and row.steps and row.steps == base.steps):
        return row._replace(note="same as base")
    if row.metric != base.metric or _metric(ours) != _metric(theirs):
        return row._replace(note=f"other metric: {row.metric}")
    if row.mean is None or base.mean is None:
        return row
    if _scored_on(ours) != _scored_on(theirs):
        return row._replace(note="other evaluation data")
    difference, interval = row.mean - base.mean, None
    if row.spread is not None and base.spread is not None:
        interval = (difference, difference)
        if row.spread or base.spread:
            low, high = stats.ttest_ind(row.scores, base.scores, equal_var=False).confidence_interval()
            interval = float(low), float(high)
    return row._replace(difference=difference, interval=interval)


def _metric(trials: list[Trial]) -> str:
    return repr(trials[0].experiment.data.part("metric").options)


def _scored_on(trials: list[Trial]) -> Any:
    record, result = next((t.workdir.record() or {}, result) for t in trials if (result := t.workdir.result()))
    return record.get("eval_digest", record["config"]["data"]["eval"]), result["images"]


def _seconds(history: list[dict[str, Any]], batch_size: int) -> float:
    """At the run's median speed, so that compilation and interruptions do not count."""
    speeds = [line["images_per_second"] for line in history if "images_per_second" in line]
    return history[-1]["step"] * batch_size / statistics.median(speeds[1:] or speeds or [float("inf")])
