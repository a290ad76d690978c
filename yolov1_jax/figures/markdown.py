"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def escape(text: str) -> str:
    """The text on one line, with a backslash before anything that Markdown would act on."""
    return re.sub(r"[\\`*|<>\[\]$&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of escaped cells."""
    lines = [[escape(cell) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def code_block(text: str) -> str:
    """A shell block, fenced by more backticks than the text has in a row."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}sh\n{text}\n{fence}\n"
