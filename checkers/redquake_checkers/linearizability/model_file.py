"""Loads a user's model from a Python file."""

import runpy
import sys
from pathlib import Path

from redquake_checkers.limits import LimitReached, Limits
from redquake_checkers.linearizability.custom import Model, describe_error
from redquake_core.errors import UsageError


def load_model(path: Path, seconds: float) -> Model:
    """The file defines one `Model`, or else `initial` and `step`."""
    if not path.is_file():
        raise UsageError(f"{path}: no such model file")
    sys.path.insert(0, str(path.resolve().parent))  # as for a script
    limits = Limits(seconds)
    try:
        with limits.alarm():
            names = limits.run(runpy.run_path, str(path))
    except LimitReached as limit:
        raise UsageError(f"{path}: {limit} while loading it") from None
    except SyntaxError as error:
        raise UsageError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path}: loading it raised {describe_error(error)}") from None
    models = {id(value): value for value in names.values() if isinstance(value, Model)}
    if len(models) == 1:
        return models.popitem()[1]
    if not models and "initial" in names and callable(names.get("step")):
        return Model(
            names["initial"], names["step"], names.get("operations"), names.get("reads", ())
        )
    raise UsageError(f"{path}: define exactly one redquake.Model, or else `initial` and `step`")
