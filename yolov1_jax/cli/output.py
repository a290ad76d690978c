"""Results on standard output."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def print_json(document: Any) -> None:
    """Prints one JSON document."""
    print(json.dumps(document, allow_nan=False))


@contextmanager
def json_list(wanted: bool) -> Iterator[Callable[[Any], None] | None]:
    """Yields a function that prints a list's next item at once. The list is closed even after a failure."""
    started = False

    def add(item: Any) -> None:
        nonlocal started
        print(", " if started else "[", json.dumps(item, allow_nan=False), sep="", end="", flush=True)
        started = True

    try:
        yield add if wanted else None
        if wanted and not started:
            print("[]")
    finally:
        if started:
            print("]")


def plain(text: str) -> str:
    """Escapes what a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_rows(rows: Sequence[tuple[str, str]]) -> None:
    """Prints names and values as two aligned columns."""
    rows = [(plain(name), value) for name, value in rows]
    left, right = (max((len(row[i]) for row in rows), default=0) for i in (0, 1))
    for name, value in rows:
        print(f"{name:<{left}}  {value:>{right}}")


def print_scores(result: dict[str, Any], as_json: bool) -> None:
    """Prints an evaluation, as JSON or as a table from 0 to 100."""
    if as_json:
        return print_json(result)
    if "top1" in result:
        return print_rows([(f"top-{k} ({result['images']} images)", f"{100 * result[f'top{k}']:.2f}") for k in (1, 5)])
    if result["map"] is None:
        return print(f"No score: the {result['images']} images have no labelled objects.")
    mean = (f"mAP ({result['metric']}, {result['images']} images)", result["map"])
    more = [
        (name.replace("map", "mAP").replace("_", ", "), ap)
        for name, ap in result.items()
        if name[:-1].startswith("map")
    ]
    print_rows([(name, f"{100 * ap:.2f}") for name, ap in [*result["ap"].items(), mean, *more] if ap is not None])
    if result["left_out"]:
        print(f"Left out of the mean, having no objects: {plain(', '.join(result['left_out']))}")
    if result["undetected"]:
        print(f"Scored 0, being unknown to the detector: {plain(', '.join(result['undetected']))}")
    return None
