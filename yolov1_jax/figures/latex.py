"""LaTeX tables in which users' text stays text. They need the booktabs package, and no other."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_SPECIAL = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]*`"},  # so that they are no argument of the `\\` before them, and no ligature
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": r"\textendash{}", "—": r"\textemdash{}"},
    **{
        "×": r"$\times$",
        "±": r"$\pm$",
        "→": r"$\to$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
        "√": r"$\surd$",
        "λ": r"$\lambda$",
    },
    **{c: f"$\\{unicodedata.name(c).split()[-1].lower()}$" for c in "αβγδεζηθικμνξπρστυφχψω"},
}
_ACCENTED = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"  # which pdfLaTeX reads as they are


def escape(text: str) -> str:
    """Text for pdfLaTeX. A character that it has no glyph for is written as its code, such as U+732B."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    words = "".join(_SPECIAL.get(c, c if " " <= c <= "~" or c in _ACCENTED else f"U+{ord(c):04X}") for c in words)
    return re.sub(r"-(?=-)", "-{}", re.sub(r"(?<!\S)-(?=\d)", "$-$", words))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A `tabular` whose first column is flush left, and the others flush right."""
    top, *body = (" & ".join(map(escape, row)) + r" \\" for row in (header, *rows))
    begin = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    return "\n".join([begin, r"\toprule", top, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])
