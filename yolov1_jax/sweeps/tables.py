"""A sweep's tables, as Markdown, LaTeX and CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from yolov1_jax.figures import latex, markdown
from yolov1_jax.paths import write_text
from yolov1_jax.sweeps.summary import Row

Table = tuple[list[str], list[list[str]]]  # a header and its rows


def write(folder: Path, rows: list[Row]) -> None:
    """Writes results.* and, for detectors, classes.*."""
    write_text(folder / "results.md", markdown.table(*overview(rows)))
    write_text(folder / "results.tex", latex.table(*overview(rows)))
    records = [_record(row) for row in rows]
    write_text(folder / "results.csv", _csv(list(records[0]), [list(record.values()) for record in records]))
    if classes := list(dict.fromkeys(label for row in rows for label in row.ap)):
        header = ["Class", *(row.variant for row in rows)]
        scores: list[list[Any]] = [[label, *(row.ap.get(label) for row in rows)] for label in classes]
        cells = [[label, *map(_percent, aps)] for label, *aps in scores]
        write_text(folder / "classes.md", markdown.table(header, cells))
        write_text(folder / "classes.tex", latex.table(header, cells))
        write_text(folder / "classes.csv", _csv(header, scores))


def overview(rows: list[Row]) -> Table:
    """The main table, with scores from 0 to 100."""

    def cells(row: Row) -> list[str]:
        counts = {"": len(row.scores), " diverged": row.diverged, " waiting": row.waiting}
        return [
            row.variant,
            _percent(row.mean),
            _percent(row.spread),
            row.note or _percent(row.difference, "+"),
            " to ".join(_percent(x, "+") for x in row.interval) if row.interval else "–",
            *("–" if x is None else f"{x:.0f}" for x in (row.steps, row.seconds)),
            ", ".join(f"{count}{what}" for what, count in counts.items() if count) or "0",
        ]

    header = ["Variant", rows[0].metric, "Spread", "From base", "95% interval", "Steps", "Training (s)", "Seeds"]
    return header, list(map(cells, rows))


def _record(row: Row) -> dict[str, Any]:
    fields = row._asdict() | {"scores": " ".join(map(str, row.scores))}
    del fields["ap"], fields["interval"]
    low, high = row.interval or (None, None)
    return fields | {"low": low, "high": high}


def _percent(score: Any, sign: str = "") -> str:
    return "–" if score is None else f"{100 * score:{sign}.2f}"


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def plain(cell: Any) -> Any:
        """Text that a spreadsheet would take for a formula gets an apostrophe."""
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(plain, row) for row in (header, *rows))
    return text.getvalue()
