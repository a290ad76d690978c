"""How many bytes a step sends between devices."""

import math
import re
from collections import Counter

from yolov1_jax.training.run import Run

COLLECTIVE = re.compile(r"= (.*?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(?:-done)?\(")


def collective_bytes(run: Run) -> dict[str, int]:
    """The bytes that enter each kind of collective on one device in one step, read from the compiled program."""
    totals: Counter[str] = Counter()
    program, arguments = run.trace()
    for result, kind in COLLECTIVE.findall(program.lower(*arguments).compile().as_text()):
        arrays = re.findall(r"[a-z]+(\d+)\[([\d,]*)\]", result)
        size = sum(int(bits) // 8 * math.prod(map(int, re.findall(r"\d+", shape))) for bits, shape in arrays)
        totals[kind] += size * (len(run.layout.devices) if kind == "reduce-scatter" else 1)
    return dict(totals)
