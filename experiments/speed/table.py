"""The contenders' timings as a table."""

import math

from experiments.speed import rows
from experiments.speed.job import Timing
from yolov1_jax.errors import UserError
from yolov1_jax.figures import markdown


def table(results: dict[str, dict[str, Timing]]) -> str:
    lines = []
    for row, (title, unit) in rows.ROWS.items():
        peers = dict(results.get(row, {}))
        if (ours := peers.pop("ours", None)) is None:
            continue
        for name, peer in peers.items():
            if ours.check is not None and not math.isclose(ours.check, peer.check or 0, rel_tol=1e-3):
                raise UserError(f"{title}: {name} computes {peer.check}, and we compute {ours.check}.")
        ratio = f"{min(peer.seconds for peer in peers.values()) / ours.seconds:.2f}×" if peers else ""
        lines.append(
            [title, unit, shown(ours, unit), "; ".join(f"{n} {shown(t, unit)}" for n, t in peers.items()), ratio]
        )
    return markdown.table(["Work", "Unit", "Ours", "Peers", "Our speed over the best peer's"], lines)


def shown(timing: Timing, unit: str) -> str:
    value = {"images/s": 1 / timing.seconds, "ms": 1000 * timing.seconds, "s": timing.seconds}[unit]
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
