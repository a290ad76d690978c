"""Every error by kind, and the AP that fixing each kind would bring (TIDE: Bolya, Foley, Hays and Hoffman, 2020)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Bool, Float, Int

from yolov1_jax.metrics.curves import Average
from yolov1_jax.metrics.matching import MIN_IOU, TOUCHING, Matches, best_overlap, first_claims

# A false detection is of the first of the first five that fits. The last is of objects.
KINDS = ("localisation", "class", "duplicate", "background", "both", "missed")


@dataclass(frozen=True)
class Errors:
    """The kind of each false detection, and the objects that were missed altogether."""

    matches: Matches
    kinds: Int[np.ndarray, "D"]  # places in `KINDS`; −1 for a true or ignored detection
    meant: Int[np.ndarray, "D"]  # the object of a localisation or class error, else −1
    missed: Bool[np.ndarray, "T"]  # with no true detection, and meant by none

    def of_kind(self, kind: str) -> Bool[np.ndarray, "D"]:
        """Which detections are errors of this kind."""
        return self.kinds == KINDS.index(kind)

    def counts(self) -> dict[str, int]:
        """How many errors there are of each kind."""
        return {kind: int(np.sum(self.missed if kind == "missed" else self.of_kind(kind))) for kind in KINDS}

    def fixed(self, kind: str) -> Matches:
        """The matches without this kind of error.

        Missed objects and false detections are taken away. But the best detection that meant an object with no true
        detection becomes true, with that object's class.
        """
        matches = self.matches
        if kind == "missed":
            return matches.without(objects=self.missed)
        unfound = np.append(~matches.found(), False)[self.meant]
        mended = self.of_kind(kind) & first_claims(np.where(unfound, self.meant, -1))
        labels = matches.detections.labels.copy()
        labels[mended] = matches.truth.labels[self.meant[mended]]
        return replace(
            matches,
            detections=replace(matches.detections, labels=labels),
            objects=np.where(mended, self.meant, matches.objects),
            true=matches.true | mended,
            ignored=matches.ignored | (self.of_kind(kind) & ~mended),
        )

    def gains(self, average: Average, repeats: Int[np.ndarray, "R images"]) -> dict[str, Float[np.ndarray, "C R"]]:
        """For each kind, what fixing it adds to each class's AP in each resample; NaN where a class has no objects.

        A class whose objects were all missed has none left after that fix, and counts as perfect.
        """
        before = self.matches.ap(average, repeats)
        return {kind: np.nan_to_num(self.fixed(kind).ap(average, repeats), nan=1) - before for kind in KINDS}


def diagnose(matches: Matches) -> Errors:
    """Sorts the errors into `KINDS`, by the objects that each false detection overlaps. Difficult ones play no part."""
    truth, false, scored = matches.truth, matches.detections.take(matches.false), ~matches.truth.difficult
    nearest = partial(best_overlap, false.images, false.boxes, truth.images, truth.boxes)
    own, own_object = nearest(lambda rows, others: scored[others] & (false.labels[rows] == truth.labels[others]))
    other, other_object = nearest(lambda rows, others: scored[others] & (false.labels[rows] != truth.labels[others]))
    fits = [(own >= TOUCHING) & (own < MIN_IOU), other >= MIN_IOU, own >= MIN_IOU, other <= TOUCHING]
    kinds, meant = np.full((2, len(matches.detections)), -1)
    kinds[matches.false] = np.select(fits, range(len(fits)), len(fits))
    meant[matches.false] = np.select(fits[:2], [own_object, other_object], -1)
    return Errors(matches, kinds, meant, scored & ~matches.found() & ~np.isin(np.arange(len(scored)), meant))
