"""Running a Python file that the user names: a config, a sweep or a plug-in."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yolov1_jax.errors import UserError

_run: set[str] = set()  # the files that have run in this process
_files: set[str] = set()  # those, and their neighbours


def run_file(path: Path, function: str | None = None, *arguments: str) -> Any:
    """Runs the file and then, if one is named, its function, whose result it returns."""
    if not path.is_file():
        raise UserError(f"No Python file at {path}.")
    _run.add(file := str(path.absolute()))
    _files.add(file)
    try:
        with blaming_users_code(), _neighbours(path.absolute().parent):
            names = runpy.run_path(file)
            if function and function not in names:
                raise UserError(f"{path} defines no {function}().")
            return names[function](*arguments) if function else None
    except UserError:
        raise
    except Exception as error:  # before any line ran: bad syntax, or a function that takes other arguments
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
        raise UserError(f"{path}{line}: {type(error).__name__}: {getattr(error, 'msg', error)}") from error


def has_run(path: Path) -> bool:
    """Whether `run_file` has run it in this process."""
    return str(path.absolute()) in _run


@contextmanager
def blaming_users_code() -> Iterator[None]:
    """Turns an error that passed through a file of the user's into one message, which names the line."""
    try:
        yield
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in _files]
        if not frames or str(error).startswith(tuple(_files)):
            raise
        if isinstance(error, SyntaxError) and error.filename in _files:  # in a neighbour
            raise UserError(f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}") from error
        what = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        raise UserError(f"{frames[-1].filename}, line {frames[-1].lineno}: {what}") from error


@contextmanager
def _neighbours(folder: Path) -> Iterator[None]:
    """Lets a file import those beside it, and forgets them afterwards, so that the next run reads them afresh."""
    before, writing = set(sys.modules), sys.dont_write_bytecode
    _files.update(map(str, folder.glob("*.py")))
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # a cached module would hide an edit made within the same second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = writing
        for name in sys.modules.keys() - before:
            top, file = name.partition(".")[0], Path(getattr(sys.modules[name], "__file__", None) or "")
            if top != "yolov1_jax" and (file == folder / f"{top}.py" or file.is_relative_to(folder / top)):
                del sys.modules[name]
