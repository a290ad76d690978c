"""The figures that a page gives about one detector."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.grid import encode
from yolov1_jax.metrics import breakdown, error_analysis, thresholds, tide
from yolov1_jax.metrics.average_precision import METRICS, class_mean, score
from yolov1_jax.metrics.bootstrap import Estimate, estimate
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.metrics.thresholds import NOTHING
from yolov1_jax.report.ceiling import Assign, Ceiling, ceilings

PAPER_GRID = 7
FEWEST = 10  # objects and images for an interval: resampling fewer shows too little of their luck
MOST_CONFUSED = 24  # classes in the confusion matrix


class Subject(NamedTuple):
    """A detector's results. Where its S or its assignment is None, the page takes the paper's and says so."""

    name: str
    detections: Detections
    grid: int | None = None
    assign: Assign | None = None


class Cost(NamedTuple):
    """One kind of error."""

    kind: str
    gain: float  # in mAP, from fixing it
    errors: int
    confident: int  # of those, the detections above the threshold
    worst: str  # the class that would gain most
    worst_gain: float


class ClassRow(NamedTuple):
    """One class that has objects."""

    name: str
    objects: int
    ap: Estimate
    costliest: str | None  # kind of error


class GroupRow(NamedTuple):
    """One group of objects, by size or by crowding."""

    name: str
    objects: int
    maps: Float[np.ndarray, "R"]
    recall: float


class Confusion(NamedTuple):
    """The rows are objects and the columns detections. After `classes` come any other classes as one, then nothing."""

    classes: list[str]
    others: int  # how many classes are not named
    counts: Int[np.ndarray, "n n"]
    commonest: list[tuple[str, str, int]]  # the object's class, the detection's, and how often


class Analysis:
    """Judges a detector on a dataset that has objects. All but `scores` and `ap` is at IoU 0.5.

    `repeats` are the resamples of the images; the costs and groups are resampled too if `throughout`.
    """

    def __init__(
        self, subject: Subject, dataset: Dataset, metric: str, repeats: Int[np.ndarray, "R images"], throughout: bool
    ) -> None:
        rules, self.subject, self.dataset = METRICS[metric], subject, dataset
        self.scores, judged = score(subject.detections, dataset, metric), rules.match(subject.detections, dataset)
        self.matches, self.ap, self.grid = judged[0], rules.ap(judged, repeats), subject.grid or PAPER_GRID
        self.maps = class_mean(self.ap)
        self.threshold = -np.inf if self.scores.best.threshold is None else self.scores.best.threshold
        self._average, self._repeats = rules.average, repeats if throughout else repeats[:1]
        self.errors = tide.diagnose(self.matches)
        self.gains = self.errors.gains(self._average, self._repeats)
        truth = self.matches.truth
        self.objects = np.bincount(truth.labels[~truth.difficult], minlength=len(dataset.classes))

    def map(self) -> Estimate:
        """The score, with its interval."""
        return self.estimate(self.maps, self.objects.sum())

    def estimate(self, samples: Float[np.ndarray, "R"], objects: int, *, difference: bool = False) -> Estimate:
        """A figure that rests on so many objects, with its interval, which is NaN if they are too few."""
        enough = min(objects, len(self.dataset)) >= FEWEST
        return estimate(samples, difference=difference) if enough else Estimate(samples[0], np.nan, np.nan)

    def costs(self) -> list[Cost]:
        """The kinds of error, the costliest first."""
        confident, costs = self.matches.detections.scores > self.threshold, []
        for kind, count in self.errors.counts().items():
            gains, above = self.gains[kind][:, 0], int(np.sum(self.errors.of_kind(kind) & confident))
            worst = np.nanargmax(gains + ((self.objects >= FEWEST) & (gains > 0)))  # a rare class only if no other
            costs.append(Cost(kind, float(np.nanmean(gains)), count, above, self.dataset.classes[worst], gains[worst]))
        return sorted(costs, key=lambda cost: -cost.gain)

    def top_detections(self) -> list[float]:
        """The shares of the paper's Figure 4, in per cent."""
        return [100 * share for share in error_analysis.error_shares(self.matches).values()]

    def classes(self) -> list[ClassRow]:
        """The classes that have objects, the weakest first, but rare ones last."""
        rows = []
        for label in np.flatnonzero(self.objects):
            gain, kind = max((gains[label, 0], kind) for kind, gains in self.gains.items())
            ap = self.estimate(self.ap[label], self.objects[label])
            rows.append(ClassRow(self.dataset.classes[label], self.objects[label], ap, kind if gain > 1e-9 else None))
        return sorted(rows, key=lambda row: (row.objects < FEWEST, row.ap.value))

    def by_size(self) -> list[GroupRow]:
        """The sizes that have objects."""
        return self._rows(breakdown.by_size(self.matches, self.dataset))

    def by_crowding(self, grid: int) -> list[GroupRow]:
        """The degrees of crowding that have objects."""
        return self._rows(breakdown.by_crowding(self.matches, self.dataset, grid))

    def _rows(self, groups: list[breakdown.Group]) -> list[GroupRow]:
        return [
            GroupRow(group.name, group.objects, group.map(self._average, self._repeats), group.recall(self.threshold))
            for group in groups
            if group.objects
        ]

    def confusion(self) -> Confusion:
        """The confusion matrix at the threshold, of the classes that are most often taken for one another."""
        counts, names = thresholds.confusion(self.matches, self.threshold), self.dataset.classes
        mistakes = [(a, b, n) for (a, b), n in counts.most_common() if a != b and NOTHING not in (a, b)]
        labels = [label for *pair, _ in mistakes for label in pair] + [label for pair in counts for label in pair]
        labels = [label for label in dict.fromkeys(labels) if label != NOTHING]
        shown = sorted(labels[:MOST_CONFUSED])
        others, places = len(labels) - len(shown), {label: place for place, label in enumerate(shown)} | {NOTHING: -1}
        table = np.zeros((len(shown) + bool(others) + 1,) * 2, int)
        for (actual, said), count in counts.items():
            table[places.get(actual, -2), places.get(said, -2)] += count
        return Confusion(
            [names[i] for i in shown], others, table, [(names[a], names[b], n) for a, b, n in mistakes[:3]]
        )

    def calibration(self) -> list[thresholds.Bin]:
        """The precision in each tenth of the scores."""
        return thresholds.calibration(self.matches)

    def confident_score(self) -> float:
        """The mean score above the threshold, which a calibrated detector's precision would equal."""
        scores = self.matches.detections.scores[~self.matches.ignored]
        return float(scores[scores > self.threshold].clip(0, 1).mean())

    def ceilings(self, factors: tuple[int, ...]) -> list[Ceiling]:
        """The ceilings of the grids that are so many times as fine as the detector's own."""
        grids = [self.grid * factor for factor in factors]
        return ceilings(self.dataset, grids, self.subject.assign or encode, self.scores.metric)

    def lost_classes(self, ceiling: Ceiling) -> list[tuple[str, int, int]]:
        """Each class that the grid loses objects of, with how many and out of how many; the most first."""
        lost = Counter(self.matches.truth.labels[ceiling.lost].tolist())
        return [(self.dataset.classes[label], count, self.objects[label]) for label, count in lost.most_common()]
