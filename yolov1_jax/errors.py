"""Failures that the user can put right."""

import difflib
import importlib
import signal
from collections.abc import Collection, Sequence


class UserError(ValueError):
    """A fault in a file, key or value. The command line shows the message without a traceback."""


class Diverged(UserError):
    """Training stopped because the loss or its gradient is no longer finite."""


class Damaged(UserError):
    """A checkpoint or a model file is not as it was written."""


class Preempted(Exception):
    """SIGTERM or Ctrl-C stopped the run after it had saved. Starting it again resumes."""

    def __init__(self, step: int, cause: signal.Signals = signal.SIGTERM) -> None:
        self.step, self.by_ctrl_c = step, cause == signal.SIGINT
        name = "Ctrl-C" if self.by_ctrl_c else cause.name
        super().__init__(f"Stopped by {name} and saved at step {step}. The same command resumes.")


def unknown(kind: str, name: object, known: Collection[str]) -> UserError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    nearest = difflib.get_close_matches(str(name), known, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f" Choose from: {', '.join(known)}." if 0 < len(known) <= 12 else ""
    return UserError(f"Unknown {kind} {name!r}.{hint}{choices}")


def first_few(lines: Sequence[str], limit: int = 10) -> str:
    """An indented list, cut short if long."""
    rest = [f"... and {len(lines) - limit} more"] if len(lines) > limit else []
    return "".join(f"\n  {line}" for line in [*lines[:limit], *rest])


def some(names: Sequence[str], limit: int = 3) -> str:
    """A list within a line, cut short if long."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Names the install command if a module of one of setup.cfg's extras is missing."""
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError as error:
        raise UserError(f'{purpose} needs the {extra} extra: pip install ".[{extra}]" in a clone.') from error
