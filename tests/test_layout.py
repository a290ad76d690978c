"""The package's own rules."""

import ast
import subprocess
import sys

from support import ROOT

PACKAGE = ROOT / "yolov1_jax"
# Each may import only from those before it.
ORDER = [
    *["errors", "paths", "progress", "user_code", "boxes", "colour", "grid", "loss", "nms", "resample", "augment"],
    *[
        "devices",
        "hosts",
        "models",
        "plugins",
        "data",
        "metrics",
        "report",
        "storage",
        "inference",
        "export",
        "figures",
    ],
    *["training", "sweeps", "benchmark", "cli"],
]


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if own in ORDER and isinstance(node, ast.ImportFrom) and node.module.startswith("yolov1_jax"):
                used = {f"{node.module}.{alias.name}".split(".")[1] for alias in node.names}
                assert not used & set(ORDER[ORDER.index(own) + 1 :]), path


def test_help_imports_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "yolov1_jax", "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "train" in done.stdout
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"jax", "numpy", "PIL"}
